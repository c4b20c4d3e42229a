//! Runs one rollout, or finds it stored.

use super::draw::Draw;
use super::label::Label;
use super::record::{Rollout, RolloutResult, is_slight, keep_texts};
use super::runner::{FrozenTask, Runner};
use super::{container, folder};
use crate::base::error::Result;
use crate::base::store::blocking;
use crate::base::store::hash::Key;
use crate::formats::harness::Tree;
use crate::runtime::{Attempt, Job};
use crate::tasks::deliverables::Delivery;

impl Runner<'_> {
    /// An error is a fault. However badly the agent did, that is a rollout.
    pub async fn run(&self, task: &FrozenTask<'_>, harness: &Tree, draw: &Draw) -> Result<Rollout> {
        let work = async |attempt: &Attempt| self.work(attempt, task, harness, draw.label).await;
        let first = self.runtime.run(&self.job(task, harness, draw), work).await?;
        if first.delivered() || !self.limits().has_second_try {
            return Ok(first);
        }
        let job = draw.job_named(format!("{}.r2", draw.label), self.key(task, harness));
        let job =
            self.runtime.conditions.impose(self.conditions(task), Job { expected: false, ..job });
        let mut second = self.runtime.run(&job, work).await?;
        second.usage = second.usage + first.usage;
        Ok(second)
    }

    /// The job of a rollout. Its folder's name stands for all that the rollout depends on.
    pub fn job(&self, task: &FrozenTask, harness: &Tree, draw: &Draw) -> Job {
        self.runtime.conditions.impose(self.conditions(task), draw.job(self.key(task, harness)))
    }

    /// Hashes all that a rollout depends on, beside its conditions.
    fn key(&self, task: &FrozenTask, harness: &Tree) -> Key {
        let grader =
            self.grader.filter(|_| task.container().is_some_and(|spec| spec.asks_a_model()));
        let can_search = self.limits().agent_limits.uses_web && self.runtime.gateway().can_search();
        let key = self
            .solver
            .key()
            .with(&task.inputs.fingerprint)
            .with(harness.fingerprint())
            .with(self.assignment(task, ".".as_ref()));
        let extras = [grader.map(|model| model.name.as_str()), can_search.then_some("search_web")];
        extras.into_iter().flatten().fold(key, Key::with)
    }

    async fn work(
        &self,
        attempt: &Attempt<'_>,
        task: &FrozenTask<'_>,
        harness: &Tree,
        label: Label,
    ) -> Result<RolloutResult> {
        let (run, delivery) = match task.container() {
            Some(spec) => container::work(self, attempt, task, spec, harness).await?,
            None => folder::work(self, attempt, task, harness).await?,
        };
        let (dir, least) = (attempt.dir().to_owned(), self.limits().least_delivered);
        let delivery = blocking(move || {
            keep_texts(&dir, &delivery)
                .map(|()| Delivery { is_slight: is_slight(&dir, &delivery, least), ..delivery })
        });
        let harness_fingerprint = harness.fingerprint();
        Ok(RolloutResult { label, run, delivery: delivery.await?, harness_fingerprint })
    }
}
