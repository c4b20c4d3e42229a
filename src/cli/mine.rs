//! `harness2 mine`

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::session::WorkFlags;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::{console, stats, text};
use crate::method::config::Config;
use crate::mining::reason::Reason;
use crate::mining::suite::Overrides;
use crate::report::mining;
use crate::rollout::Presentation;
use crate::runtime::Runtime;
use crate::study::improve::Split;
use crate::study::mine::{Mined, Miner, Origin, Source, first_tasks};
use crate::substrate::Name;
use crate::tasks::benchmark::BenchName;
use crate::tasks::repository::is_url;

const USUAL_TASKS: NonZeroUsize = NonZeroUsize::new(100).unwrap();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Briefs {
    /// The improver's model writes each as a user would, and reviews it
    Model,
    /// The commit's message, or for a bug the failing tests; needs no model
    Commit,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Mining")]
pub struct MiningFlags {
    /// Installs what the tests need [default: worked out from the lock files and the CI]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Runs the tests [default: worked out likewise]
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,
    /// Where the briefs come from
    #[arg(long, ignore_case = true, default_value = "model")]
    briefs: Briefs,
}

impl MiningFlags {
    fn overrides(&self) -> Overrides {
        let test = self.test.as_ref().map(|test| test.trim().to_owned());
        Overrides { setup: self.setup.clone(), test: test.filter(|test| !test.is_empty()) }
    }

    fn needs_model(&self) -> bool {
        self.briefs == Briefs::Model
    }

    /// Mines the first tasks of the `run` of an `improve`, on its bill.
    pub async fn mine_for(
        &self,
        (run, work): (&Layout, &WorkFlags),
        (origin, program): (&Origin, Name),
        wanted: Option<NonZeroUsize>,
        settings: &Settings,
    ) -> Result<()> {
        let dir = &settings.tasks_dir();
        let (shown, settings) = (settings.show(dir), &origin.for_jobs(dir, settings.clone()));
        let (writer, options) =
            work.prepare_for_mining(program, (self.needs_model(), true), settings)?;
        let wanted = wanted.unwrap_or(USUAL_TASKS).get();
        console::talk(format!(
            "Mining up to {} from the repository into `{shown}`; --max-tasks sets that number. About half will be held out. {}",
            text::count(wanted, "task"),
            stats::reach(Split::usual_sealed(wanted))
        ));
        run.keep_out_of_git()?;
        // Without this record, the ledger would pass for one of release 0.1.0.
        Presentation::of(run)?;
        let runtime = &Runtime::open(&Miner::layout(dir).billed_to(run), settings, options).await?;
        let (overrides, writer) = (&self.overrides(), writer.as_ref());
        let miner =
            Miner { runtime, settings, origin, dir, overrides, writer, test_runs: Cell::default() };
        let show = |mined: &Mined| console::talk(format!("\n{}\n", mining::words(mined, &shown)));
        first_tasks::mine(&miner, wanted, show).await
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// What to make tasks from
    #[arg(ignore_case = true)]
    source: Source,
    /// A git repository: its folder, or its address
    #[arg(default_value = ".")]
    repo: String,
    /// The folder of tasks to add to [default: custom_tasks]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Stop at so many tasks; of commits and logs, the newest are taken
    #[arg(long, value_name = "N", default_value_t = USUAL_TASKS)]
    max_tasks: NonZeroUsize,
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    mining: MiningFlags,
}

pub async fn mine(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let origin = Origin::open(&args.repo, &settings)?;
    let dir = args.to.map_or(settings.tasks_dir(), |to| settings.expand(&to));
    let (shown, is_usual) = (settings.show(&dir), dir == settings.tasks_dir());
    let program = BenchName::Custom.substrate(None, &settings)?;
    let settings = &origin.for_jobs(&dir, settings);
    let needs_model = args.mining.needs_model() && args.source != Source::Logs;
    let (writer, options) =
        args.work.prepare_for_mining(program, (needs_model, false), settings)?;
    let runtime = Runtime::open(&Miner::layout(&dir), settings, options).await?;
    let miner = Miner {
        runtime: &runtime,
        settings,
        origin: &origin,
        dir: &dir,
        overrides: &args.mining.overrides(),
        writer: writer.as_ref(),
        test_runs: Cell::default(),
    };
    let mined = miner.mine(args.source, args.max_tasks.get()).await?;
    runtime.progress().close();

    let (bill, (runs, seconds)) = (runtime.bill(), miner.test_runs.get());
    let mut record = mining::as_json(&mined);
    (record["bill"], record["test_runs"], record["test_seconds"]) =
        (json!(bill), json!(runs), json!(seconds));
    let spent =
        (bill.total.calls > 0).then(|| format!("\nSpent on briefs in all: {}.", bill.total));
    console::result(
        json,
        &record,
        format!("\n{}{}", mining::words(&mined, &shown), spent.unwrap_or_default()),
    );
    mined.stop.map_or(Ok(()), Err)?;
    if mined.record.tasks().is_empty() {
        let other = if args.source == Source::Bugs { "commits" } else { "bugs" };
        return Err(Error::fatal("no task was made")
            .hint(format!("the table says why; `harness2 mine {other}` may give some")));
    }
    let tasks = if is_usual {
        String::new()
    } else {
        format!("HARNESS2_CUSTOM_TASKS={} ", text::shell_word(&shown))
    };
    let project = if is_url(&args.repo) { settings.show(&origin.source) } else { args.repo };
    let improve =
        format!("{tasks}harness2 improve --project {} --max-usd 50", text::shell_word(&project));
    let runs = settings.runs_dir();
    let has_verdict = |run: Config| Layout::new(&runs, run.identity).verdict().exists();
    console::talk(match Config::all(&runs).into_iter().any(has_verdict) {
        true => format!(
            "Next: if your last verdict has an `eval` line, that tests its harness on these tasks too. To search on: {improve} --next"
        ),
        false => format!("Next: {improve}"),
    });
    Ok(Status::of(!mined.record.counts().contains_key(&Reason::Fault)))
}
