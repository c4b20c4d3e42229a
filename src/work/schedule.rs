//! Starts each step of a plan when those that it depends on have ended, and the review last.

use futures::future::join_all;
use serde_json::json;
use tokio::sync::SetOnce;

use super::outcome::{State, StepResult};
use super::plan::Step;
use super::prompts::Earlier;
use super::runner::PlanRunner;
use super::step::Blockage;
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::runtime::FailureMode;

impl<'a> PlanRunner<'a> {
    /// Gives a report on each step, the review last. `listener` gets each as it comes.
    pub async fn run(&self, listener: &dyn Fn(&StepResult)) -> Result<Vec<StepResult>> {
        self.landings.finish()?;
        let steps = &self.plan.steps;
        self.runtime.progress().expect(steps.len() + 1);
        let ends: Vec<_> = steps.iter().map(|_| SetOnce::<StepResult>::new()).collect();
        let run_step = async |(step, end): (&'a Step, &SetOnce<StepResult>)| {
            let mut before = Vec::new();
            for need in &step.needs {
                let report = ends[*need].wait().await.clone();
                before.push(Earlier { step: &steps[*need], report });
            }
            let missing = before.iter().find(|earlier| !earlier.report.is_done());
            let obstacle = missing.map(|earlier| format!("it depends on `{}`", earlier.step.id));
            let report = self.settle(step, &before, obstacle).await;
            listener(&report);
            end.set(report.clone()).ok();
            Earlier { step, report }
        };
        let all = join_all(steps.iter().zip(&ends).map(run_step)).await;

        let done = all.iter().filter(|earlier| earlier.report.is_done());
        let done: Vec<_> = done.map(|earlier| &earlier.step.key).collect();
        let obstacle = done.is_empty().then(|| "no step is done".to_owned());
        let key = Key::of([&self.plan.review.key].into_iter().chain(done)).finish();
        let review = Step { key, ..self.plan.review.clone() };
        let report = self.settle(&review, &all, obstacle).await;
        listener(&report);
        Ok(all.into_iter().map(|earlier| earlier.report).chain([report]).collect())
    }

    /// Carries out a step, unless it has landed already or `obstacle` says why it cannot start.
    async fn settle(
        &self,
        step: &Step,
        before: &[Earlier<'_>],
        obstacle: Option<String>,
    ) -> StepResult {
        let result = match (self.landings.of(&step.id, &step.key), obstacle) {
            (Ok(Some(landed)), _) => {
                self.runtime.progress().cancel_expected(1);
                self.runtime.progress().skip(1);
                return StepResult::of(landed);
            }
            (Err(error), _) => Err(error),
            (Ok(None), Some(why)) => {
                self.runtime.require_running().map(|()| Err(Blockage { why, is_conflict: false }))
            }
            (Ok(None), None) => self
                .execute(step, before)
                .await
                .inspect(|ending| self.runtime.progress().expect(usize::from(ending.is_err()))),
        };
        match result {
            Ok(Ok(landed)) => StepResult::of(landed),
            Ok(Err(Blockage { why, is_conflict })) => {
                self.runtime.progress().block(1);
                self.runtime.log_decision("blocked", &why, json!({"job": step.id}));
                if self.runtime.retries().mode == FailureMode::FailFast {
                    let id = &step.id;
                    let message =
                        format!("the step `{id}` is blocked, and the plan is to fail fast");
                    self.runtime.halt(&Error::fatal(message));
                }
                let blocked = StepResult::undone(step, State::Blocked, why);
                StepResult { is_in_conflict: is_conflict, ..blocked }
            }
            Err(stop) if stop.ends_run() => {
                self.runtime.halt(&stop);
                StepResult::undone(step, State::Pending, "the command stopped first".to_owned())
            }
            Err(fault) => StepResult::undone(step, State::Failed, fault.with_hint()),
        }
    }
}
