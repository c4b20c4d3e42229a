//! `harness2 eval`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, ProjectFlags};
use super::output;
use super::output::PageFlag;
use super::session::{TaskFlags, WorkFlags};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::{console, stats, text};
use crate::report::Statement;
use crate::report::page::Page;
use crate::study::eval::Eval;

use crate::study::{Harness, Roles, Sample};
use crate::tasks::split::Part;

#[derive(clap::Args)]
#[command(mut_arg("substrate", |arg| arg.help(flags::SUBSTRATE_OF_HARNESS)))]
pub struct Args {
    /// The harness to test [default: that of --project]
    #[arg(long, value_name = "DIR", required_unless_present = "project")]
    harness: Option<PathBuf>,
    /// The one to hold it against [default: the seed; with --project alone, two plain sentences]
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Rollouts of each harness on each task
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::k)]
    repeats: usize,
    #[command(flatten)]
    bench: ProjectFlags,
    /// The part of --split-file to run
    #[arg(long, ignore_case = true, default_value = "all")]
    split: Part,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Say what would run and what it could show, and spend nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    page: PageFlag,
    #[command(flatten)]
    work: WorkFlags,
}

pub async fn eval(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, own) = &args.bench.resolve(args.harness.as_deref(), settings)?;
    let load = |flag, dir: &Option<PathBuf>| {
        dir.as_ref().map(|dir| Harness::load(flag, dir, *program, settings)).transpose()
    };
    let (harness, against) = (load("--harness", &args.harness)?, load("--against", &args.against)?);
    let (setup, options) =
        args.work.prepare("eval", (*name, *program), Roles::SolverAndImprover, settings)?;
    // The project's harness is the rival of a named one, and else the one that is tested.
    let mut given = harness.iter().chain(own);
    let harness = given.next().unwrap_or(&setup.seed);
    let (bench, arms) =
        (setup.bench.as_ref(), [harness, against.as_ref().or(given.next()).unwrap_or(&setup.seed)]);
    let eval = Eval::new(&setup, arms, &args.tasks.filter(*name, bench, args.split)?, settings)?;

    let Sample { tasks, held_out, left_out } = &eval.sample;
    let (tasks, rollouts) = (tasks.len(), 2 * args.repeats * tasks.len());
    let kind = if *held_out { "held-out task" } else { "task" };
    let work = format!("{} on {}", text::count(rollouts, "rollout"), text::count(tasks, kind));
    let reach = if eval.is_needless() {
        "The two harnesses are identical.".to_owned()
    } else {
        stats::reach(tasks)
    };
    let size = format!("{work}. {reach}");
    if args.dry_run {
        let record = json!({"tasks": tasks, "rollouts": rollouts, "held_out": held_out, "left_out": left_out});
        console::result(json, &record, size);
        return Ok(Status::Success);
    }
    console::talk(size);

    let layout = eval.layout.clone();
    let (verdict, spent) = eval.run(args.repeats, settings, options).await?;
    let path = output::word_verdict(&verdict, &layout)?;
    let statement = Statement::of(&verdict);
    let words = format!("{statement}\nSpent now: {spent}. Record: {}", settings.show(&path));
    console::result(json, &verdict, words);
    let page = Page::of_verdict(verdict.clone(), &layout.root);
    args.page.write(page, layout.verdict_page(), settings);
    output::status_of(verdict)
}
