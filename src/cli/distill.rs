//! `harness2 distill`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Status;
use super::flags::{self, BenchName, RunFilter};
use super::session::{WorkFlags, domain_names};
use crate::bench::order;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::harness::export::{self, Manifest};
use crate::method::Lab;
use crate::method::records::Summary;
use crate::queue::Queue;
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::{Layout, bench_flags};
use crate::study::{Harness, general};
use crate::substrate::Name;
use crate::{console, text};

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    /// Learn only from these domains, with commas between
    #[arg(long, value_name = "NAMES")]
    only_domains: Vec<String>,
    /// The run's k
    #[arg(long, value_parser = flags::k)]
    k: Option<usize>,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    run: RunFilter,
}

pub async fn distill(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (config, layout) = args.run.find(args.k, &settings)?;
    let (name, program) = (BenchName::of_run(&config.identity.bench)?, config.substrate()?);
    let (settings, modes) = (&name.for_jobs(settings), args.run.modes());
    let destination = Destination::check(&args.to, args.force, (&layout, program), settings)?;

    let mut summaries = Summary::all(&layout)?;
    let known: BTreeSet<_> = summaries.iter().map(|summary| summary.domain.clone()).collect();
    let wanted = domain_names(&args.only_domains, |name| known.contains(name));
    let wanted: Vec<_> =
        wanted.iter().map(|name| order::find_domain(name, known.iter())).collect::<Result<_>>()?;
    summaries.retain(|summary| wanted.is_empty() || wanted.contains(&summary.domain));
    let Some((mut ready, options)) = args.work.prepare("distill", name, program, settings)? else {
        return Ok(Status::Failure);
    };
    // The edits were made to the run's seed, whatever the seed is now.
    let answered = || {
        summaries.iter().filter_map(|summary| {
            Some((summary, modes.iter().find_map(|mode| summary.answer(*mode))?))
        })
    };
    let seed = ready.base.fingerprint();
    let (_, answer) =
        answered().min_by_key(|(summary, _)| summary.base_fingerprint != seed).ok_or_else(
            || Error::fatal("no task of this run has finished").hint("resume the run first"),
        )?;
    ready.base =
        Tree::load(&layout.harness_dir(answer.mode, &answer.task_id, "base"), program.surface())?
            .tree;

    let queue = Queue::open(&layout, settings, options).await?;
    let lab = Lab { recipe: config.recipe, ..ready.lab(&queue, &layout, modes) };
    let distilled = general::distill(&lab, &summaries, &config.ancestry).await?;
    let spent = queue.spent();
    drop(lab);
    drop(queue);
    let (harness, notes) = distilled.ok_or_else(|| {
        Error::fatal("there is nothing to distill: no task adopted an edit")
            .hint("run more tasks, or harder ones")
    })?;
    if harness.tree == ready.base {
        console::warn(
            "none of the edits was general enough to keep, so this is the seed unchanged",
        );
    }
    let manifest = destination.write(&harness, &layout)?;
    if json {
        console::json(&manifest);
    } else {
        let to = text::shell_word(&settings.show(&destination.dir));
        console::data(format!(
            "{}\n{notes}\n\nWrote {to}, from {}. Spent now: {spent}.\nIt is untested. Next, on tasks that it has not seen: harness2 eval {} --harness {to}",
            ready.base.diff("seed", &harness.tree, "distilled"),
            text::count(answered().count(), "task"),
            bench_flags(&config.identity.bench)
        ));
    }
    Ok(Status::Success)
}

/// A folder that a general harness may be written to, found before anything is paid for.
pub struct Destination {
    pub dir: PathBuf,
}

impl Destination {
    /// What the same run wrote there may be replaced, unless the user has edited it.
    pub fn check(
        to: &Path,
        force: bool,
        (layout, program): (&Layout, Name),
        settings: &Settings,
    ) -> Result<Self> {
        let dir = settings.expand(to);
        let is_ours = || -> Result<bool> {
            let manifest = Manifest::load(&dir)?;
            Ok(Path::new(&manifest.source) == layout.run_dir()
                && manifest.fingerprint == Tree::load(&dir, program.surface())?.tree.fingerprint())
        };
        let seed = settings.path("HARNESS2_CUSTOM_SEED").and_then(|seed| seed.canonicalize().ok());
        if seed.is_some() && seed == dir.canonicalize().ok() {
            return Err(Error::fatal(format!(
                "`{}` is the seed, and the new harness may be worse",
                to.display()
            ))
            .hint("name another folder"));
        }
        if dir.exists() && !files::list(&dir)?.is_empty() && !force && !is_ours()? {
            return Err(export::not_empty(&dir));
        }
        Ok(Self { dir })
    }

    pub fn write(&self, harness: &Harness, layout: &Layout) -> Result<Manifest> {
        export::export(&harness.tree, &layout.run_dir(), harness.ancestry.clone(), &self.dir, true)
    }
}
