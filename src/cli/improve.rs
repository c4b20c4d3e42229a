//! `harness2 improve`

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::distill::Destination;
use super::eval::{self, name_of};
use super::flags::{self, BenchName, Subset, Variant};
use super::preflight::Ready;
use super::report::{PageFlag, Query};
use super::session::{TaskFlags, WorkFlags, require_judges_price, with_fingerprints};
use super::{Status, recipe, run};
use crate::bench::order::Domain;
use crate::bench::split::Part;
use crate::error::Result;
use crate::method::recipe::Recipe;
use crate::method::records::{self, Summary};
use crate::method::sweep::TaskRecord;
use crate::method::{self, Lab};
use crate::queue::Queue;
use crate::report::page;
use crate::settings::Settings;
use crate::stats::{self, Verdict};
use crate::store::layout::{Identity, Layout, Mode, Protocol, bench_flags};
use crate::store::lock::Lock;
use crate::store::{FormatVersion, files};
use crate::study::improve::{Ending, Staff, Study};
use crate::study::parts::Parts;
use crate::substrate::Name;
use crate::{console, text};

const MODES: [Mode; 1] = [Mode::Parallel];

#[derive(clap::Args)]
pub struct Args {
    /// Also write the harness to this folder, whatever the verdict
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    /// The tasks
    #[arg(long, ignore_case = true, default_value = "custom")]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: native on custom and harbor, else oc]
    #[arg(long, ignore_case = true)]
    substrate: Option<Name>,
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
}

struct Team<'a> {
    ready: &'a Ready,
    recipe: &'a Recipe,
}

impl Staff for Team<'_> {
    fn lab<'a>(&'a self, queue: &'a Queue, layout: &'a Layout) -> Lab<'a> {
        Lab { recipe: self.recipe.clone(), ..self.ready.lab(queue, layout, &MODES) }
    }
}

pub async fn improve(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, started) = (args.subset.of(args.bench)?, Instant::now());
    let (program, settings) =
        (name.substrate(args.substrate, &settings)?, &name.for_jobs(settings));
    let identity = Identity {
        bench: name.as_str().into(),
        substrate: program.as_str().into(),
        k: args.k,
        seed: None,
        protocol: Protocol::Guarded,
        variant: args.variant.0.clone(),
    };
    let layout = Layout::new(&settings.runs_dir(), identity);
    let guidance =
        args.guidance.as_ref().map(|given| recipe::guidance(given, settings)).transpose()?;
    let mut recipe = Recipe { use_checks: args.use_checks, guidance, ..Recipe::default() };
    let destination = args
        .to
        .as_ref()
        .map(|to| Destination::check(to, args.force, (&layout, program), settings))
        .transpose()?;
    // It takes the lock of `run`, since it refines as that does.
    let Some((ready, options)) = args.work.prepare("run", name, program, settings)? else {
        return Ok(Status::Failure);
    };
    let (bench, seed) = (ready.bench.as_ref(), eval::seed_of(&ready));
    let domains = args.tasks.choose(name, bench, Part::All, None)?;
    recipe::vet(&recipe, bench, &domains[0].tasks[0], program.surface())?;
    require_judges_price(ready.judge.as_ref(), bench, &options.caps)?;
    let tasks = with_fingerprints(&domains, bench, &layout)?;
    let parts = Parts::of(&tasks, args.tasks.split(name, bench)?, &layout, |fingerprint| {
        seed.ancestry.tasks.contains_key(fingerprint)
    })?;

    let taught: BTreeSet<_> = parts.train.iter().map(|task| &task.domain).collect();
    recipe.window = args
        .window
        .or_else(|| recipe::recorded_window(&layout))
        .or(Recipe::window_for(options.slots, taught.len(), args.k));

    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    let (train, test) = (parts.train.len(), parts.test.len());
    say(format!(
        "{} to learn from, and {test} held out. {}",
        text::count(train, "task"),
        stats::reach(test)
    ));
    if args.dry_run {
        let each = recipe.plan(&layout.identity, 1, false);
        let rollouts = train * (each.rollouts + usize::from(args.k == 1)) + 2 * args.repeats * test;
        let calls = train * each.improver_calls + 1;
        say(format!(
            "Without a cap, and retries and judging aside: at most {rollouts} rollouts and {calls} improver calls."
        ));
        if json {
            let (train, test) = (
                parts.train.iter().map(|task| &task.id),
                parts.test.iter().map(|(task, _)| &task.id),
            );
            console::json(
                &json!({"train": Vec::from_iter(train), "test": Vec::from_iter(test), "rollouts": rollouts, "improver_calls": calls}),
            );
        }
        return Ok(Status::Success);
    }

    let _lock = Lock::acquire(&layout.lock("improve"), &options.command_line)?;
    let staff = Team { ready: &ready, recipe: &recipe };
    let config = {
        let queue = Queue::open(&layout, settings, options.clone()).await?;
        let chosen =
            run::Chosen { flags: &args.tasks, split: Part::Train, tasks: parts.train.clone() };
        let config = run::record_config(&chosen, &layout, &ready, &recipe, queue.terms())?;
        let lab = staff.lab(&queue, &layout);
        lab.clear_containers().await?;
        method::vet_base(&lab, "the seed").await?;
        config
    };
    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        if record.status != records::Status::Skipped {
            say(run::task_line(domain, position, record, summary, &MODES));
        }
    };
    let study = Study {
        staff: &staff,
        layout: &layout,
        settings,
        options,
        judge: ready.judge.as_ref(),
        seed: &seed,
        parts: &parts,
        repeats: args.repeats,
        listener: &listener,
        started,
    };
    let (mut record, mut closing, status) = match study.run().await? {
        Ending::Unchanged(reason) => (
            json!({
                "format_version": FormatVersion, "verdict": Verdict::Unclear, "held_out": false, "tasks": 0, "difference": null,
                "interval": null, "p": null, "harness": null, "against": null, "recommended": false, "diff": "", "stopped": reason,
            }),
            vec![format!("\nunclear: {reason}. Keep your harness as it is.")],
            Ok(Status::Success),
        ),
        Ending::Evaluated(mut harness, sample, evaluation) => {
            if let Some(destination) = destination {
                destination.write(&harness, &layout)?;
                harness.dir = Some(destination.dir);
            }
            let (names, stop) =
                ([name_of(&harness, settings), name_of(&seed, settings)], evaluation.stop.clone());
            let dir = text::shell_word(&names[0]);
            let finding = eval::conclude(evaluation, &sample, names, args.repeats)?;
            let advice = match finding.paired.verdict {
                Verdict::Better => format!("To use it: harness2 apply {dir} --to YOUR_PROJECT"),
                Verdict::Worse => "It did worse than your harness. Keep yours.".to_owned(),
                Verdict::Unclear => format!(
                    "It is not shown to help, so keep your harness. With more tasks: harness2 eval {} --harness {dir}",
                    bench_flags(name.as_str())
                ),
            };
            let diff = seed.tree.diff("seed", &harness.tree, "distilled");
            let mut record = json!(finding);
            (record["recommended"], record["diff"]) =
                (json!(finding.paired.verdict == Verdict::Better), json!(diff));
            record["stopped"] = json!(stop.as_ref().map(|stop| &stop.message));
            let status = if finding.has_gaps() { Status::Incomplete } else { Status::Success };
            (record, vec![format!("\n{finding}\n\n{diff}"), advice], stop.map_or(Ok(status), Err))
        }
    };
    let (bill, path) = (study.bill()?, layout.run_dir().join(page::VERDICT));
    record["bill"] = json!(bill);
    files::write_json(&path, &record)?;
    if json {
        console::json(&record);
    } else {
        closing
            .insert(1, format!("Spent in all: {}. Record: {}", bill.total, settings.show(&path)));
        closing.into_iter().for_each(console::data);
    }
    let page = Query::of(&config, settings).page(settings);
    args.page.write(page, layout.run_dir().join(page::FILE), settings);
    status
}
