//! The two steps of `improve`: the search, and the verdict on the sealed tasks, whose share is held back.

use super::budget_shares::{self, Shares};
use super::harnesses::Harnesses;
use super::record::{Record, VerdictPlan};
use super::sealed::Sealed;
use super::split::Split;
use super::terms::Terms;
use super::workplace::Workplace;
use super::{distilled, no_harness};
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::hash::Key;
use crate::gateway::budget::Amount;
use crate::method::recipe::Recipe;
use crate::rollout::LabelKind;
use crate::study::claim::Goal;
use crate::study::climb::{self, Climb, Ending, Ground, Limits, Round};
use crate::study::context::Study;
use crate::study::harness::Destination;
use crate::study::verdict::{Cause, MadeFor, Search, Verdict};
use crate::study::{general, history};
use crate::tasks::Task;

const CLIMB: &str = "Step 1 of 2 (climbing)";
const TOO_LITTLE: &str =
    "what the cap leaves beside the evaluation is too little to make a harness";

pub struct Improve<'a> {
    pub study: &'a Study<'a>,
    pub recipe: &'a Recipe,
    pub split: &'a Split<'a>,
    pub terms: Terms,
    pub made_for: MadeFor,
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
        let Self { study, recipe, split, terms, listener, .. } = *self;
        let sealed = Sealed { study, recipe, split, terms };
        let (record, harnesses) =
            (self.record()?, Harnesses::new(study.layout, &study.setup.seed.tree));
        if let Some((harness, tasks)) = distilled::find(study, split, &record)? {
            let plan = VerdictPlan { tasks, may_end_early: false, has_ended_early: false };
            return self.keep(sealed.judge(harness, plan, destination, settings).await?);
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
        let searched = self.search(&place, &mut climb).await;
        // On a cheaper model, the seed itself is worth a verdict.
        let seed = study.setup.rival.as_ref().map(|_| climb.seed.as_str());
        let mut verdict = match (searched, climb.result().or(seed)) {
            (Ok(()), Some(best)) => {
                let learned = split.learned_from(climb.draws.keys());
                let harness = general::export(
                    study.layout,
                    place.harnesses.get(best)?,
                    &study.setup.seed,
                    learned,
                )?;
                let plan = sealed.plan(&place, &climb)?;
                let verdict = sealed.judge(harness, plan, destination, settings).await?;
                let has_ended_early = verdict.measurement().is_some_and(|it| it.tasks_spared > 0);
                place.record.borrow_mut().verdict = Some(VerdictPlan { has_ended_early, ..plan });
                place.record.borrow().store(study.layout)?;
                verdict
            }
            (Ok(()), None) => {
                let is_scored = split.train.iter().all(|task| study.judge().can_score(task));
                let (cause, reason) = no_harness::why(&climb, is_scored, terms.claim.goal);
                Verdict::without_harness(cause, reason, bill())
            }
            (Err(fault), _) if fault.kind == Kind::RepeatedFaults || !fault.ends_run() => {
                Verdict::without_harness(Cause::Faults, fault.with_hint(), bill())
            }
            (Err(stop), _) => return Err(stop),
        };
        verdict.claim = terms.claim;
        verdict.unrefined = climb.faults.clone().into_iter().collect();
        verdict.search = Some(Search {
            learn: climb.learn.len(),
            gate: climb.gate.len(),
            sealed: split.test.len(),
            rollouts: climb.rollouts,
            ended: climb.ending,
        });
        verdict.rounds = climb.rounds;
        self.keep(verdict)
    }

    fn keep(&self, mut verdict: Verdict) -> Result<Verdict> {
        verdict.made_for = Some(self.made_for.clone());
        history::keep(verdict, self.study.layout)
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
        if self.terms.claim.goal == Goal::Cost {
            conditions = conditions.with(study.setup.solvers()[1].route.name());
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
        self.terms.repeats as f64
            * (1.0 + self.terms.rivals_price + if is_blind { 2.0 } else { 0.0 })
    }

    fn terms_now(&self) -> String {
        self.terms.with_caps(self.study.runtime.caps())
    }

    /// With cost as the goal, savings are sought in what the climb has come to.
    async fn search(&self, place: &Workplace<'_>, climb: &mut Climb) -> Result<()> {
        self.learn(place, climb).await?;
        if self.terms.claim.goal != Goal::Cost {
            return Ok(());
        }
        let Record { saved, verdict, learning_rollouts, rounds, .. } =
            place.record.borrow().clone();
        if let Some(saved) = saved.as_ref().filter(|it| verdict.is_some() && it.faults.is_empty()) {
            saved.rounds.iter().skip(climb.rounds.len()).for_each(self.listener);
            *climb = saved.clone();
            return Ok(());
        }
        let train = Vec::from_iter(self.split.train.iter().map(|task| task.id.clone()));
        place.record.borrow_mut().learned.add(self.split.learned_from(train.iter()));
        place.store(climb)?;
        let most =
            learning_rollouts.unwrap_or(climb.rollouts + Limits::most_for_saving(train.len()));
        let limits = Limits { rounds, rollouts: Some(most), window: 1, k: self.k() };
        *climb = climb::save(place, climb.clone(), &limits).await?;
        let record = &mut *place.record.borrow_mut();
        record.verdict.take_if(|_| saved.is_none_or(|saved| saved.best != climb.best));
        record.saved = Some(climb.clone());
        record.store(self.study.layout)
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
            record.learning_rollouts = is_limited.then_some(
                learning_rollouts
                    .saturating_add(climb.rollouts.max(record.saving_rollouts))
                    .min(by_count),
            );
            (record.sealed_tasks, record.rounds, record.terms) =
                (sealed_tasks, self.terms.rounds, self.terms_now());
        }
        let Record { learning_rollouts: rollouts, rounds, .. } = *place.record.borrow();
        // On its own model a harness has no score to catch up. On a cheaper one, that takes two thirds of the limits.
        let share = |all: usize| match (self.terms.claim.goal, &self.study.setup.rival) {
            (Goal::Cost, Some(_)) => all - all / 3,
            _ => all,
        };
        if self.terms.claim.goal == Goal::Cost && self.study.setup.rival.is_none() {
            return Ok(());
        }
        let (rounds, rollouts) = (rounds.map(share), rollouts.map(share));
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
}
