//! The two steps of `improve`: the climb, and the verdict on the sealed tasks, whose share is held back.

use serde::Serialize;
use serde_json::json;

use super::budget_shares::{self, MARGIN, Shares};
use super::harnesses::Harnesses;
use super::record::{Record, VerdictPlan};
use super::split::Split;
use super::workplace::Workplace;
use super::{distilled, no_harness};
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::stats::{LEAST_DIFFERING, betting, reach};
use crate::base::store::hash::Key;
use crate::base::store::layout::Mode;
use crate::base::{console, text};
use crate::gateway::budget::Amount;
use crate::method::recipe::Recipe;
use crate::rollout::LabelKind;
use crate::study::climb::{self, Climb, Ending, Ground, Limits, Round};
use crate::study::context::Study;
use crate::study::harness::{Destination, Harness};
use crate::study::sample::Sample;
use crate::study::verdict::{Cause, Search, Verdict};
use crate::study::{evaluation, general, history};
use crate::tasks::Task;
use crate::tasks::choice::TaskFilter;

const CLIMB: &str = "Step 1 of 2 (climbing)";
const EVALUATE: &str = "Step 2 of 2 (evaluating)";
const TOO_LITTLE: &str =
    "what the cap leaves beside the evaluation is too little to make a harness";

/// What the user has asked for, beside the caps.
#[derive(Clone, Copy, Serialize)]
pub struct Terms {
    pub repeats: usize,
    pub rounds: Option<usize>,
    pub max_rollouts: Option<usize>,
}

impl Terms {
    /// How `--max-rollouts` is shared out, if it is given.
    pub fn shares(&self, sealed: usize, k: usize) -> Result<Option<Shares>> {
        let share = |most: usize| {
            budget_shares::of_count(
                most as f64,
                sealed,
                (2 * self.repeats) as f64,
                (2 * k + 2) as f64,
            )
        };
        self.max_rollouts.map(share).transpose().map_err(|needed| {
            Error::new(Kind::Usage, "--max-rollouts is too low for one round and a verdict")
                .hint(format!("give at least {needed}"))
        })
    }
}

pub struct Improve<'a> {
    pub study: &'a Study<'a>,
    pub recipe: &'a Recipe,
    pub split: &'a Split<'a>,
    pub terms: Terms,
    /// The rounds of the runs that this one goes on from.
    pub earlier: Vec<Round>,
    /// Is told of each round as it ends.
    pub listener: &'a dyn Fn(&Round),
}

impl Improve<'_> {
    /// Gives the stored verdict. The harness is written to `destination`, whatever that is.
    pub async fn run(
        &self,
        destination: Option<Destination>,
        settings: &Settings,
    ) -> Result<Verdict> {
        let Self { study, recipe, split, listener, .. } = *self;
        let (record, harnesses) =
            (self.record()?, Harnesses::new(study.layout, &study.setup.seed.tree));
        if let Some((harness, tasks)) = distilled::find(study, split, &record)? {
            let plan = VerdictPlan { tasks, may_end_early: false, has_ended_early: false };
            return history::keep(
                self.judge(harness, plan, destination, settings).await?,
                study.layout,
            );
        }
        let place = Workplace {
            study,
            recipe,
            split,
            harnesses,
            record: record.into(),
            pair: self.pair(),
            listener,
        };
        let (mut climb, bill) = (place.record.borrow().climb.clone(), || study.runtime.bill());
        climb.rounds.iter().for_each(listener);
        let mut verdict = match (self.learn(&place, &mut climb).await, climb.result()) {
            (Ok(()), Some(best)) => {
                let learned = split.learned_from(climb.draws.keys());
                let harness = general::export(
                    study.layout,
                    place.harnesses.get(best)?,
                    &study.setup.seed,
                    learned,
                )?;
                let plan = self.plan_verdict(&place, &climb)?;
                let verdict = self.judge(harness, plan, destination, settings).await?;
                let has_ended_early = verdict.measurement().is_some_and(|it| it.tasks_spared > 0);
                place.record.borrow_mut().verdict = Some(VerdictPlan { has_ended_early, ..plan });
                place.record.borrow().store(study.layout)?;
                verdict
            }
            (Ok(()), None) => {
                let is_scored = split.train.iter().all(|task| study.judge().can_score(task));
                let (cause, reason) = no_harness::why(&climb, is_scored);
                Verdict::without_harness(cause, reason, bill())
            }
            (Err(fault), _) if fault.kind == Kind::RepeatedFaults || !fault.ends_run() => {
                Verdict::without_harness(Cause::Faults, fault.with_hint(), bill())
            }
            (Err(stop), _) => return Err(stop),
        };
        verdict.unrefined = climb.faults.clone().into_iter().collect();
        verdict.search = Some(Search {
            learn: climb.learn.len(),
            gate: climb.gate.len(),
            sealed: split.test.len(),
            rollouts: climb.rollouts,
            ended: climb.ending,
        });
        verdict.rounds = climb.rounds;
        history::keep(verdict, study.layout)
    }

    /// The stored record if it is for the same tasks, seed and conditions, or else a new one.
    fn record(&self) -> Result<Record> {
        let (study, seed, mut conditions) =
            (self.study, self.study.setup.seed.tree.fingerprint(), Key::default());
        for task in &self.split.train {
            conditions = conditions
                .with(study.rollouts().conditions(task).fingerprint())
                .with(study.judge().fingerprint(task)?);
        }
        let (basis, conditions) =
            (Key::of([&self.split.fingerprint, &seed]).finish(), conditions.finish());
        let stored = Record::load(study.layout)?.unwrap_or_default();
        if stored.basis == basis && stored.conditions == conditions {
            return Ok(stored);
        }
        let ids = |tasks: Vec<&Task>| tasks.iter().map(|task| task.id.clone()).collect();
        let (learn, gate) = self.split.learn_and_gate();
        let climb = Climb {
            learn: ids(learn),
            gate: ids(gate),
            best: seed.clone(),
            seed,
            earlier: self.earlier.clone(),
            ..Climb::default()
        };
        Ok(Record {
            basis,
            conditions,
            tasks: self.split.kinship.fingerprint(),
            climb,
            learned: stored.learned,
            ..Record::default()
        })
    }

    /// What one sealed task takes, in rollouts. A blind comparison counts as two.
    fn pair(&self) -> f64 {
        let is_blind = self.split.test.iter().any(|task| !self.study.judge().can_score(task));
        (self.terms.repeats * if is_blind { 4 } else { 2 }) as f64
    }

    fn terms_now(&self) -> String {
        let caps = self.study.runtime.caps();
        json!([caps.usd, caps.tokens, self.terms]).to_string()
    }

    async fn learn(&self, place: &Workplace<'_>, climb: &mut Climb) -> Result<()> {
        let runtime = &self.study.runtime;
        runtime.begin_step(CLIMB);
        // Learning on after a look at the sealed tasks would spoil them. Tasks that a fault held up are
        // still tried again, and a harness that changes by them is a new look.
        let (had_faults, is_over) = (climb.clear_faults(), place.record.borrow().verdict.is_some());
        let has_new_terms = place.record.borrow().terms != self.terms_now();
        let may_go_on = !is_over && (has_new_terms || climb.ending == Some(Ending::Cap));
        if !had_faults && !may_go_on && climb.ending.is_some() {
            return Ok(());
        }
        let (before, price) = (climb.best.clone(), self.price(place, climb).await?);
        if has_new_terms && !is_over {
            let Shares { sealed_tasks, learning_rollouts } = self.shares(price)?;
            let is_limited = runtime.caps().limits_spend()
                || runtime.caps().seconds.is_some()
                || self.terms.rounds.or(self.terms.max_rollouts).is_some();
            let record = &mut *place.record.borrow_mut();
            let by_count = self
                .terms
                .shares(self.split.test.len(), self.k())?
                .map_or(usize::MAX, |it| it.learning_rollouts);
            record.learning_rollouts = is_limited
                .then_some(learning_rollouts.saturating_add(climb.rollouts).min(by_count));
            (record.sealed_tasks, record.rounds, record.terms) =
                (sealed_tasks, self.terms.rounds, self.terms_now());
        }
        let Record { learning_rollouts: rollouts, rounds, .. } = *place.record.borrow();
        let limits = Limits { rounds, rollouts, window: self.recipe.window(), k: self.k() };
        climb.ending = None;
        place.store(climb)?;
        let climbing = async {
            climb::climb(place, climb, &limits).await?;
            climb::conclude(place, climb, &limits).await
        };
        match climbing.await {
            Err(stop) if stop.is_out_of_money() && climb.best == climb.seed => {
                return Err(Error { message: TOO_LITTLE.to_owned(), ..stop });
            }
            Err(stop) if stop.is_out_of_money() => {
                climb.rollouts += climb.pending.drain(..).map(|aim| aim.rollouts).sum::<usize>();
                climb.ending = Some(Ending::Cap);
            }
            climbed => climbed?,
        }
        if climb.best != before {
            place.record.borrow_mut().verdict = None;
        }
        place.store(climb)
    }

    fn k(&self) -> usize {
        self.study.layout.identity.k
    }

    /// Under a cap, the first rollout goes alone and gives a price.
    async fn price(&self, place: &Workplace<'_>, climb: &Climb) -> Result<Amount> {
        for task in climb.learn.iter().filter(|_| self.study.runtime.caps().limits_spend()) {
            match place.run(task, &climb.seed, LabelKind::Base.numbered(1), None).await {
                Err(stop) if stop.ends_run() => return Err(stop),
                Err(_) => {}
                Ok(_) => break,
            }
        }
        Ok(place.price(climb))
    }

    fn shares(&self, price: Amount) -> Result<Shares> {
        let (runtime, sealed) = (&self.study.runtime, self.split.test.len());
        let covered = runtime.covers(price);
        let by_cap = budget_shares::of_cap(covered, sealed, self.pair()).map_err(|needed| {
            let cap = runtime.caps().raised_by(price.times(needed - covered));
            Error::new(
                Kind::OutOfMoney,
                "at the price of the first rollout, this cap cannot cover one round and a verdict",
            )
            .hint(format!("run the same command with at least {cap}"))
        })?;
        let by_count = self.terms.shares(sealed, self.k())?.map_or(sealed, |it| it.sealed_tasks);
        Ok(Shares { sealed_tasks: by_cap.sealed_tasks.min(by_count), ..by_cap })
    }

    /// Fixes how many sealed tasks are used, before any is looked at. Higher limits later buy more of them.
    fn plan_verdict(&self, place: &Workplace, climb: &Climb) -> Result<VerdictPlan> {
        let (runtime, layout, price) = (&self.study.runtime, self.study.layout, place.price(climb));
        let record = &mut *place.record.borrow_mut();
        if let Some(plan) =
            record.verdict.filter(|plan| plan.has_ended_early || record.terms == self.terms_now())
        {
            return Ok(plan);
        }
        runtime.hold_back(Amount::default());
        let paid = record.verdict.map_or(0, |plan| plan.tasks);
        let by_cap =
            ((runtime.covers(price) / (MARGIN * self.pair())) as usize).saturating_add(paid);
        let by_count = self
            .terms
            .max_rollouts
            .map(|most| most.saturating_sub(climb.rollouts) / (2 * self.terms.repeats));
        let tasks = by_cap
            .min(by_count.unwrap_or(usize::MAX))
            .max(LEAST_DIFFERING)
            .min(self.split.test.len());
        if tasks < self.split.test.len() {
            console::talk(format!(
                "The limits cover {tasks} of the sealed tasks. {}",
                reach(tasks)
            ));
        }
        let seen = self.split.kinship.families_in(&history::seen(layout, None));
        let is_first_look = self
            .split
            .test
            .iter()
            .all(|task| !seen.contains(&self.split.kinship.member(task).family));
        let plan = VerdictPlan {
            tasks,
            may_end_early: tasks > betting::TOO_FEW && is_first_look,
            has_ended_early: false,
        };
        (record.verdict, record.terms) = (Some(plan), self.terms_now());
        record.store(layout).map(|()| plan)
    }

    async fn judge(
        &self,
        mut harness: Harness,
        plan: VerdictPlan,
        destination: Option<Destination>,
        settings: &Settings,
    ) -> Result<Verdict> {
        let Study { setup, layout, runtime, .. } = self.study;
        let shared = layout.for_evaluations(Some(&layout.identity.namespace(Mode::Parallel)));
        let (study, arms) = (self.study.within(&shared), [&harness, &setup.seed]);
        let mut sample =
            Sample::of(&self.split.test, &self.split.kinship, arms, &TaskFilter::default());
        sample.tasks.truncate(plan.tasks);
        console::talk(format!(
            "Evaluating the new harness on {}.",
            text::count(sample.tasks.len(), "held-out task")
        ));
        runtime.begin_step(EVALUATE);
        runtime.hold_back(Amount::default());
        study.rollouts().clear_containers().await?;
        let evaluation = match plan.may_end_early {
            true => {
                evaluation::until_clear(&study, self.recipe, arms, sample, self.terms.repeats).await
            }
            false => {
                evaluation::evaluate(&study, self.recipe, arms, sample, self.terms.repeats).await
            }
        };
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
        Ok(verdict)
    }
}
