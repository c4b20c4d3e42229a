//! One draw of a task. Two draws with other labels are independent, even if all else is the same.

use std::fmt::Display;

use super::label::{Label, LabelKind};

use crate::base::store::hash::Key;
use crate::base::store::layout::{Layout, TaskScope};
use crate::gateway::budget::Role;
use crate::runtime::{Job, JobKind, Urgency};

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

    /// The solver's job for this draw. `inputs` must hash all that the result depends on, beside its conditions.
    pub fn job(&self, inputs: Key) -> Job {
        self.job_named(self.label, inputs)
    }

    pub(super) fn job_named(&self, name: impl Display, inputs: Key) -> Job {
        Job {
            role: Some(Role::Solver),
            urgency: self.urgency,
            expected: self.expected,

            ..Job::new(&self.scope, JobKind::Rollout, name, inputs)
        }
    }
}
