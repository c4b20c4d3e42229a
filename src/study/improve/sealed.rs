//! The last step of `improve`: the verdict on the sealed tasks.

use super::budget_shares::MARGIN;
use super::record::VerdictPlan;
use super::split::Split;
use super::terms::Terms;
use super::workplace::Workplace;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::stats::{LEAST_DIFFERING, betting, reach};
use crate::base::store::layout::Mode;
use crate::base::{console, text};
use crate::gateway::budget::Amount;
use crate::method::recipe::Recipe;
use crate::study::climb::Climb;
use crate::study::context::Study;
use crate::study::harness::{Destination, Harness, Origin};
use crate::study::sample::Sample;
use crate::study::verdict::Verdict;
use crate::study::{evaluation, history};
use crate::tasks::choice::TaskFilter;

const EVALUATE: &str = "Step 2 of 2 (evaluating)";

pub struct Sealed<'a> {
    pub study: &'a Study<'a>,
    pub recipe: &'a Recipe,
    pub split: &'a Split<'a>,
    pub terms: Terms,
}

impl Sealed<'_> {
    /// Fixes how many sealed tasks are used, before any is looked at. Higher limits later buy more of them.
    pub fn plan(&self, place: &Workplace, climb: &Climb) -> Result<VerdictPlan> {
        let (runtime, layout, price) = (&self.study.runtime, self.study.layout, place.price(climb));
        let record = &mut *place.record.borrow_mut();
        if let Some(plan) = record.verdict.filter(|plan| {
            plan.has_ended_early || record.terms == self.terms.with_caps(runtime.caps())
        }) {
            return Ok(plan);
        }
        runtime.hold_back(Amount::default());
        let paid = record.verdict.map_or(0, |plan| plan.tasks);
        let by_cap =
            ((runtime.covers(price) / (MARGIN * place.pair)) as usize).saturating_add(paid);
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
            may_end_early: tasks > betting::TOO_FEW
                && is_first_look
                && self.terms.claim.margin.is_none(),
            has_ended_early: false,
        };
        (record.verdict, record.terms) = (Some(plan), self.terms.with_caps(runtime.caps()));
        record.store(layout).map(|()| plan)
    }

    pub async fn judge(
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
            harness.origin = Origin::Folder(destination.dir);
        }
        let mut verdict = Verdict::of(
            evaluation,
            ([&harness, &setup.seed], self.terms.claim),
            (self.study, &self.split.kinship),
            settings,
        )?;
        verdict.diff = setup.seed.tree.diff("seed", &harness.tree, "distilled");
        Ok(verdict)
    }
}
