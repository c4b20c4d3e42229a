//! What stays the same through a run of the method.

use super::improver::Improver;
use super::recipe::Recipe;
use super::records::Summary;
use crate::base::store::layout::{Layout, Mode, Protocol};
use crate::formats::harness::Tree;
use crate::judge::Judge;
use crate::rollout::Runner;
use crate::runtime::{Condition, Runtime};
use crate::tasks::Task;

pub struct RunContext<'a> {
    pub runtime: &'a Runtime,
    pub layout: &'a Layout,
    pub seed: &'a Tree,
    pub recipe: &'a Recipe,
    pub modes: &'a [Mode],
    pub has_control: bool,
    /// The tasks that are kept for a verdict. Not even the leak guard reads them.
    pub sealed: &'a [&'a Task],
    pub rollouts: Runner<'a>,
    pub improver: Improver<'a>,
    /// Asked only under `--use-checks`, which is the one way by which a score reaches the method.
    pub judge: Judge<'a>,
}

impl RunContext<'_> {
    /// A condition that has changed since the task's stored rollouts were made.
    pub fn changed_since(&self, summary: &Summary, task: &Task) -> Option<Condition> {
        let conditions = self.rollouts.conditions(task);
        summary.compared_dirs().find_map(|dir| {
            self.runtime.conditions.changed_since(&self.layout.root.join(dir), &conditions)
        })
    }

    pub(super) fn k(&self) -> usize {
        self.layout.identity.k
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.layout.identity.protocol == Protocol::Guarded
    }
}
