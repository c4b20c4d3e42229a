//! What rollouts are run with, and a task whose contents are fixed for them.

use std::ops::Deref;
use std::path::Path;

use super::presentation::Presentation;
use crate::base::error::Result;
use crate::base::store::layout::Layout;
use crate::base::store::stamps::Stamps;
use crate::gateway::model::Model;
use crate::runtime::container::Engine;
use crate::runtime::{Conditions, Runtime, Worker};
use crate::tasks::{Bench, Inputs, Limits, Task};

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub runtime: &'a Runtime,
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    pub solver: &'a Worker,
    pub presentation: Presentation,
    pub engine: Option<&'a Engine>,
    /// The model of the containers' verifiers that ask one.
    pub grader: Option<&'a Model>,
    /// The Python that checks whether a harness's scripts compile.
    pub python: Option<&'a Path>,
}

/// A task with a copy of its files, so that editing it during a command changes no job.
pub struct FrozenTask<'a> {
    task: &'a Task,
    pub inputs: Inputs,
}

impl Deref for FrozenTask<'_> {
    type Target = Task;

    fn deref(&self) -> &Task {
        self.task
    }
}

impl Runner<'_> {
    pub fn limits(&self) -> Limits {
        self.bench.limits(self.solver.substrate.name())
    }

    pub fn conditions(&self, task: &Task) -> Conditions {
        self.solver.conditions(&self.runtime.conditions, task.deadline())
    }

    pub fn freeze<'t>(&self, task: &'t Task) -> Result<FrozenTask<'t>> {
        self.freeze_with(task, &Stamps::default())
    }

    /// Like [`Self::freeze`], but reads no file that `stamps` knows to be unchanged.
    pub fn freeze_with<'t>(&self, task: &'t Task, stamps: &Stamps) -> Result<FrozenTask<'t>> {
        match self.runtime.require_running() {
            // Without money, what has been paid for can still be read.
            Err(stop) if !stop.is_out_of_money() => return Err(stop),
            _ => task.pin(&self.layout.root)?,
        }
        let (answer_keys, is_read_only) =
            (self.bench.answer_keys(), self.bench.places().is_read_only);
        let inputs =
            Inputs::freeze(task, answer_keys, is_read_only, &self.layout.inputs_dir(), stamps)?;
        Ok(FrozenTask { task, inputs })
    }

    /// The second path at which a workspace has the task's files, if there is one.
    pub(super) fn source_alias(&self) -> Option<&'static str> {
        self.bench.places().source_alias.filter(|_| self.presentation.relative_paths)
    }

    /// What the agent is told. A benchmark with a workspace of its own design keeps its whole paths.
    pub fn assignment(&self, task: &Task, workspace: &Path) -> String {
        let start = if self.source_alias().is_some() { Path::new("") } else { workspace };
        self.bench.assignment(task, start)
    }

    /// Removes the containers that an earlier command left.
    pub async fn clear_containers(&self) -> Result<()> {
        match self.engine {
            Some(engine) => engine.clear_all(&self.layout.containers_dir()).await,
            None => Ok(()),
        }
    }
}
