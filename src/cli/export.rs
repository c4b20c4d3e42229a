//! `harness2 export`

use std::path::PathBuf;

use super::Status;
use super::flags::{self, RunFilter};
use crate::bench::seed;
use crate::error::{Error, Result};
use crate::harness::export::{Ancestry, Manifest};
use crate::harness::{Tree, export};
use crate::method::records::Summary;
use crate::settings::Settings;
use crate::substrate::Name;
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// The task whose adopted harness to take, as domain/task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Take the harness in this folder instead
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    /// The run's k
    #[arg(long, value_parser = flags::k)]
    k: Option<usize>,
    #[command(flatten)]
    run: RunFilter,
}

pub fn export(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let (source, substrate, ancestry) = match &args.from {
        Some(dir) => (
            settings.absolute(dir),
            args.run.substrate.map_or_else(|| seed::substrate_of(dir), Ok)?,
            Manifest::load(dir)?.ancestry,
        ),
        None => adopted_harness(args, settings)?,
    };
    let reading = Tree::load(&source, substrate.surface())?;
    let left_out: Vec<_> = reading.strays.iter().filter(|path| *path != export::MANIFEST).collect();
    if !left_out.is_empty() {
        console::warn(format!(
            "left out, as no part of a harness for {}: {}",
            substrate.as_str(),
            text::some_names(&left_out)
        ));
    }
    let (tree, to) = (reading.tree, settings.absolute(&args.to));
    let manifest = export::export(&tree, &source, ancestry, &to, args.force)?;
    let mut others = Tree::load(&to, tree.surface)?.found;
    others.retain(|path| tree.get(path).is_none());
    if !others.is_empty() {
        console::warn(format!(
            "kept, and will load with the harness: {}",
            text::some_names(&others)
        ));
    }
    if json {
        console::json(&manifest);
    } else {
        tree.files()
            .for_each(|(path, text)| console::data(format!("{:>7}  {path}", text::length(text))));
        console::data(format!("To start a run from it: {}", manifest.import_with));
    }
    Ok(Status::Success)
}

fn adopted_harness(args: &Args, settings: &Settings) -> Result<(PathBuf, Name, Ancestry)> {
    let (config, layout) = args.run.find(args.k, settings)?;
    let summaries = Summary::all(&layout)?;
    let answers: Vec<_> = summaries
        .iter()
        .filter_map(|summary| args.run.modes().iter().find_map(|mode| summary.answer(*mode)))
        .collect();
    let wanted = args.task.as_deref().map(|id| id.trim().trim_end_matches('/'));
    let Some(answer) = answers.iter().find(|answer| Some(answer.task_id.as_str()) == wanted) else {
        let ids: Vec<_> = answers.iter().map(|answer| &answer.task_id).collect();
        let message = wanted
            .map_or("name a task with --task, or a folder with --from".to_owned(), |id| {
                format!("`{id}` has no adopted harness in this run")
            });
        let hint = if ids.is_empty() {
            "no task has one yet".to_owned()
        } else {
            format!("these have one: {}", text::some_names(&ids))
        };
        return Err(Error::fatal(message).hint(hint));
    };
    if answer.chosen_tree_is_base {
        console::warn("this task adopted the base harness unchanged");
    }
    let substrate = config.substrate()?;
    let base =
        Tree::load(&layout.harness_dir(answer.mode, &answer.task_id, "base"), substrate.surface())?
            .tree;
    let mut ancestry = config.ancestry.through(&base);
    // Through the library, it may have learned from any task of its domain.
    let domain = summaries
        .iter()
        .find(|summary| summary.task_id == answer.task_id)
        .map(|summary| &summary.domain);
    let sources = summaries.iter().filter(|summary| Some(&summary.domain) == domain);
    ancestry
        .tasks
        .extend(sources.map(|summary| (summary.task_fingerprint.clone(), summary.task_id.clone())));
    Ok((answer.harness_dir(&layout), substrate, ancestry))
}
