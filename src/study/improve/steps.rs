//! The steps of `improve`: survey, refine, distill and evaluate. Each holds back what the later ones need.

use serde_json::json;

use super::allocation::Allocation;
use super::budget_shares::{self, MARGIN};
use super::no_harness::NoHarness;
use super::split::Split;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::stats::{LEAST_DIFFERING, reach};

use crate::base::store::layout::Mode;

use crate::base::store::files;
use crate::base::{console, text};
use crate::gateway::budget::{Amount, Caps};
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::method::sweep::{self, DomainRecord, Listener};
use crate::runtime::Runtime;
use crate::study::context::Study;
use crate::study::evaluation::{self, Evaluation};
use crate::study::general;
use crate::study::harness::{Destination, Harness};
use crate::study::history;
use crate::study::sample::Sample;
use crate::study::survey::{Faults, Headroom, survey};
use crate::study::verdict::{Cause, Verdict};
use crate::tasks::Task;
use crate::tasks::choice::{self, TaskFilter};
use crate::tasks::order::Domain;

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

impl Improve<'_> {
    /// Gives the stored verdict. The harness is written to `destination`, whatever that is.
    pub async fn run(
        &self,
        destination: Option<Destination>,
        settings: &Settings,
    ) -> Result<Verdict> {
        let Study { setup, layout, runtime, .. } = self.study;
        let mut faults = Faults::new();
        let mut verdict = match self.learn(&mut faults).await {
            Ok(Ok((mut harness, test_tasks))) => {
                let evaluation = self.evaluate(test_tasks, &harness).await?;
                if let Some(destination) = destination {
                    destination.write(&harness, layout)?;
                    harness.dir = Some(destination.dir);
                }
                let mut verdict = Verdict::of(
                    evaluation,
                    [&harness, &setup.seed],
                    (self.study, &self.split.kinship),
                    settings,
                )?;
                verdict.diff = setup.seed.tree.diff("seed", &harness.tree, "distilled");
                verdict
            }
            Ok(Err(NoHarness(cause, reason))) => {
                Verdict::without_harness(cause, reason, runtime.bill())
            }
            Err(fault) if fault.kind == Kind::RepeatedFaults || !fault.ends_run() => {
                Verdict::without_harness(Cause::Faults, fault.with_hint(), runtime.bill())
            }
            Err(stop) => return Err(stop),
        };
        verdict.unrefined = faults.into_iter().collect();
        history::keep(verdict, layout)
    }

    /// Makes a harness, and gives it with the number of held-out tasks that the cap leaves for it.
    async fn learn(&self, faults: &mut Faults) -> Result<Result<(Harness, usize), NoHarness>> {
        let mut allocation = self.allocate().await?;
        let made = self.make_harness(&mut allocation, faults).await.map_err(|stop| {
            match stop.is_out_of_money() {
                true => Error { message: TOO_LITTLE.to_owned(), ..stop },
                false => stop,
            }
        });
        Ok(made?.map(|harness| (harness, allocation.test_tasks)))
    }

    async fn allocate(&self) -> Result<Allocation> {
        let Caps { usd, tokens, .. } = self.study.runtime.caps();
        let terms = json!([usd, tokens, self.repeats]).to_string();
        let blank = Allocation::blank(self.study, self.split)?;
        match blank.stored(self.study, self.split)? {
            Some(allocation) if allocation.terms == terms => Ok(allocation),
            // Learning on after a look at the held-out tasks would spoil them. More money buys more of the evaluation.
            Some(allocation) if allocation.is_learning_over => {
                Ok(Allocation { test_tasks: self.split.test.len(), terms, ..allocation })
            }
            _ => self.price(Allocation { terms, ..blank }).await,
        }
    }

    async fn make_harness(
        &self,
        allocation: &mut Allocation,
        faults: &mut Faults,
    ) -> Result<Result<Harness, NoHarness>> {
        let Study { setup, layout, .. } = self.study;
        allocation.store(layout)?;
        let improvable = self.improvable(allocation, faults).await?;
        if improvable.is_empty() {
            let is_scored =
                setup.judge.is_some() || self.split.train.iter().all(|task| task.has_check());
            return Ok(Err(match faults.is_empty() {
                true => NoHarness::no_room(is_scored),
                false => NoHarness::faults(faults, "run and scored"),
            }));
        }
        let chosen = &improvable
            [..self.count_affordable(allocation, &improvable).await?.min(improvable.len())];
        if !allocation.is_learning_over {
            self.refine(allocation, chosen, faults).await?;
        }

        self.begin(DISTILL, self.reserve_for_evaluation(allocation).times(1.0 / MARGIN));
        let (context, summaries) =
            (self.study.refining(self.recipe, &MODES), Summary::all(layout)?);
        let mut current = summaries.clone();
        current.retain(|summary| {
            let task = choice::find(setup.bench.tasks(), &summary.task_id);
            task.is_none_or(|task| context.changed_since(summary, task).is_none())
        });
        match general::distill(&context, &current).await? {
            None if !faults.is_empty() => Ok(Err(NoHarness::faults(faults, "refined"))),
            None => {
                current.retain(|summary| {
                    summary.answer(Mode::Parallel).is_some()
                        && improvable.iter().any(|task| task.id == summary.task_id)
                });
                Ok(Err(NoHarness::no_edit(&current, improvable.len() - current.len())))
            }
            Some(distilled) if distilled.tree == setup.seed.tree => {
                Ok(Err(NoHarness::not_distilled(&distilled)))
            }
            Some(distilled) => {
                // A task that finished later would change the harness that is being evaluated. One that a fault
                // held up is still tried again, and a harness that changes by it is a new look at the held-out tasks.
                allocation.is_learning_over = faults.is_empty();
                allocation.store(layout)?;
                general::keep(&context, distilled.tree, &summaries, &setup.seed.ancestry).map(Ok)
            }
        }
    }

    /// The tasks that leave room for a gain, the one with the most first.
    async fn improvable(
        &self,
        allocation: &mut Allocation,
        faults: &mut Faults,
    ) -> Result<Vec<&Task>> {
        let is_first = allocation.improvable.is_none();
        if is_first || allocation.is_survey_partial {
            match self.survey(allocation, faults).await {
                Ok(found) => {
                    if is_first {
                        self.reprice(allocation);
                    }
                    // Finding no room is free to do again.
                    allocation.improvable = Some(found).filter(|found| !found.is_empty());
                    allocation.is_survey_partial = !faults.is_empty();
                    allocation.store(self.study.layout)?;
                }
                Err(stop) if is_first || !stop.is_out_of_money() => return Err(stop),
                Err(_) => {}
            }
        }
        let by_id = |id: &String| self.split.train.iter().copied().find(|task| task.id == *id);
        Ok(allocation.improvable.iter().flatten().filter_map(by_id).collect())
    }

    /// How many of the improvable tasks the cap covers.
    async fn count_affordable(
        &self,
        allocation: &mut Allocation,
        improvable: &[&Task],
    ) -> Result<usize> {
        if !self.study.runtime.caps().limits_spend() {
            return Ok(improvable.len());
        }
        if let Some(tasks) = allocation.train_tasks {
            return Ok(tasks);
        }
        let mut tasks = self.pilot(allocation, improvable).await;
        if tasks.as_ref().is_err_and(Error::is_out_of_money)
            && allocation.test_tasks > LEAST_DIFFERING
        {
            self.shrink(allocation, LEAST_DIFFERING);
            tasks = self.pilot(allocation, improvable).await;
        }
        allocation.train_tasks = Some(tasks.clone()?);
        allocation.store(self.study.layout).and(tasks)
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
            && self.split.test.iter().any(|task| !task.has_check());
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
    async fn price(&self, blank: Allocation) -> Result<Allocation> {
        let runtime = self.begin(SURVEY, Amount::default());
        for task in self.split.train.chunks(1) {
            if !survey(self.study, task, 1, &mut Faults::new()).await?.is_empty() {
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
        let mut allocation = Allocation { test_tasks, price, base_runs, ..blank };
        self.shrink(&mut allocation, shares.test_tasks);
        Ok(allocation)
    }

    /// Gives the ids of the improvable tasks.
    async fn survey(&self, allocation: &Allocation, faults: &mut Faults) -> Result<Vec<String>> {
        self.begin(SURVEY, self.reserve_for_evaluation(allocation));
        let train = &self.split.train;
        let has_room =
            |found: &[(&Task, Headroom)]| found.iter().any(|(_, room)| *room != Headroom::None);
        let mut found = Vec::new();
        for tasks in train.chunks(allocation.base_runs) {
            found.extend(survey(self.study, tasks, 1, faults).await?);
            if has_room(&found) {
                break;
            }
        }
        if !faults.is_empty() && !has_room(&found) {
            return Ok(Vec::new());
        }
        // A second run finds the tasks that the base passes only by luck.
        if allocation.base_runs / 2 >= train.len() || !has_room(&found) {
            let (open, settled): (Vec<_>, Vec<_>) =
                found.iter().partition(|(_, room)| *room <= Headroom::Unknown);
            let open: Vec<_> = open.into_iter().map(|(task, _)| task).collect();
            match survey(self.study, &open, 2, faults).await {
                Ok(again) => found = [settled, again].concat(),
                Err(stop) if !stop.is_out_of_money() => return Err(stop),
                Err(_) => {}
            }
        }
        let surveyed = text::count(found.len(), "task");
        found.retain(|(_, room)| *room != Headroom::None);
        found.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(std::cmp::Ordering::Equal));
        console::talk(format!("The base leaves room on {} of {surveyed} tried.", found.len()));
        Ok(found.into_iter().map(|(task, _)| task.id.clone()).collect())
    }

    /// Takes the survey's mean price, which is surer than the first rollout's.
    fn reprice(&self, allocation: &mut Allocation) {
        let runtime = &self.study.runtime;
        allocation.price = runtime.price_of_scored_rollout();
        allocation.for_distiller = allocation.price;
        runtime.hold_back(Amount::default());
        let covered = runtime.covers(allocation.price);
        self.shrink(allocation, budget_shares::refit(covered, allocation.test_tasks, self.pair()));
    }

    /// Refines the task with the most room, and gives how many tasks the cap covers at its price.
    async fn pilot(&self, allocation: &mut Allocation, improvable: &[&Task]) -> Result<usize> {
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

    async fn refine(
        &self,
        allocation: &Allocation,
        tasks: &[&Task],
        faults: &mut Faults,
    ) -> Result<()> {
        let runtime =
            self.begin(REFINE, self.reserve_for_evaluation(allocation) + allocation.for_distiller);
        let records = self.sweep(tasks).await?;
        let tried = records.iter().flat_map(|record| &record.tasks);
        faults.extend(tried.filter_map(|task| Some((task.task.clone(), task.error.clone()?))));
        if let Err(stop) = runtime.require_running() {
            if !stop.is_out_of_money() || records.iter().all(|record| record.done == 0) {
                return Err(stop);
            }
            console::talk("The rest of the cap is kept for the evaluation.");
        }
        Ok(())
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

    async fn evaluate(&self, test_tasks: usize, harness: &Harness) -> Result<Evaluation<'_>> {
        let own = self.study.layout;
        let (arms, layout) = (
            [harness, &self.study.setup.seed],
            own.for_evaluations(Some(&own.identity.namespace(Mode::Parallel))),
        );
        let mut sample =
            Sample::of(&self.split.test, &self.split.kinship, arms, &TaskFilter::default());
        sample.tasks.truncate(test_tasks);
        let tasks = text::count(sample.tasks.len(), "held-out task");
        console::talk(format!("Evaluating the distilled harness on {tasks}."));

        self.begin(EVALUATE, Amount::default());
        let study = self.study.within(&layout);
        study.rollouts().clear_containers().await?;
        Ok(evaluation::evaluate(&study, self.recipe, arms, sample, self.repeats).await)
    }
}
