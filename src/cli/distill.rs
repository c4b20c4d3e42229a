//! `harness2 distill`

use std::path::PathBuf;

use super::exit::Status;
use super::flags::{self, RunFilter};
use super::session::WorkFlags;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::bench_flags;
use crate::base::{console, text};
use crate::study::{Destination, Roles, Study, general};
use crate::tasks::benchmark::BenchName;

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

    let summaries = general::summaries(&layout, &args.only_domains)?;
    let (mut setup, options) =
        args.work.prepare("distill", (name, program), Roles::SolverAndImprover, settings)?;
    setup.seed.tree = general::seed_of_run(&layout, &summaries, modes, &setup.seed.tree)?;

    let study = Study::open(&setup, &layout, settings, options).await?;
    let context = study.refining(&config.recipe, modes);
    let distilled = general::distill(&context, &summaries).await?.ok_or_else(|| {
        Error::fatal("there is nothing to distill: no task adopted an edit")
            .hint("run more tasks, or harder ones")
    })?;
    if let Some(why) = distilled.rejection {
        return Err(Error::failed(format!("no general harness came of it: {why}"))
            .hint("the same command asks the improver again"));
    }
    let (harness, notes) =
        (general::keep(&context, distilled.tree, &summaries, &config.ancestry)?, distilled.notes);
    let spent = study.runtime.spent();
    drop(study);
    if harness.tree == setup.seed.tree {
        console::warn(
            "none of the edits was general enough to keep, so this is the seed unchanged",
        );
    }
    let manifest = destination.write(&harness, &layout)?;
    if json {
        console::json(&manifest);
    } else {
        let to = text::shell_word(&settings.show(&destination.dir));
        let answered = summaries.iter().filter_map(|summary| summary.first_answer(modes));
        console::data(format!(
            "{}\n{notes}\n\nWrote {to}, from {}. Spent now: {spent}.\nIt is untested. Next, on tasks that it has not seen: harness2 eval {} --harness {to}",
            setup.seed.tree.diff("seed", &harness.tree, "distilled"),
            text::count(answered.count(), "task"),
            bench_flags(&config.identity.bench)
        ));
    }
    Ok(Status::Success)
}
