//! A stored rollout of a run that is to be scored.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::store::layout::{Layout, Mode};
use crate::judge::Submission;
use crate::method::records::{Control, RolloutRecord, Summary};
use crate::rollout::Rollout;
use crate::tasks::{Bench, Inputs, choice};

/// A rollout to be scored: a base rollout, or else the answer of a mode.
pub struct Target<'a> {
    pub summary: &'a Summary,
    pub mode: Mode,
    pub(super) base: Option<&'a RolloutRecord>,
}

impl<'a> Target<'a> {
    pub fn answers(summaries: &'a [Summary], modes: &[Mode]) -> Vec<Self> {
        let attempted = summaries.iter().flat_map(|summary| {
            summary.modes.keys().map(move |&mode| Self { summary, mode, base: None })
        });
        attempted.filter(|target| modes.contains(&target.mode)).collect()
    }

    /// The base rollouts, and the control's pick.
    pub fn bases(summaries: &'a [Summary]) -> Vec<Self> {
        let of = |summary: &'a Summary| {
            let pick = summary.control.iter().filter_map(Control::chosen);
            let pick =
                pick.filter(|pick| summary.base.iter().all(|base| base.run_dir != pick.run_dir));
            summary.base.iter().chain(pick).map(move |base| Self {
                summary,
                mode: Mode::Parallel,
                base: Some(base),
            })
        };
        summaries.iter().flat_map(of).collect()
    }

    /// Loads the rollout, and makes sure that its task is still the one that it answered.
    pub fn submission<'t>(&self, bench: &'t dyn Bench, layout: &Layout) -> Result<Submission<'t>> {
        let rollout = Rollout::load(&layout.root.join(self.run_dir()?))
            .map_err(|error| Error::failed(error.message))?;
        let rollout =
            rollout.ok_or_else(|| Error::failed("its rollout is gone; run the task again"))?;
        let task = choice::find(bench.tasks(), &self.summary.task_id)
            .ok_or_else(|| Error::failed("the task no longer exists"))?;
        if Inputs::fingerprint_of(task, bench.answer_keys())? != self.summary.task_fingerprint {
            return Err(Error::failed("the task has changed since it ran; run it again"));
        }
        let scope = layout.scope_in(self.mode, &task.id);
        Ok(Submission { task, scope, rollout, is_awaited: false })
    }

    fn run_dir(&self) -> Result<&Path> {
        let answer = self.summary.answer(self.mode).map(|answer| &*answer.chosen_run_dir);
        self.base.map(|base| &*base.run_dir).or(answer).ok_or_else(|| {
            Error::failed(
                self.summary.problem(self.mode).map_or("it has no answer", String::as_str),
            )
        })
    }
}
