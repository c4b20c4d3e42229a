//! Learning and evaluating under one budget. Each step has a queue of its own on the same ledger,
//! whose cap is the user's less what the later steps need.

use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::evaluation::{self, Evaluation, Sample};
use super::means::{self, MARGIN};
use super::parts::Parts;
use super::survey::{Room, survey};
use super::{Harness, general};
use crate::bench::Task;
use crate::bench::order::Domain;
use crate::budget::{Amount, Bill, Caps};
use crate::error::{Error, Kind, Result};
use crate::method::Lab;
use crate::method::records::Summary;
use crate::method::sweep::{self, DomainRecord, Listener};
use crate::model::Model;
use crate::queue::{self, Queue};
use crate::settings::Settings;
use crate::stats::{LEAST_DIFFERING, reach};
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};
use crate::store::lock::Lock;
use crate::store::{FormatVersion, files};
use crate::{console, text};

const NO_ROOM: &str = "the base leaves no room on these tasks, so nothing was refined";
const NO_SIGN_OF_ROOM: &str = "where no check scored the base, it gave the same answer twice, so nothing was refined. \
    To learn whether those answers are right, add checks or set HARNESS2_JUDGE_MODEL";

const SURVEY: &str = "Step 1 of 4 (trying the base)";
const REFINE: &str = "Step 2 of 4 (refining)";
const DISTILL: &str = "Step 3 of 4 (distilling)";
const EVALUATE: &str = "Step 4 of 4 (evaluating)";

/// The distiller's price, as a share of one refined task's.
const DISTILLER: f64 = 0.25;
const TOO_LITTLE: &str =
    "what the cap leaves beside the evaluation is too little to make a harness";

/// Makes the lab of one step.
pub trait Staff {
    fn lab<'a>(&'a self, queue: &'a Queue, layout: &'a Layout) -> Lab<'a>;
}

pub struct Study<'a> {
    pub staff: &'a dyn Staff,
    pub layout: &'a Layout,
    pub settings: &'a Settings,
    pub options: queue::Options,
    pub judge: Option<&'a Model>,
    pub seed: &'a Harness,
    pub parts: &'a Parts<'a>,
    pub repeats: usize,
    pub listener: Listener<'a>,
    pub started: Instant,
}

pub enum Ending<'a> {
    /// With the reason.
    Unchanged(&'static str),
    Evaluated(Box<Harness>, Sample<'a>, Evaluation),
}

/// What has been decided by prices. It is stored, so that a resumed command does the same.
#[derive(Default, Serialize, Deserialize)]
struct Plan {
    format_version: FormatVersion,
    /// Of the tasks and the seed.
    basis: String,
    /// The caps and the repeats.
    terms: String,
    test_tasks: usize,
    /// Of one scored rollout.
    price: Amount,
    for_distiller: Amount,
    base_runs: usize,
    /// The tasks that have room, the neediest first.
    needy: Option<Vec<String>>,
    /// How many of them are refined.
    train_tasks: Option<usize>,
    is_learning_over: bool,
}

impl<'a> Study<'a> {
    pub async fn run(&self) -> Result<Ending<'a>> {
        let mut plan = self.plan().await?;
        let distilled = self.learn(&mut plan).await.map_err(|stop| match stop.is_out_of_money() {
            true => Error { message: TOO_LITTLE.to_owned(), ..stop },
            false => stop,
        });
        match distilled? {
            Ok(harness) => self.evaluate(&plan, harness).await,
            Err(reason) => Ok(Ending::Unchanged(reason)),
        }
    }

    fn plan_path(&self) -> PathBuf {
        self.layout.run_dir().join("improve.json")
    }

    async fn plan(&self) -> Result<Plan> {
        let Caps { usd, tokens, .. } = self.options.caps;
        let basis = Key::of([&self.parts.fingerprint, &self.seed.tree.fingerprint()]).finish();
        let terms = json!([usd, tokens, self.repeats]).to_string();
        match files::read_json::<Plan>(&self.plan_path())?.filter(|plan| plan.basis == basis) {
            Some(plan) if plan.terms == terms => Ok(plan),
            // Learning on after a look at the held-out tasks would spoil them. More money buys more of the evaluation.
            Some(plan) if plan.is_learning_over => {
                Ok(Plan { test_tasks: self.parts.test.len(), terms, ..plan })
            }
            _ => Ok(Plan { basis, terms, ..self.price().await? }),
        }
    }

    /// The inner error says why there is no new harness.
    async fn learn(&self, plan: &mut Plan) -> Result<Result<Harness, &'static str>> {
        let store = |plan: &Plan| files::write_json(&self.plan_path(), plan);
        store(plan)?;
        if plan.needy.is_none() {
            // Finding no room is free to do again, and the checks or the judge may change.
            plan.needy = Some(self.find_needy(plan).await?).filter(|needy| !needy.is_empty());
            store(plan)?;
        }
        let by_id = |id: &String| self.parts.train.iter().copied().find(|task| task.id == *id);
        let mut needy: Vec<_> = plan.needy.iter().flatten().filter_map(by_id).collect();
        if needy.is_empty() {
            let is_scored =
                self.judge.is_some() || self.parts.train.iter().all(|task| task.has_check());
            return Ok(Err(if is_scored { NO_ROOM } else { NO_SIGN_OF_ROOM }));
        }
        if plan.train_tasks.is_none() {
            let mut tasks = self.pilot(plan, &needy).await;
            if tasks.as_ref().is_err_and(Error::is_out_of_money)
                && plan.test_tasks > LEAST_DIFFERING
            {
                self.shrink(plan, LEAST_DIFFERING);
                tasks = self.pilot(plan, &needy).await;
            }
            plan.train_tasks = Some(tasks?);
            store(plan)?;
        }
        needy.truncate(plan.train_tasks.unwrap_or_default());
        let failed = if plan.is_learning_over { 0 } else { self.refine(plan, &needy).await? };
        let queue = self.open(DISTILL, self.kept_back(plan).times(1.0 / MARGIN)).await?;
        let (lab, summaries) = (self.staff.lab(&queue, self.layout), Summary::all(self.layout)?);
        match general::distill(&lab, &summaries, &self.seed.ancestry).await? {
            None if failed > 0 => Err(unfinished(failed, "refined")),
            None => Ok(Err("no edit beat the base on the tasks that were refined")),
            Some((harness, _)) if harness.tree == self.seed.tree => {
                Ok(Err("none of the edits was general enough to keep"))
            }
            Some((harness, _)) => {
                // A task that finished later would change the harness that is being evaluated.
                plan.is_learning_over = true;
                store(plan).map(|()| Ok(harness))
            }
        }
    }

    async fn open(&self, step: &'static str, kept_back: Amount) -> Result<Queue> {
        let caps = self.options.caps.less(kept_back, self.started.elapsed());
        let options = queue::Options { caps, step: Some(step), ..self.options.clone() };
        Queue::open(self.layout, self.settings, options).await
    }

    /// What one held-out task takes, in rollouts. A blind comparison counts as two.
    fn pair(&self) -> f64 {
        let is_blind =
            self.judge.is_none() && self.parts.test.iter().any(|(task, _)| !task.has_check());
        (self.repeats * if is_blind { 4 } else { 2 }) as f64
    }

    fn kept_back(&self, plan: &Plan) -> Amount {
        plan.price.times(MARGIN * self.pair() * plan.test_tasks as f64)
    }

    fn shrink(&self, plan: &mut Plan, test_tasks: usize) {
        if test_tasks < plan.test_tasks {
            console::talk(format!(
                "The cap covers {test_tasks} of the held-out tasks. {}",
                reach(test_tasks)
            ));
            plan.test_tasks = test_tasks;
        }
    }

    /// Prices one base rollout with its score, and shares the cap out by that.
    async fn price(&self) -> Result<Plan> {
        let queue = self.open(SURVEY, Amount::default()).await?;
        let lab = self.staff.lab(&queue, self.layout);
        for task in self.parts.train.chunks(1) {
            if !survey(&lab, self.judge, task, 1).await?.is_empty() {
                break;
            }
        }
        let price = queue.price_of_scored_rollout();

        let covered = queue.covers(price);
        let shares = means::share(covered, self.parts.test.len(), self.pair()).map_err(|needed| {
            let cap = self.options.caps.raised_by(price.times(needed - covered));
            Error::new(Kind::OutOfMoney, "at the price of the first rollout, this cap cannot cover one refinement and a verdict")
                .hint(format!("run the same command with at least {cap}"))
        })?;
        let (test_tasks, base_runs) = (self.parts.test.len(), shares.base_runs.saturating_add(1));
        let mut plan = Plan { test_tasks, price, base_runs, ..Plan::default() };
        self.shrink(&mut plan, shares.test_tasks);
        Ok(plan)
    }

    async fn find_needy(&self, plan: &mut Plan) -> Result<Vec<String>> {
        let queue = self.open(SURVEY, self.kept_back(plan)).await?;
        let (lab, train) = (self.staff.lab(&queue, self.layout), &self.parts.train);
        let has_room = |found: &[(&Task, Room)]| found.iter().any(|(_, room)| *room != Room::None);
        let mut found = Vec::new();
        for tasks in train.chunks(plan.base_runs) {
            found.extend(survey(&lab, self.judge, tasks, 1).await?);
            if has_room(&found) {
                break;
            }
        }
        if found.len() < train.len() && !has_room(&found) {
            return Err(unfinished(train.len() - found.len(), "run and scored"));
        }
        // A second run finds the tasks that the base passes only by luck.
        if plan.base_runs / 2 >= train.len() || !has_room(&found) {
            let (open, settled): (Vec<_>, Vec<_>) =
                found.iter().partition(|(_, room)| *room <= Room::Unknown);
            let open: Vec<_> = open.into_iter().map(|(task, _)| task).collect();
            match survey(&lab, self.judge, &open, 2).await {
                Ok(again) => found = [settled, again].concat(),
                Err(stop) if !stop.is_out_of_money() => return Err(stop),
                Err(_) => {}
            }
        }
        plan.price = queue.price_of_scored_rollout();
        plan.for_distiller = plan.price;
        drop(queue);
        let covered = self.open(SURVEY, Amount::default()).await?.covers(plan.price);
        self.shrink(plan, means::refit(covered, plan.test_tasks, self.pair()));
        let surveyed = found.len();
        found.retain(|(_, room)| *room != Room::None);
        found.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(std::cmp::Ordering::Equal));
        console::talk(format!(
            "The base leaves room on {} of {} tried.",
            found.len(),
            text::count(surveyed, "task")
        ));
        Ok(found.into_iter().map(|(task, _)| task.id.clone()).collect())
    }

    /// Refines the neediest task, and gives how many tasks the cap covers at its price.
    async fn pilot(&self, plan: &mut Plan, needy: &[&Task]) -> Result<usize> {
        if !self.options.caps.limits_spend() {
            return Ok(needy.len());
        }
        let queue = self.open(REFINE, self.kept_back(plan) + plan.for_distiller).await?;
        self.sweep(&queue, &needy[..1]).await?;
        queue.require_running()?;
        let summary: Option<Summary> = files::read_json(&self.layout.summary(&needy[0].id))?;
        // Without a price, the queue's own estimates pace the rest.
        let Some(summary) = summary.filter(|summary| summary.answer(Mode::Parallel).is_some())
        else {
            return Ok(needy.len());
        };
        let usage = summary.cost(&[Mode::Parallel]);
        plan.for_distiller = plan.for_distiller.max(Amount::of(usage).times(DISTILLER));
        let more = (queue.covers(Amount::of(usage).times(MARGIN)) - DISTILLER) as usize;
        let tasks = more.saturating_add(1).min(needy.len());
        console::talk(format!(
            "The pilot task took {usage}. The cap covers {tasks} of {}, and the evaluation.",
            needy.len()
        ));
        Ok(tasks)
    }

    /// Gives how many of the tasks failed.
    async fn refine(&self, plan: &Plan, tasks: &[&Task]) -> Result<usize> {
        let queue = self.open(REFINE, self.kept_back(plan) + plan.for_distiller).await?;
        let records = self.sweep(&queue, tasks).await?;
        if let Err(stop) = queue.require_running() {
            if !stop.is_out_of_money() || records.iter().all(|record| record.done == 0) {
                return Err(stop);
            }
            console::talk("The rest of the cap is kept for the evaluation.");
        }
        Ok(records.iter().map(|record| record.failed).sum())
    }

    async fn sweep(&self, queue: &Queue, tasks: &[&Task]) -> Result<Vec<DomainRecord>> {
        let mut domains = Vec::<Domain>::new();
        for task in tasks.iter().copied().cloned() {
            match domains.iter_mut().find(|domain| domain.name == task.domain) {
                Some(domain) => domain.tasks.push(task),
                None => domains.push(Domain { name: task.domain.clone(), tasks: vec![task] }),
            }
        }
        sweep::sweep(&self.staff.lab(queue, self.layout), &domains, usize::MAX, self.listener).await
    }

    async fn evaluate(&self, plan: &Plan, harness: Harness) -> Result<Ending<'a>> {
        let (arms, layout) = ([&harness, self.seed], self.layout.for_evaluations(None));
        let mut sample = Sample::of(&self.parts.test, arms);
        sample.tasks.truncate(plan.test_tasks);
        console::talk(format!(
            "Evaluating the distilled harness on {}.",
            text::count(sample.tasks.len(), "held-out task")
        ));
        let _lock = Lock::acquire(&layout.lock("eval"), &self.options.command_line)?;
        let queue = self.open(EVALUATE, Amount::default()).await?;
        let lab = self.staff.lab(&queue, &layout);
        lab.clear_containers().await?;
        let evaluation =
            evaluation::evaluate(&lab, self.judge, arms, &sample.tasks, self.repeats).await;
        Ok(Ending::Evaluated(Box::new(harness), sample, evaluation))
    }

    pub fn bill(&self) -> Result<Bill> {
        Bill::load(&self.layout.ledger(), self.settings)
    }
}

fn unfinished(tasks: usize, how: &str) -> Error {
    Error::failed(format!(
        "there is nothing to learn from yet, and {} could not be {how}",
        text::count(tasks, "task")
    ))
    .hint("the lines above say why; the same command tries them again")
}
