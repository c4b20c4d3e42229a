//! `harness2 run`

use std::num::NonZeroUsize;

use super::exit::{Status, say_how_to_resume};
use super::flags::{self, BenchFlags, Modes};
use super::recipe::MethodFlags;
use super::session::{TaskFlags, WorkFlags};
use crate::base::console;
use crate::base::error::{Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Identity;
use crate::method::RunContext;
use crate::method::forecast::Workload;
use crate::method::records::Summary;
use crate::method::sweep::TaskRecord;
use crate::report::{forecasts, progress};
use crate::study::{Roles, Study, sweep};
use crate::tasks::Bench;
use crate::tasks::order::Domain;
use crate::tasks::split::Part;

#[derive(clap::Args)]
#[command(mut_arg("bench", |arg| arg.required(true).default_value(None)))]
pub struct Args {
    #[command(flatten)]
    bench: BenchFlags,
    /// Compositions for each task; a task costs up to 4k rollouts
    #[arg(long, default_value = "1", value_parser = flags::k)]
    k: usize,
    /// parallel, sequential, or both with a comma between
    #[arg(long, alias = "modes", default_value = "parallel", value_parser = flags::modes)]
    mode: Modes,
    /// Shuffle the order of tasks with this seed
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<i64>,
    /// The part of --split-file to run
    #[arg(long, ignore_case = true, default_value = "all")]
    split: Part,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Domains at once [default: all]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Show the tasks, the jobs and their likely cost, and do nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    method: MethodFlags,
}

pub async fn run(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings) = &args.bench.resolve(None, settings)?;
    let identity =
        Identity { k: args.k, seed: args.seed, ..Identity::plain(name.as_str(), program.as_str()) };
    let (layout, modes) = (args.method.layout(*name, identity, settings), &args.mode.0);
    let recipe = args.method.recipe(&layout, modes, settings)?;
    let workers = flags::count(args.workers, settings, "HARNESS2_WORKERS")?.unwrap_or(usize::MAX);
    let choose = |bench: &dyn Bench| {
        let filter = args.tasks.filter(*name, bench, args.split)?;
        let domains = filter.choose(bench, args.seed)?;
        recipe.check(bench, &domains[0].tasks[0], program.surface()).map(|()| (filter, domains))
    };
    if args.dry_run {
        let bench = name.open_and_warn(settings)?;
        let workload = Workload {
            layout: &layout,
            bench: bench.as_ref(),
            domains: &choose(bench.as_ref())?.1,
            modes,
            recipe: &recipe,
            has_control: args.method.control,
            slots: args.work.jobs(settings)?,
            seed: bench.base_tree(program.surface()).ok().map(|(tree, _)| tree.fingerprint()),
            solver: args.work.solver_if_known((*name, bench.as_ref()), *program, &layout, settings),
        };
        let caps = args.work.budget.caps(settings)?;
        forecasts::show_run(&workload, *program, &caps, settings, json)?;
        return Ok(Status::Success);
    }

    let (setup, options) =
        args.work.prepare("run", (*name, *program), Roles::SolverAndImprover, settings)?;
    let (filter, domains) = choose(setup.bench.as_ref())?;
    let study = Study::open(&setup, &layout, settings, options).await?;
    let context = RunContext { has_control: args.method.control, ..study.refining(&recipe, modes) };
    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        console::say(json, progress::task_line(domain, position, record, summary, modes));
    };
    let record = sweep::run(&study, &context, &domains, &filter, workers, &listener).await?;
    drop(study);

    let path = record.path(&layout);
    let stored = files::write_json(&path, &record);
    console::result(json, &record, progress::sweep_line(&record));
    if let Some(stop) = record.stop {
        if stop.kind != Kind::Interrupted && !stop.is_capped() {
            say_how_to_resume("The run has stopped");
        }
        return Err(stop);
    }
    stored?;
    if !json {
        let (path, flags) = (settings.show(&path), layout.identity.flags());
        console::data(format!("Record: {path}\nNext: harness2 judge {flags}"));
    }
    if record.failed > 0 {
        console::talk(
            "The same command tries the failed tasks again, and pays only for what is missing.",
        );
    }
    Ok(Status::of(record.failed == 0))
}
