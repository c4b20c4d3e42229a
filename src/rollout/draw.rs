//! One draw of a task. Two draws with other labels are independent, even if all else is the same.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::label::{Label, LabelKind};
use crate::base::error::Result;
use crate::base::store::hash::Key;
use crate::base::store::layout::{Layout, TaskScope};
use crate::gateway::budget::Role;
use crate::runtime::{Attempt, Done, Job, JobKind, Runtime, Urgency};

pub struct Draw {
    pub scope: TaskScope,
    pub label: Label,
    pub urgency: Urgency,
    /// Whether the caller has counted it in the progress that is shown.
    pub expected: bool,
}

impl Draw {
    pub fn new(scope: TaskScope, label: Label) -> Self {
        Self { scope, label, urgency: Urgency::LAST_STEP, expected: true }
    }

    /// A draw of a run's seed, which all modes and variants of the run share.
    pub fn base(layout: &Layout, task: &str, number: usize) -> Self {
        Self::new(layout.of_bases().scope(task), LabelKind::Base.numbered(number))
    }

    /// Gives the stored result of this draw, or has the solver do `work`. `inputs` must hash all
    /// that the result depends on.
    pub async fn run<T: Serialize + DeserializeOwned>(
        &self,
        runtime: &Runtime,
        inputs: Key,
        work: impl AsyncFn(&Attempt) -> Result<T>,
    ) -> Result<Done<T>> {
        runtime.run(&self.job(self.label, inputs), work).await
    }

    pub(super) fn job(&self, name: impl Display, inputs: Key) -> Job {
        Job {
            role: Some(Role::Solver),
            urgency: self.urgency,
            expected: self.expected,
            is_shared: self.label.kind == LabelKind::Base,
            ..Job::new(&self.scope, JobKind::Rollout, name, inputs)
        }
    }
}
