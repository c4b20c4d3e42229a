//! `harness2 run`

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::json;

use super::flags::{self, BenchName, Modes, Subset};
use super::preflight::{self, Findings, Ready};
use super::recipe::{self, MethodFlags};
use super::safety::{BudgetFlags, SandboxFlags};
use super::{Status, command_line, dry_run, queue_options};
use crate::bench::Bench;
use crate::bench::order::{self, Choice, Domain};
use crate::bench::split::{Part, Split};
use crate::error::{Error, Kind, Result};
use crate::judge::{Judge, Panel, rows};
use crate::method::config::{Config, METHOD_VERSION, Models};
use crate::method::forecast::Question;
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::method::sweep::{self, TaskRecord};
use crate::method::{self, Checks, Lab};
use crate::queue::{self, Queue};
use crate::sandbox::Terms;
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Mode};
use crate::store::{FormatVersion, files};
use crate::trajectory::Outcome;
use crate::{console, substrate, text};

pub const DEFAULT_JOBS: usize = 4;

#[derive(clap::Args)]
pub struct Args {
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
    /// A file made by `harness2 split`
    #[arg(long, value_name = "FILE")]
    split_file: Option<PathBuf>,
    /// Run only these domains (areas), with commas between
    #[arg(long, value_name = "NAMES")]
    only_domains: Vec<String>,
    /// Run only the first N tasks of each domain
    #[arg(long, value_name = "N")]
    max_tasks: Option<NonZeroUsize>,
    /// Jobs at once [default: 4]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Domains at once [default: all]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Time for one rollout [default: 2400; 3600 on lab, and on jb with cx; a container task's own]
    #[arg(long, value_name = "SECONDS")]
    deadline: Option<NonZeroUsize>,
    /// Show the tasks, the jobs and their likely cost, and do nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub async fn run(mut args: Args, settings: Settings, json: bool) -> Result<Status> {
    args.bench = args.subset.of(args.bench)?;
    let (program, settings) =
        (args.bench.substrate(args.substrate, &settings)?, &args.bench.for_jobs(settings));

    let (bench, substrate) = (args.bench.as_str().to_owned(), program.as_str().to_owned());
    let identity = Identity { bench, substrate, k: args.k, seed: args.seed, ..Identity::default() };
    let layout = args.method.layout(args.bench, identity, settings);
    let recipe = args.method.recipe(layout.identity.protocol, &args.mode.0, settings)?;
    let jobs = flags::count(args.jobs, settings, "HARNESS2_JOBS")?.unwrap_or(DEFAULT_JOBS);
    let workers = flags::count(args.workers, settings, "HARNESS2_WORKERS")?.unwrap_or(usize::MAX);
    let deadline = flags::count(args.deadline, settings, "HARNESS2_DEADLINE")?;
    if args.dry_run {
        let (bench, warnings) = args.bench.open(settings)?;
        warnings.iter().for_each(console::warn);
        let (bench, modes) = (bench.as_ref(), &args.mode.0);
        let domains = &choose_tasks(&args, bench)?;
        recipe::vet(&recipe, bench, &domains[0].tasks[0], program.surface())?;
        let question = Question {
            layout: &layout,
            bench,
            domains,
            modes,
            recipe: &recipe,
            has_control: args.method.control,
            slots: jobs,
            seed: bench.base_tree(program.surface()).ok().map(|(tree, _)| tree.fingerprint()),
        };
        dry_run::show(&question, program, &args.budget.caps(settings)?, settings, json)?;
        return Ok(Status::Success);
    }

    let mut findings = Findings::default();
    let ready = preflight::prepare(args.bench, program, deadline, settings, &mut findings);
    let limits = preflight::limits(
        args.bench,
        ready.as_ref(),
        (&args.sandbox, &args.budget),
        settings,
        &mut findings,
    );
    findings.warnings.iter().for_each(console::warn);
    findings.problems.iter().for_each(console::error);
    let Some((ready, (policy, caps))) = ready.zip(limits) else { return Ok(Status::Failure) };
    let domains = choose_tasks(&args, ready.bench.as_ref())?;
    recipe::vet(&recipe, ready.bench.as_ref(), &domains[0].tasks[0], program.surface())?;
    let options = queue::Options { caps, ..queue_options("run", jobs, true, policy)? };
    let queue = Queue::open(&layout, settings, options).await?;
    let terms = queue.terms().clone();
    let started_at = Timestamp::now();
    record_config(&args, &layout, &ready, &recipe, &domains, &terms)?;
    let python = ready.python.clone();
    let panel =
        Panel { layout: &layout, bench: ready.bench.as_ref(), model: None, python, batch: 1 };
    let judge = Judge { queue: &queue, panel };
    let lab = Lab {
        checks: recipe.use_checks.then_some(&judge as &dyn Checks),
        has_control: args.method.control,
        recipe,
        ..ready.lab(&queue, &layout, &args.mode.0)
    };
    if let Some(engine) = &ready.engine {
        engine.clear_all(&layout.containers_dir()).await?;
    }
    method::vet_seed(&lab).await?;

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
        "max_tasks": args.max_tasks, "only_tasks": null, "started_at": started_at, "finished_at": Timestamp::now(),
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
        if !matches!(stop.kind, Kind::Interrupted | Kind::Capped) {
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

fn choose_tasks(args: &Args, bench: &dyn Bench) -> Result<Vec<Domain>> {
    let mut tasks = bench.tasks().to_vec();
    match &args.split_file {
        Some(path) => {
            let split = Split::load(path, args.bench.as_str(), &tasks)?;
            let ids: BTreeSet<_> = split.ids(args.split).collect();
            tasks.retain(|task| ids.contains(&task.id));
        }
        None if args.split != Part::All => {
            return Err(Error::fatal("--split needs --split-file")
                .hint("`harness2 split --output split.json` makes one"));
        }
        None => {}
    }
    // A domain's own name may hold a comma.
    let names = args.only_domains.iter().flat_map(|list| {
        match tasks.iter().any(|task| task.domain == *list) {
            true => vec![list.as_str()],
            false => list.split(',').filter(|name| !name.trim().is_empty()).collect(),
        }
    });
    let choice = Choice {
        only_domains: names.map(str::to_owned).collect(),
        seed: args.seed,
        max_tasks: args.max_tasks.map(Into::into),
    };
    let domains = order::stream(tasks.clone(), &choice, bench.largest_domain_first())?;
    let is_cut = |domain: &Domain| {
        tasks.iter().filter(|task| task.domain == domain.name).count() > domain.tasks.len()
    };
    if args.seed.is_some() && domains.iter().any(is_cut) {
        console::warn(
            "with --max-tasks each --seed picks other tasks, so runs with different seeds do not compare; `harness2 split --test-size N` makes a fixed list",
        );
    }
    if domains.is_empty() {
        Err(Error::fatal("this part of the split holds no task"))
    } else {
        Ok(domains)
    }
}

fn record_config(
    args: &Args,
    layout: &Layout,
    ready: &Ready,
    recipe: &Recipe,
    domains: &[Domain],
    terms: &Terms,
) -> Result<()> {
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
    let chosen: BTreeSet<_> = domains
        .iter()
        .filter(|_| !args.only_domains.is_empty())
        .map(|domain| domain.name.clone())
        .collect();
    let config = Config {
        format_version: FormatVersion,
        method_version: METHOD_VERSION,
        identity: layout.identity.clone(),
        models,
        judge,
        sandbox: Some(terms.clone()),
        tasks: domains
            .iter()
            .flat_map(|domain| &domain.tasks)
            .map(|task| (task.domain.clone(), task.id.clone()))
            .collect(),
        split: args.split,
        max_tasks: args.max_tasks.map(Into::into),
        domains: chosen.into_iter().collect(),
        last_run_at: Timestamp::now(),
        ancestry: ready.ancestry.clone(),
        recipe: recipe.clone(),
        predates_guarded,
    };
    config.store(layout)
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
