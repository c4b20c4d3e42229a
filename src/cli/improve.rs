//! `harness2 improve`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, ProjectFlags, Variant};
use super::mine::MiningFlags;
use super::output::PageFlag;
use super::session::{TaskFlags, WorkFlags};
use super::{output, recipe};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout, Protocol};
use crate::base::{console, stats, text};
use crate::method::config::Config;
use crate::method::recipe::Recipe;
use crate::method::records::{self, Summary};
use crate::method::sweep::TaskRecord;
use crate::report::{Query, Statement, progress};
use crate::runtime::JobCount;
use crate::study::improve::{Improve, MODES, Split};
use crate::study::mine::{Origin, first_tasks};
use crate::study::{Destination, Roles, Study, setup};
use crate::tasks::benchmark::BenchName;
use crate::tasks::choice::Chosen;
use crate::tasks::order::Domain;
use crate::tasks::split::Part;

#[derive(clap::Args)]
pub struct Args {
    /// Also write the harness to this folder, whatever the verdict
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    bench: ProjectFlags,
    /// Compositions for each task that is refined
    #[arg(long, default_value = "1", value_parser = flags::k)]
    k: usize,
    /// Rollouts of each harness on each held-out task
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::k)]
    repeats: usize,
    /// Tell the improver what to aim for or to leave alone
    #[arg(long, value_name = "TEXT|FILE")]
    guidance: Option<String>,
    /// Show the improver the checks' results on the tasks that it learns from
    #[arg(long)]
    use_checks: bool,
    /// Tasks of a domain at once [default: enough to fill the slots]
    #[arg(long, value_name = "N")]
    window: Option<NonZeroUsize>,
    /// The name of its run, to keep several side by side
    #[arg(long, value_name = "NAME", default_value = "improve", value_parser = flags::variant)]
    variant: Variant,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Show the split and what it could detect, and spend nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    page: PageFlag,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    mining: MiningFlags,
}

pub async fn improve(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, seed) = &args.bench.resolve(None, settings)?;
    let identity = Identity {
        k: args.k,
        protocol: Protocol::Guarded,
        variant: args.variant.0,
        ..Identity::plain(name.as_str(), program.as_str())
    };
    let layout = Layout::new(&settings.runs_dir(), identity);
    let guidance = args.guidance.map(|given| recipe::guidance(&given, settings)).transpose()?;
    let destination =
        args.to.map(|to| Destination::check(&to, args.force, (&layout, *program), settings));
    let destination = destination.transpose()?;
    let (started, mut settings) = (Instant::now(), settings.clone());
    let lacks_tasks = *name == BenchName::Custom && first_tasks::are_needed(&settings.tasks_dir());
    let project = args
        .bench
        .project
        .as_ref()
        .filter(|dir| lacks_tasks && settings.expand(dir).join(".git").exists());
    if let Some(project) = project {
        if args.dry_run {
            let words = "There are no tasks yet, so it would first mine them from the repository, with up to a quarter of the cap.";
            console::result(json, &json!({"mines": true}), words);
            return Ok(Status::Success);
        }
        let origin = Origin::open(&settings.expand(project).to_string_lossy(), &settings)?;
        args.mining
            .mine_for((&layout, &args.work), (&origin, *program), args.tasks.max_tasks, &settings)
            .await?;
        settings = name.for_jobs(settings);
    }
    let settings = &settings;
    // It takes the lock of `run`, since it refines as that does.
    let (setup, mut options) =
        args.work.prepare("run", (*name, *program), Roles::SolverAndImprover, settings)?;
    if project.is_some() {
        options.caps.seconds = options
            .caps
            .seconds
            .map(|seconds| (seconds - started.elapsed().as_secs_f64()).max(0.0));
    }
    let setup = setup.with_seed(seed.clone());
    let bench = setup.bench.as_ref();
    let filter = args.tasks.filter(*name, bench, Part::All)?;
    let split = Split::of(bench, &filter, &layout, &setup.seed)?;
    let mut recipe = Recipe { use_checks: args.use_checks, guidance, ..Recipe::default() };
    recipe.check(bench, split.train[0], program.surface())?;
    setup::require_judges_price(setup.judge.as_ref(), bench, &options.caps)?;

    let filling = Recipe::window_for(options.slots, split.train_domains(), args.k);
    recipe.window = args.window.or_else(|| Config::recorded_window(&layout)).or(filling);

    let say = |line: String| console::say(json, line);
    let (train, test) = (text::count(split.train.len(), "task"), split.test.len());
    say(format!("{train} to learn from, and {test} held out. {}", stats::reach(test)));
    if args.dry_run {
        let JobCount { rollouts, improver_calls } =
            split.most_jobs(&recipe, &layout.identity, args.repeats);
        say(format!(
            "Without a cap, and retries and judging aside: at most {rollouts} rollouts and {improver_calls} improver calls."
        ));
        if json {
            let train = Vec::from_iter(split.train.iter().map(|task| &task.id));
            let test = Vec::from_iter(split.test.iter().map(|task| &task.id));
            console::json(
                &json!({"train": train, "test": test, "rollouts": rollouts, "improver_calls": improver_calls}),
            );
        }
        return Ok(Status::Success);
    }

    let study = Study::open(&setup, &layout, settings, options).await?;
    let chosen = Chosen { split: Part::Train, ..filter.record(split.train.iter().copied()) };
    let config = study.begin_run(&study.refining(&recipe, &MODES), chosen).await?;
    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        if record.status != records::Status::Skipped {
            say(progress::task_line(domain, position, record, summary, &MODES));
        }
    };
    let improve = Improve {
        study: &study,
        recipe: &recipe,
        split: &split,
        repeats: args.repeats,
        listener: &listener,
    };
    let verdict = improve.run(destination, settings).await?;
    let path = output::word_verdict(&verdict, &layout)?;
    drop(study);

    let (statement, advice) = (
        Statement::of(&verdict),
        Statement::advice(&verdict, name.as_str(), args.bench.project.as_deref()),
    );
    let spent = format!("Spent in all: {}. Record: {}", verdict.bill.total, settings.show(&path));
    let words = format!("\n{statement}\n\n{}\n{spent}\n{advice}", verdict.diff);
    console::result(json, &verdict, words);
    let page = Query::of(&config, settings).page(settings);
    args.page.write(page, layout.verdict_page(), settings);
    output::status_of(verdict)
}
