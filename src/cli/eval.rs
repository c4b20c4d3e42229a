//! `harness2 eval`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Status;
use super::flags::{self, BenchName, Subset};
use super::preflight::Ready;
use super::report::PageFlag;
use super::session::{TaskFlags, WorkFlags, require_judges_price, with_fingerprints};
use crate::bench::seed;
use crate::bench::split::Part;
use crate::budget::Bill;
use crate::error::{Error, Result};
use crate::harness::export::Manifest;
use crate::harness::{Surface, validate};
use crate::method::{self, Lab};
use crate::queue::Queue;
use crate::report::Finding;
use crate::report::page::Page;
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::{Identity, Layout};
use crate::study::Harness;
use crate::study::evaluation::{self, Evaluation, Sample};
use crate::substrate::Name;
use crate::{console, stats, text};

#[derive(clap::Args)]
pub struct Args {
    /// The harness to test
    #[arg(long, value_name = "DIR")]
    harness: PathBuf,
    /// The one to hold it against [default: the seed]
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Rollouts of each harness on each task
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::k)]
    repeats: usize,
    /// The tasks
    #[arg(long, ignore_case = true, default_value = "custom")]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: the one that the harness was made for]
    #[arg(long, ignore_case = true)]
    substrate: Option<Name>,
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
    let name = args.subset.of(args.bench)?;
    let stated = Manifest::load(&settings.expand(&args.harness))?
        .substrate
        .and_then(|name| Name::parse(&name));
    let (program, settings) =
        (name.substrate(args.substrate.or(stated), &settings)?, &name.for_jobs(settings));
    let harness = load("--harness", &args.harness, program.surface(), settings)?;
    let against = args
        .against
        .as_ref()
        .map(|dir| load("--against", dir, program.surface(), settings))
        .transpose()?;
    let Some((ready, options)) = args.work.prepare("eval", name, program, settings)? else {
        return Ok(Status::Failure);
    };
    let against = against.unwrap_or_else(|| seed_of(&ready));
    let arms = [&harness, &against];

    let key = ready
        .solver
        .key()
        .with(harness.tree.fingerprint())
        .with(against.tree.fingerprint())
        .finish();
    let identity = Identity {
        bench: name.as_str().into(),
        substrate: program.as_str().into(),
        k: 1,
        ..Identity::default()
    };
    let layout = Layout::new(&settings.runs_dir(), identity).for_evaluations(Some(&key));
    let domains = args.tasks.choose(name, ready.bench.as_ref(), args.split, None)?;
    let sample = Sample::of(&with_fingerprints(&domains, ready.bench.as_ref(), &layout)?, arms);
    warn_of_doubts(&harness, &sample, settings);
    let (tasks, rollouts) = (sample.tasks.len(), 2 * args.repeats * sample.tasks.len());
    let kind = if sample.held_out { "held-out task" } else { "task" };
    let plan = format!(
        "{} on {}. {}",
        text::count(rollouts, "rollout"),
        text::count(tasks, kind),
        stats::reach(tasks)
    );
    if args.dry_run {
        if json {
            console::json(
                &json!({"tasks": tasks, "rollouts": rollouts, "held_out": sample.held_out, "left_out": sample.left_out}),
            );
        } else {
            console::data(plan);
        }
        return Ok(Status::Success);
    }
    require_judges_price(ready.judge.as_ref(), ready.bench.as_ref(), &options.caps)?;
    console::talk(plan);

    let queue = Queue::open(&layout, settings, options).await?;
    let lab = ready.lab(&queue, &layout, &[]);
    lab.clear_containers().await?;
    for arm in arms {
        method::vet_base(&Lab { base: &arm.tree, ..lab.clone() }, &name_of(arm, settings)).await?;
    }
    let evaluation =
        evaluation::evaluate(&lab, ready.judge.as_ref(), arms, &sample.tasks, args.repeats).await;
    let (spent, stop) = (queue.spent(), evaluation.stop.clone());
    drop(queue);

    let finding =
        conclude(evaluation, &sample, arms.map(|arm| name_of(arm, settings)), args.repeats)?;
    let path = layout.run_dir().join(format!("{key}.json"));
    let mut record = json!(finding);
    record["diff"] = json!(against.tree.diff("against", &harness.tree, "harness"));
    record["bill"] = json!(Bill::load(&layout.ledger(), settings)?);
    files::write_json(&path, &record)?;
    if json {
        console::json(&record);
    } else {
        console::data(format!("{finding}\nSpent now: {spent}. Record: {}", settings.show(&path)));
    }
    let page = Page::of_evaluation(record, layout.root.clone());
    args.page.write(page, path.with_extension("html"), settings);
    stop.map_or(Ok(if finding.has_gaps() { Status::Incomplete } else { Status::Success }), Err)
}

/// The record of a harness goes by contents, and so cannot vouch for these.
fn warn_of_doubts(harness: &Harness, sample: &Sample, settings: &Settings) {
    let (name, sources) =
        (name_of(harness, settings), BTreeSet::from_iter(harness.ancestry.tasks.values()));
    let ids = sample.tasks.iter().map(|task| &task.id);
    let namesakes: Vec<_> = ids.filter(|id| sample.held_out && sources.contains(id)).collect();
    if sources.is_empty() {
        console::warn(format!(
            "`{name}` has no record of tasks that it came from, so all count as held out"
        ));
    } else if !namesakes.is_empty() {
        console::warn(format!(
            "these count as held out since they have changed, but `{name}` came from tasks of the same ids: {}",
            text::some_names(&namesakes)
        ));
    }
}

/// A cap leaves a verdict on the pairs that were finished. Any other stop leaves none.
pub fn conclude(
    evaluation: Evaluation,
    sample: &Sample,
    names: [String; 2],
    repeats: usize,
) -> Result<Finding> {
    let stop = evaluation.stop.clone();
    let finding = Finding::of(evaluation, sample, names, repeats);
    let finding = finding.filter(|_| stop.as_ref().is_none_or(Error::is_capped));
    finding.ok_or_else(|| {
        stop.unwrap_or_else(|| {
            Error::failed("no task has a score for both harnesses")
                .hint("mend what the warnings name, and run the same command")
        })
    })
}

pub fn seed_of(ready: &Ready) -> Harness {
    Harness { tree: ready.base.clone(), dir: None, ancestry: ready.ancestry.clone() }
}

pub fn name_of(harness: &Harness, settings: &Settings) -> String {
    harness.dir.as_ref().map_or("the seed".to_owned(), |dir| settings.show(dir))
}

fn load(flag: &str, dir: &Path, surface: &'static Surface, settings: &Settings) -> Result<Harness> {
    let dir = settings.expand(dir);
    let (tree, warnings) = seed::read(&dir, flag, surface).map_err(|error| error.about(flag))?;
    warnings.iter().for_each(console::warn);
    let problems = validate::problems(&tree);
    if !problems.is_empty() {
        return Err(Error::fatal(problems.join(" ")).about(format!("{flag} is not valid")));
    }
    Ok(Harness { tree, ancestry: Manifest::load(&dir)?.ancestry, dir: Some(dir) })
}
