//! The climb's real ground: rollouts of the user's agent, their scores, and the improver.

use std::cell::RefCell;

use super::budget_shares::MARGIN;
use super::edits;
use super::harnesses::Harnesses;
use super::record::Record;
use super::split::Split;
use crate::base::error::{Error, Result};
use crate::base::stats::{LEAST_DIFFERING, mean};
use crate::base::store::hash::{Key, fingerprint_files};
use crate::base::store::layout::Mode;
use crate::base::text::pattern;
use crate::formats::harness::Tree;
use crate::formats::harness::parts::safety;
use crate::gateway::budget::Amount;
use crate::gateway::model::Spend;
use crate::method::recipe::Recipe;
use crate::method::round::{self, Brief, Shown};
use crate::method::{self, Observed, RunContext, Stage};
use crate::rollout::{Draw, Label, LabelKind, Rollout};
use crate::runtime::{JobKind, Urgency};
use crate::study::climb::{
    Aim, Cause, Climb, Decision, Edit, Ground, Group, LAST_CHECK, NEUTRAL, Probe, Round, Sample,
};
use crate::study::context::Study;
use crate::tasks::Task;

/// What a round is taken to cost, in rollouts, until one has ended.
const GUESSED_ROUND: f64 = 40.0;
/// The rollouts of a round that must wait for each other.
const ROUND_STEPS: f64 = 7.0;
const MAX_SHOWN_TO_SHORTENER: usize = 4;

pattern!(PARTICULARS, r#"\d+|'[^']*'|"[^"]*""#);

pub struct Workplace<'a> {
    pub study: &'a Study<'a>,
    pub recipe: &'a Recipe,
    pub split: &'a Split<'a>,
    pub harnesses: Harnesses<'a>,
    pub record: RefCell<Record>,
    /// What one sealed task takes, in rollouts.
    pub pair: f64,
    pub listener: &'a dyn Fn(&Round),
}

impl<'a> Workplace<'a> {
    /// A sealed task is not found.
    fn task(&self, id: &str) -> Result<&'a Task> {
        let found = self.split.train.iter().find(|task| task.id == id);
        found.copied().ok_or_else(|| Error::fatal(format!("`{id}` is no task to learn from")))
    }

    fn draw(&self, task: &str, label: Label) -> Draw {
        let draw = match label.kind {
            LabelKind::Base => Draw::base(self.study.layout, task, label.number),
            _ => Draw::new(self.study.layout.scope(task), label),
        };
        // Surveys and gates run one after another, so probes and screens fill the slots that they leave.
        let urgency = match label.kind {
            LabelKind::Base | LabelKind::Harness | LabelKind::Against => Urgency::FIRST,
            _ => Urgency::LAST_STEP,
        };
        Draw { expected: false, urgency, ..draw }
    }

    fn rollout(&self, sample: &Sample) -> Result<Rollout> {
        let dir = self.study.layout.root.join(&sample.dir);
        Rollout::load(&dir)?
            .ok_or_else(|| Error::failed(format!("the rollout in `{}` is gone", dir.display())))
    }

    /// A rollout as the improver sees it, under the name `label`.
    async fn shown(&self, task: &str, sample: &Sample, label: Label) -> Result<Shown<'a>> {
        let (task, mut rollout) = (self.task(task)?, self.rollout(sample)?);
        let mut check = None;
        if self.recipe.shows_check(task) {
            let score = self
                .study
                .judge()
                .score(task, &self.draw(&task.id, rollout.label()), &rollout)
                .await?;
            check = Some(method::check_page(&score));
        }
        rollout.result.label = label;
        Ok((self.study.rollouts().freeze(task)?, Observed { rollout, check }))
    }

    async fn all_shown(
        &self,
        runs: impl IntoIterator<Item = (&str, &Sample)>,
    ) -> Result<Vec<Shown<'a>>> {
        let mut shown = Vec::new();
        for (task, sample) in runs {
            shown.push(self.shown(task, sample, LabelKind::Base.numbered(1)).await?);
        }
        Ok(shown)
    }

    /// The method's context for editing `start`.
    fn editing<'s>(&'s self, start: &'s Tree) -> RunContext<'s> {
        RunContext {
            seed: start,
            sealed: &self.split.test,
            ..self.study.refining(self.recipe, &[Mode::Parallel])
        }
    }

    /// The price of one scored rollout. A harness that has grown makes it dearer.
    pub fn price(&self, climb: &Climb) -> Amount {
        let latest: Spend = climb.standings.values().map(|standing| standing.latest.usage).sum();
        let lately = Amount::of(latest).times(1.0 / climb.standings.len().max(1) as f64);
        self.study.runtime.price_of_scored_rollout().max(lately)
    }

    /// Keeps back what the least verdict takes. The rest of its share is kept by beginning no round.
    pub fn hold_back(&self, climb: &Climb) {
        let tasks = self.split.test.len().min(LEAST_DIFFERING) as f64;
        self.study.runtime.set_reserve(self.price(climb).times(MARGIN * self.pair * tasks));
    }

    fn has_money_for_round(&self, climb: &Climb) -> bool {
        let (runtime, price) = (&self.study.runtime, self.price(climb));
        let spent: Spend = climb.rounds.iter().map(|round| round.cost).sum();
        let round = match climb.rounds.len() {
            0 => price.times(GUESSED_ROUND),
            rounds => Amount::of(spent).times(1.0 / rounds as f64),
        };
        let beyond_least = self.record.borrow().sealed_tasks.saturating_sub(LEAST_DIFFERING) as f64;
        let needed = round.times((climb.pending.len() + 1) as f64)
            + price.times(self.pair * beyond_least + LAST_CHECK as f64);
        runtime.covers(needed.times(MARGIN)) >= 1.0
    }

    /// Whether one more round leaves time for the verdict. `steps` is how many of its rollouts must wait for each other.
    pub fn has_time_for_round(&self, climb: &Climb, steps: f64) -> bool {
        let runtime = &self.study.runtime;
        let Some((left, all)) = runtime.time_left().zip(runtime.caps().seconds) else {
            return true;
        };
        let rollout = mean(climb.standings.values().map(|standing| standing.latest.seconds))
            .or(runtime.seconds_of(JobKind::Rollout))
            .unwrap_or_default();
        let edit = runtime.seconds_of(JobKind::Improver).unwrap_or(rollout);
        let verdict =
            rollout * self.pair * self.record.borrow().sealed_tasks as f64 / runtime.width() as f64;
        let last_check = rollout * LAST_CHECK as f64 / runtime.width().min(LAST_CHECK / 4) as f64;
        let round = 2.0 * edit + rollout * steps;
        left.as_secs_f64() >= MARGIN * (round + last_check + verdict.min(all / 2.0))
    }
}

impl Ground for Workplace<'_> {
    async fn run(
        &self,
        task: &str,
        harness: &str,
        draw: Label,
        rival: Option<&Sample>,
    ) -> Result<Sample> {
        let (rollouts, judge, draw) =
            (self.study.rollouts(), self.study.judge(), self.draw(task, draw));
        let task = rollouts.freeze(self.task(task)?)?;
        let rollout = rollouts.run(&task, &self.harnesses.get(harness)?, &draw).await?;
        let (score, said) = match rival {
            _ if judge.can_score(&task) => {
                let score = judge.score(&task, &draw, &rollout).await?;
                (score.fraction(), score.raw.reason)
            }
            Some(rival) => {
                let improver = self.study.improver(self.recipe);
                let order = improver
                    .compare(&task, draw.label.number, [&rollout, &self.rollout(rival)?])
                    .await?;
                (NEUTRAL * f64::from(order as i8 + 1), String::new())
            }
            None => (NEUTRAL, String::new()),
        };
        let last_words = PARTICULARS.replace_all(said.lines().next_back().unwrap_or_default(), "");
        Ok(Sample {
            harness: harness.to_owned(),
            score,
            is_blind: !judge.can_score(&task),
            // An agent that twice hands in nothing has not given the same answer twice.
            output: if rollout.delivered() {
                fingerprint_files(&rollout.output(), &rollout.names())?
            } else {
                rollout.run_id.clone()
            },
            symptom: Key::of([&task.domain, &*last_words]).finish(),
            dir: self.study.layout.relative(&rollout.dir),
            usage: rollout.usage,
            seconds: rollout.wall_clock_seconds,
        })
    }

    async fn diagnose(
        &self,
        harness: &str,
        failures: &[(&str, &Sample)],
        known: &[&Cause],
    ) -> Result<(Vec<Group>, Spend)> {
        let (tree, shown) =
            (self.harnesses.get(harness)?, self.all_shown(failures.iter().copied()).await?);
        let known = known.iter().map(|cause| cause.name.clone()).collect();
        let (causes, usage) = round::diagnose(&self.editing(&tree), &shown, known).await?;
        let groups = causes.into_iter().map(|cause| Group {
            name: cause.name,
            promise: cause.promise.unwrap_or(3).clamp(1, 5) as u8,
            tasks: cause
                .failures
                .iter()
                .filter_map(|number| Some(failures.get(number.checked_sub(1)?)?.0.to_owned()))
                .collect(),
        });
        Ok((groups.collect(), usage))
    }

    async fn edit(&self, aim: &Aim, label: Label, probes: &[Probe]) -> Result<Edit> {
        let start = self.harnesses.get(&aim.start)?;
        let named =
            aim.cause.as_ref().map(|(_, cause)| cause).filter(|cause| cause.symptom.is_none());
        // Tasks that only share a symptom could lead the editor to another cause.
        let count = match (&aim.cause, named) {
            (Some(_), None) => 1,
            _ => MAX_SHOWN_TO_SHORTENER,
        };
        let runs = self
            .all_shown(aim.targets.iter().take(count).map(|it| (&*it.task, &it.standing.latest)))
            .await?;
        let mut pool = Vec::new();
        for Probe { edit, sample } in probes {
            let stage = Stage::accepted(
                &start,
                self.harnesses.get(&sample.harness)?,
                edit.notes.clone(),
                Vec::new(),
            );
            pool.push((
                edit.label,
                stage,
                self.shown(&aim.targets[0].task, sample, edit.label).await?.1,
            ));
        }
        let record = &edits::page(&aim.history, self.recipe.use_checks);
        let brief = Brief {
            label,
            cause: named.map(|cause| &*cause.name),
            runs: &runs,
            probes: pool,
            record,
        };
        let mut stage = round::edit(&self.editing(&start), brief).await?;
        let is_cut = aim.cause.is_none();
        if is_cut && let Some(lost) = safety::lost(&start, &stage.tree) {
            stage.notes = format!("it changed or removed {lost}");
            stage.error = Some(stage.notes.clone());
        }
        let harness = match &stage {
            Stage { leaked: true, .. } => Err(Decision::Leaked),
            Stage { error: Some(_), .. } => Err(Decision::Invalid),
            Stage { kept_base: true, .. } => Err(Decision::NoEdit),
            Stage { tree, .. } => Ok(self.harnesses.keep(tree)?),
        };
        let (diff, size) =
            (start.diff("best", &stage.tree, "candidate"), method::size(&stage.tree));
        Ok(Edit { label, harness, diff, size, usage: stage.usage(), notes: stage.notes })
    }

    fn rebase(&self, start: &str, edited: &str, onto: &str) -> Result<Option<String>> {
        self.harnesses.rebase(start, edited, onto)
    }

    fn size(&self, harness: &str) -> Result<usize> {
        Ok(method::size(&self.harnesses.get(harness)?))
    }

    fn affords_round(&self, climb: &Climb) -> bool {
        // Rounds are gated one after another.
        let steps = ROUND_STEPS * (1.0 + climb.pending.len() as f64 / 2.0);
        climb.begun() == 0
            || self.has_money_for_round(climb) && self.has_time_for_round(climb, steps)
    }

    fn store(&self, climb: &Climb) -> Result<()> {
        self.hold_back(climb);
        let record = &mut *self.record.borrow_mut();
        record.learned.add(self.split.learned_from(climb.draws.keys()));
        record.climb = climb.clone();
        record.store(self.study.layout)
    }

    fn announce(&self, round: &Round) {
        (self.listener)(round);
    }
}
