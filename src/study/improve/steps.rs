//! The steps of `improve`: survey, refine, distill and evaluate. Each holds back what the later ones need.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::budget_shares::{self, MARGIN};
use super::split::Split;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::stats::{LEAST_DIFFERING, reach};
use crate::base::store::hash::Key;
use crate::base::store::layout::Mode;
use crate::base::store::lock::Lock;
use crate::base::store::{FormatVersion, files};
use crate::base::{console, text};
use crate::gateway::budget::{Amount, Caps};
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::method::sweep::{self, DomainRecord, Listener};
use crate::runtime::Runtime;
use crate::study::context::Study;
use crate::study::evaluation::{self, Evaluation, Sample};
use crate::study::general;
use crate::study::harness::{Destination, Harness};
use crate::study::survey::{Headroom, survey};
use crate::study::verdict::Verdict;
use crate::tasks::Task;
use crate::tasks::order::Domain;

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

pub const MODES: [Mode; 1] = [Mode::Parallel];

pub struct Improve<'a> {
    pub study: &'a Study<'a>,
    pub recipe: &'a Recipe,
    pub split: &'a Split<'a>,
    pub repeats: usize,
    pub listener: Listener<'a>,
}

/// What has been decided by prices. It is stored, so that a resumed command does the same.
#[derive(Default, Serialize, Deserialize)]
struct Allocation {
    format_version: FormatVersion,
    /// The fingerprint of the tasks and the seed.
    basis: String,
    /// The caps and the repeats.
    terms: String,
    test_tasks: usize,
    /// The price of one scored rollout.
    price: Amount,
    for_distiller: Amount,
    base_runs: usize,
    /// The tasks that leave room for a gain, the one with the most first.
    #[serde(rename = "needy")]
    improvable: Option<Vec<String>>,
    /// How many of the improvable tasks are refined.
    train_tasks: Option<usize>,
    is_learning_over: bool,
}

impl Improve<'_> {
    /// The harness is written to `destination`, whatever the verdict.
    pub async fn run(
        &self,
        destination: Option<Destination>,
        settings: &Settings,
    ) -> Result<Verdict> {
        let Study { setup, layout, runtime, .. } = self.study;
        let mut allocation = self.allocate().await?;
        let learned =
            self.learn(&mut allocation).await.map_err(|stop| match stop.is_out_of_money() {
                true => Error { message: TOO_LITTLE.to_owned(), ..stop },
                false => stop,
            });
        let mut harness = match learned? {
            Ok(harness) => harness,
            Err(reason) => return Ok(Verdict::without_harness(reason, runtime.bill())),
        };
        let evaluation = self.evaluate(&allocation, &harness).await?;
        if let Some(destination) = destination {
            destination.write(&harness, layout)?;
            harness.dir = Some(destination.dir);
        }
        let diff = setup.seed.tree.diff("seed", &harness.tree, "distilled");
        let mut verdict =
            Verdict::of(evaluation, [&harness, &setup.seed], runtime.bill(), settings)?;
        verdict.diff = diff;
        Ok(verdict)
    }

    fn allocation_path(&self) -> PathBuf {
        self.study.layout.run_dir().join("improve.json")
    }

    async fn allocate(&self) -> Result<Allocation> {
        let Caps { usd, tokens, .. } = self.study.runtime.caps();
        let basis =
            Key::of([&self.split.fingerprint, &self.study.setup.seed.tree.fingerprint()]).finish();
        let terms = json!([usd, tokens, self.repeats]).to_string();
        match files::read_json::<Allocation>(&self.allocation_path())?
            .filter(|allocation| allocation.basis == basis)
        {
            Some(allocation) if allocation.terms == terms => Ok(allocation),
            // Learning on after a look at the held-out tasks would spoil them. More money buys more of the evaluation.
            Some(allocation) if allocation.is_learning_over => {
                Ok(Allocation { test_tasks: self.split.test.len(), terms, ..allocation })
            }
            _ => Ok(Allocation { basis, terms, ..self.price().await? }),
        }
    }

    /// Makes a harness. The inner error says why there is no new harness.
    async fn learn(&self, allocation: &mut Allocation) -> Result<Result<Harness, &'static str>> {
        let store =
            |allocation: &Allocation| files::write_json(&self.allocation_path(), allocation);
        store(allocation)?;
        if allocation.improvable.is_none() {
            // Finding no room is free to do again, and the checks or the judge may change.
            allocation.improvable = Some(self.find_improvable(allocation).await?)
                .filter(|improvable| !improvable.is_empty());
            store(allocation)?;
        }
        let by_id = |id: &String| self.split.train.iter().copied().find(|task| task.id == *id);
        let mut improvable: Vec<_> =
            allocation.improvable.iter().flatten().filter_map(by_id).collect();
        if improvable.is_empty() {
            let is_scored = self.study.setup.judge.is_some()
                || self.split.train.iter().all(|task| task.has_check());
            return Ok(Err(if is_scored { NO_ROOM } else { NO_SIGN_OF_ROOM }));
        }
        if allocation.train_tasks.is_none() {
            let mut tasks = self.pilot(allocation, &improvable).await;
            if tasks.as_ref().is_err_and(Error::is_out_of_money)
                && allocation.test_tasks > LEAST_DIFFERING
            {
                self.shrink(allocation, LEAST_DIFFERING);
                tasks = self.pilot(allocation, &improvable).await;
            }
            allocation.train_tasks = Some(tasks?);
            store(allocation)?;
        }
        improvable.truncate(allocation.train_tasks.unwrap_or_default());
        let failed = if allocation.is_learning_over {
            0
        } else {
            self.refine(allocation, &improvable).await?
        };
        self.begin(DISTILL, self.reserve_for_evaluation(allocation).times(1.0 / MARGIN));
        let context = self.study.refining(self.recipe, &MODES);
        let summaries = Summary::all(self.study.layout)?;
        match general::distill(&context, &summaries, &self.study.setup.seed.ancestry).await? {
            None if failed > 0 => Err(unfinished(failed, "refined")),
            None => Ok(Err("no edit beat the base on the tasks that were refined")),
            Some((harness, _)) if harness.tree == self.study.setup.seed.tree => {
                Ok(Err("none of the edits was general enough to keep"))
            }
            Some((harness, _)) => {
                // A task that finished later would change the harness that is being evaluated.
                allocation.is_learning_over = true;
                store(allocation).map(|()| Ok(harness))
            }
        }
    }

    /// Begins a step, which may not spend the `reserve` that the later ones need.
    fn begin(&self, step: &str, reserve: Amount) -> &Runtime {
        self.study.runtime.begin_step(step);
        self.study.runtime.hold_back(reserve);
        &self.study.runtime
    }

    /// What one held-out task takes, in rollouts. A blind comparison counts as two.
    fn pair(&self) -> f64 {
        let is_blind = self.study.setup.judge.is_none()
            && self.split.test.iter().any(|(task, _)| !task.has_check());
        (self.repeats * if is_blind { 4 } else { 2 }) as f64
    }

    fn reserve_for_evaluation(&self, allocation: &Allocation) -> Amount {
        allocation.price.times(MARGIN * self.pair() * allocation.test_tasks as f64)
    }

    fn shrink(&self, allocation: &mut Allocation, test_tasks: usize) {
        if test_tasks < allocation.test_tasks {
            let reach = reach(test_tasks);
            console::talk(format!("The cap covers {test_tasks} of the held-out tasks. {reach}"));
            allocation.test_tasks = test_tasks;
        }
    }

    /// Prices one base rollout with its score, and shares the cap out by that.
    async fn price(&self) -> Result<Allocation> {
        let runtime = self.begin(SURVEY, Amount::default());
        for task in self.split.train.chunks(1) {
            if !survey(self.study, task, 1).await?.is_empty() {
                break;
            }
        }
        let price = runtime.price_of_scored_rollout();

        let covered = runtime.covers(price);
        let shares = budget_shares::share(covered, self.split.test.len(), self.pair()).map_err(|needed| {
            let cap = self.study.runtime.caps().raised_by(price.times(needed - covered));
            Error::new(Kind::OutOfMoney, "at the price of the first rollout, this cap cannot cover one refinement and a verdict")
                .hint(format!("run the same command with at least {cap}"))
        })?;
        let (test_tasks, base_runs) = (self.split.test.len(), shares.base_runs.saturating_add(1));
        let mut allocation = Allocation { test_tasks, price, base_runs, ..Allocation::default() };
        self.shrink(&mut allocation, shares.test_tasks);
        Ok(allocation)
    }

    async fn find_improvable(&self, allocation: &mut Allocation) -> Result<Vec<String>> {
        let runtime = self.begin(SURVEY, self.reserve_for_evaluation(allocation));
        let train = &self.split.train;
        let has_room =
            |found: &[(&Task, Headroom)]| found.iter().any(|(_, room)| *room != Headroom::None);
        let mut found = Vec::new();
        for tasks in train.chunks(allocation.base_runs) {
            found.extend(survey(self.study, tasks, 1).await?);
            if has_room(&found) {
                break;
            }
        }
        if found.len() < train.len() && !has_room(&found) {
            return Err(unfinished(train.len() - found.len(), "run and scored"));
        }
        // A second run finds the tasks that the base passes only by luck.
        if allocation.base_runs / 2 >= train.len() || !has_room(&found) {
            let (open, settled): (Vec<_>, Vec<_>) =
                found.iter().partition(|(_, room)| *room <= Headroom::Unknown);
            let open: Vec<_> = open.into_iter().map(|(task, _)| task).collect();
            match survey(self.study, &open, 2).await {
                Ok(again) => found = [settled, again].concat(),
                Err(stop) if !stop.is_out_of_money() => return Err(stop),
                Err(_) => {}
            }
        }
        allocation.price = runtime.price_of_scored_rollout();
        allocation.for_distiller = allocation.price;
        runtime.hold_back(Amount::default());
        let covered = runtime.covers(allocation.price);
        self.shrink(allocation, budget_shares::refit(covered, allocation.test_tasks, self.pair()));
        let surveyed = text::count(found.len(), "task");
        found.retain(|(_, room)| *room != Headroom::None);
        found.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(std::cmp::Ordering::Equal));
        console::talk(format!("The base leaves room on {} of {surveyed} tried.", found.len()));
        Ok(found.into_iter().map(|(task, _)| task.id.clone()).collect())
    }

    /// Refines the task with the most room, and gives how many tasks the cap covers at its price.
    async fn pilot(&self, allocation: &mut Allocation, improvable: &[&Task]) -> Result<usize> {
        if !self.study.runtime.caps().limits_spend() {
            return Ok(improvable.len());
        }
        let runtime =
            self.begin(REFINE, self.reserve_for_evaluation(allocation) + allocation.for_distiller);
        self.sweep(&improvable[..1]).await?;
        runtime.require_running()?;
        let summary: Option<Summary> =
            files::read_json(&self.study.layout.summary(&improvable[0].id))?;
        // Without a price, the runtime's own estimates pace the rest.
        let Some(summary) = summary.filter(|summary| summary.answer(Mode::Parallel).is_some())
        else {
            return Ok(improvable.len());
        };
        let usage = summary.cost(&[Mode::Parallel]);
        allocation.for_distiller = allocation.for_distiller.max(Amount::of(usage).times(DISTILLER));
        let more = (runtime.covers(Amount::of(usage).times(MARGIN)) - DISTILLER) as usize;
        let tasks = more.saturating_add(1).min(improvable.len());
        console::talk(format!(
            "The pilot task took {usage}. The cap covers {tasks} of {}, and the evaluation.",
            improvable.len()
        ));
        Ok(tasks)
    }

    /// Refines the tasks, and gives how many of them failed.
    async fn refine(&self, allocation: &Allocation, tasks: &[&Task]) -> Result<usize> {
        let runtime =
            self.begin(REFINE, self.reserve_for_evaluation(allocation) + allocation.for_distiller);
        let records = self.sweep(tasks).await?;
        if let Err(stop) = runtime.require_running() {
            if !stop.is_out_of_money() || records.iter().all(|record| record.done == 0) {
                return Err(stop);
            }
            console::talk("The rest of the cap is kept for the evaluation.");
        }
        Ok(records.iter().map(|record| record.failed).sum())
    }

    async fn sweep(&self, tasks: &[&Task]) -> Result<Vec<DomainRecord>> {
        let mut domains = Vec::<Domain>::new();
        for task in tasks.iter().copied().cloned() {
            match domains.iter_mut().find(|domain| domain.name == task.domain) {
                Some(domain) => domain.tasks.push(task),
                None => domains.push(Domain { name: task.domain.clone(), tasks: vec![task] }),
            }
        }
        sweep::sweep(&self.study.refining(self.recipe, &MODES), &domains, usize::MAX, self.listener)
            .await
    }

    async fn evaluate(&self, allocation: &Allocation, harness: &Harness) -> Result<Evaluation<'_>> {
        let (arms, layout) =
            ([harness, &self.study.setup.seed], self.study.layout.for_evaluations(None));
        let mut sample = Sample::of(&self.split.test, arms);
        sample.tasks.truncate(allocation.test_tasks);
        let tasks = text::count(sample.tasks.len(), "held-out task");
        console::talk(format!("Evaluating the distilled harness on {tasks}."));
        let _lock = Lock::acquire(&layout.lock("eval"), "harness2 improve")?;
        self.begin(EVALUATE, Amount::default());
        let study = self.study.within(&layout);
        study.rollouts().clear_containers().await?;
        Ok(evaluation::evaluate(&study, self.recipe, arms, sample, self.repeats).await)
    }
}

fn unfinished(tasks: usize, how: &str) -> Error {
    let tasks = text::count(tasks, "task");
    Error::failed(format!("there is nothing to learn from yet, and {tasks} could not be {how}"))
        .hint("the lines above say why; the same command tries them again")
}
