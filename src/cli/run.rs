//! `harness2 run`

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use jiff::Timestamp;
use serde_json::json;

use super::flags::{self, BenchName, Modes, Subset};
use super::preflight::Ready;
use super::recipe::{self, MethodFlags};
use super::session::{TaskFlags, WorkFlags};
use super::{Status, command_line, dry_run};
use crate::bench::Task;
use crate::bench::order::Domain;
use crate::bench::split::Part;
use crate::error::{Kind, Result};
use crate::judge::rows;
use crate::method::config::{Config, METHOD_VERSION, Models};
use crate::method::forecast::Question;
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::method::sweep::{self, TaskRecord};
use crate::method::{self, Lab};
use crate::queue::Queue;
use crate::sandbox::Terms;
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Mode};
use crate::store::{FormatVersion, files};
use crate::trajectory::Outcome;
use crate::{console, substrate, text};

#[derive(clap::Args)]
pub struct Args {
    /// The tasks
    #[arg(long, ignore_case = true)]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: native on custom and harbor, else oc]
    #[arg(long, ignore_case = true)]
    substrate: Option<substrate::Name>,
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

pub async fn run(mut args: Args, settings: Settings, json: bool) -> Result<Status> {
    args.bench = args.subset.of(args.bench)?;
    let (program, settings) =
        (args.bench.substrate(args.substrate, &settings)?, &args.bench.for_jobs(settings));

    let (bench, substrate) = (args.bench.as_str().to_owned(), program.as_str().to_owned());
    let identity = Identity { bench, substrate, k: args.k, seed: args.seed, ..Identity::default() };
    let layout = args.method.layout(args.bench, identity, settings);
    let recipe = args.method.recipe(&layout, &args.mode.0, settings)?;
    let workers = flags::count(args.workers, settings, "HARNESS2_WORKERS")?.unwrap_or(usize::MAX);
    if args.dry_run {
        let (bench, warnings) = args.bench.open(settings)?;
        warnings.iter().for_each(console::warn);
        let (bench, modes) = (bench.as_ref(), &args.mode.0);
        let domains = &args.tasks.choose(args.bench, bench, args.split, args.seed)?;
        recipe::vet(&recipe, bench, &domains[0].tasks[0], program.surface())?;
        let question = Question {
            layout: &layout,
            bench,
            domains,
            modes,
            recipe: &recipe,
            has_control: args.method.control,
            slots: args.work.jobs(settings)?,
            seed: bench.base_tree(program.surface()).ok().map(|(tree, _)| tree.fingerprint()),
        };
        dry_run::show(&question, program, &args.work.budget.caps(settings)?, settings, json)?;
        return Ok(Status::Success);
    }

    let Some((ready, options)) = args.work.prepare("run", args.bench, program, settings)? else {
        return Ok(Status::Failure);
    };
    let domains = args.tasks.choose(args.bench, ready.bench.as_ref(), args.split, args.seed)?;
    recipe::vet(&recipe, ready.bench.as_ref(), &domains[0].tasks[0], program.surface())?;
    let caps = options.caps;
    let queue = Queue::open(&layout, settings, options).await?;
    let terms = queue.terms().clone();
    let started_at = Timestamp::now();
    let tasks = domains.iter().flat_map(|domain| &domain.tasks).collect();
    record_config(
        &Chosen { flags: &args.tasks, split: args.split, tasks },
        &layout,
        &ready,
        &recipe,
        &terms,
    )?;
    let lab = Lab {
        has_control: args.method.control,
        recipe,
        ..ready.lab(&queue, &layout, &args.mode.0)
    };
    lab.clear_containers().await?;
    method::vet_base(&lab, "the seed").await?;

    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        let line = task_line(domain, position, record, summary, &args.mode.0);
        if json { console::talk(line) } else { console::data(line) }
    };
    let records = sweep::sweep(&lab, &domains, workers, &listener).await?;
    let (done, failed) = records
        .iter()
        .fold((0, 0), |(done, failed), domain| (done + domain.done, failed + domain.failed));
    let (unfinished, spent) = (count_tasks(&domains) - done - failed, queue.spent());
    let stop = queue.require_running().err().filter(|_| done < count_tasks(&domains));
    let bill = queue.bill();
    drop(queue);

    let tag = layout.identity.namespace(Mode::Parallel);
    let path =
        layout.sweeps_dir().join(format!("{tag}-{}.json", started_at.strftime("%Y%m%dT%H%M%SZ")));
    let sweep = json!({
        "format_version": FormatVersion, "benchmark": layout.identity.bench, "substrate": layout.identity.substrate,
        "k": args.k, "modes": args.mode.0, "seed": args.seed, "protocol": layout.identity.protocol,
        "variant": layout.identity.variant, "control": args.method.control, "tag": tag,
        "domain_order": domains.iter().map(|domain| &domain.name).collect::<Vec<_>>(),
        "max_tasks": args.tasks.max_tasks, "only_tasks": null, "started_at": started_at, "finished_at": Timestamp::now(),
        "done": done, "failed": failed, "usage": spent,
        "caps": caps, "bill": bill, "sandbox": terms, "stopped": stop.as_ref().map(|stop| &stop.message), "n_domains": records.len(), "domains": records,
    });
    let stored = files::write_json(&path, &sweep);
    if json {
        console::json(&sweep);
    } else {
        let unfinished =
            if unfinished > 0 { format!(", {unfinished} not finished") } else { String::new() };
        let earlier = if bill.total.tokens.total() > spent.tokens.total() {
            format!(" In all: {}.", bill.total)
        } else {
            String::new()
        };
        console::data(format!(
            "{done} done, {failed} failed{unfinished}. Spent now: {spent}.{earlier}"
        ));
    }
    if let Some(stop) = stop {
        if stop.kind != Kind::Interrupted && !stop.is_capped() {
            console::talk(format!(
                "The run has stopped. Finished jobs are kept. To resume, run:\n  {}",
                command_line()
            ));
        }
        return Err(stop);
    }
    stored?;
    if !json {
        console::data(format!(
            "Record: {}\nNext: harness2 judge {}",
            settings.show(&path),
            layout.identity.flags()
        ));
    }
    if failed > 0 {
        console::talk(
            "The same command tries the failed tasks again, and pays only for what is missing.",
        );
    }
    Ok(if failed > 0 { Status::Incomplete } else { Status::Success })
}

fn count_tasks(domains: &[Domain]) -> usize {
    domains.iter().map(|domain| domain.tasks.len()).sum()
}

/// The tasks of a command, and how they were asked for.
pub struct Chosen<'a> {
    pub flags: &'a TaskFlags,
    pub split: Part,
    pub tasks: Vec<&'a Task>,
}

pub fn record_config(
    Chosen { flags, split, tasks }: &Chosen,
    layout: &Layout,
    ready: &Ready,
    recipe: &Recipe,
    terms: &Terms,
) -> Result<Config> {
    let (models, mut judge) = (
        Models::of(&ready.solver, &ready.improver, ready.grader()),
        ready.judge.as_ref().map(|judge| judge.name.clone()),
    );
    let recorded = Config::load(layout)?;
    let predates_guarded = recorded.as_ref().is_some_and(|recorded| recorded.predates_guarded);
    if let Some(recorded) = recorded {
        models.require_same(&recorded.models, layout)?;
        recipe.require_same(&recorded.recipe, layout)?;
        let (then, now) =
            (recorded.sandbox.map(|terms| terms.policy.network), terms.policy.network);
        if let Some(then) = then.filter(|then| *then != now && layout.job_names().next().is_some())
        {
            console::warn(format!(
                "this run's last jobs had --network {then}, and the next ones get {now}"
            ));
        }
        if judge.is_none() || rows::has_ratings(layout)? {
            judge = recorded.judge;
        }
    }
    let named = tasks.iter().filter(|_| !flags.only_domains.is_empty());
    let chosen: BTreeSet<_> = named.map(|task| task.domain.clone()).collect();
    let config = Config {
        format_version: FormatVersion,
        method_version: METHOD_VERSION,
        identity: layout.identity.clone(),
        models,
        judge,
        sandbox: Some(terms.clone()),
        tasks: tasks.iter().map(|task| (task.domain.clone(), task.id.clone())).collect(),
        split: *split,
        max_tasks: flags.max_tasks.map(Into::into),
        domains: chosen.into_iter().collect(),
        last_run_at: Timestamp::now(),
        ancestry: ready.ancestry.clone(),
        recipe: recipe.clone(),
        predates_guarded,
    };
    config.store(layout)?;
    Ok(config)
}

pub fn task_line(
    domain: &Domain,
    position: usize,
    record: &TaskRecord,
    summary: &Summary,
    modes: &[Mode],
) -> String {
    let describe = |mode: &Mode| {
        let (answer, mode_record) = (summary.answer(*mode)?, summary.modes.get(mode)?);
        let mut facts = vec![mode_record.refinement?.to_string()];
        facts.extend(
            mode_record
                .fell_back
                .first()
                .map(|_| format!("{} fell back", mode_record.fell_back.join(" and "))),
        );
        facts.extend(
            (answer.outcome != Outcome::Finished).then(|| format!("the agent {}", answer.outcome)),
        );
        facts.extend((!answer.delivered).then(|| "nothing delivered".to_owned()));
        facts.extend(answer.experience.as_ref().map(|_| "lesson kept".to_owned()));
        Some(format!("{}: {}", answer.chosen_label, facts.join(", ")))
    };
    let control = summary.control.iter().map(|control| {
        format!("control: {} of {}", control.selection.chosen_label, control.rollouts.len())
    });
    let details: Vec<_> =
        modes.iter().filter_map(describe).chain(control).chain(record.error.clone()).collect();
    let place = format!("[{} {}/{}]", domain.name, position + 1, domain.tasks.len());
    text::one_line(&format!("{place} {} {} ({})", record.status, record.task, details.join("; ")))
}
