//! `harness2 export`

use std::path::PathBuf;

use super::exit::Status;
use super::flags::{self, RunFilter};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::{console, text};
use crate::formats::harness::export::Manifest;
use crate::formats::harness::{Tree, export};
use crate::study::Harness;
use crate::tasks::seed;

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
        None => {
            let (config, layout) = args.run.find(args.k, settings)?;
            let (dir, ancestry) =
                Harness::adopted(&config, &layout, args.run.modes(), args.task.as_deref())?;
            (dir, config.substrate()?, ancestry)
        }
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
        let others = text::some_names(&others);
        console::warn(format!("kept, and will load with the harness: {others}"));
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
