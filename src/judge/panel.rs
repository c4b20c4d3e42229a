//! What it takes to score a rollout. Finding that out costs nothing.

use std::path::{Path, PathBuf};

use super::sheet::{Call, Sheet};
use super::{Score, jb, lab, rating, verifier};
use crate::bench::{Bench, CheckCommand, Inputs, Standard, Task};
use crate::budget::Role;
use crate::error::{Error, Result};
use crate::method::Rollout;
use crate::method::records::Summary;
use crate::model::Model;
use crate::queue::{Job, JobKind};
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};

pub struct Panel<'a> {
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    /// Judges the tasks that have no check.
    pub model: Option<&'a Model>,
    pub python: Option<PathBuf>,
    /// How many points of a sheet go in one call.
    pub batch: usize,
}

/// A rollout that is to be scored.
pub(super) struct Case<'a> {
    layout: &'a Layout,
    pub task: &'a Task,
    pub mode: Mode,
    pub rollout: Rollout,
    /// A run waits for the score, and has not counted the job.
    is_for_run: bool,
}

pub(super) enum Work<'a> {
    Settled(Score),
    Check(&'a Path),
    Command(&'a CheckCommand),
    /// With its prompt.
    Rating(&'a Model, String),
    Sheet(&'a Model, Sheet),
}

impl<'a> Panel<'a> {
    pub(super) fn case(&self, summary: &Summary, mode: Mode, run_dir: &Path) -> Result<Case<'a>> {
        let rollout = Rollout::load(&self.layout.root.join(run_dir))
            .map_err(|error| Error::failed(error.message))?;
        let rollout =
            rollout.ok_or_else(|| Error::failed("its rollout is gone; run the task again"))?;
        let tasks = self.bench.tasks();
        let position = tasks.binary_search_by(|task| task.id.cmp(&summary.task_id));
        let task = &tasks[position.map_err(|_| Error::failed("the task no longer exists"))?];
        // An answer to one brief must not be held against another.
        if Inputs::fingerprint_of(task, self.bench.answer_keys())? != summary.task_fingerprint {
            return Err(Error::failed("the task has changed since it ran; run it again"));
        }
        Ok(Case { layout: self.layout, task, mode, rollout, is_for_run: false })
    }

    pub(super) fn case_for_run<'t>(&self, task: &'t Task, mode: Mode, rollout: Rollout) -> Case<'t>
    where
        'a: 't,
    {
        Case { layout: self.layout, task, mode, rollout, is_for_run: true }
    }

    pub(super) fn work(&self, Case { task, rollout, .. }: &Case<'a>) -> Result<Work<'a>> {
        if let Some(spec) = task.container() {
            return verifier::score(spec, rollout).map(Work::Settled);
        }
        let sheet = match &task.standard {
            Standard::Rubrics(path) => Some(jb::sheet(path, rollout)?),
            Standard::Criteria(path) => Some(lab::sheet(path, rollout)?),
            _ => None,
        };
        if !rollout.delivered() {
            let reason =
                format!("Nothing was delivered: the agent {}.", rollout.result.run.outcome);
            let out_of = sheet.map_or(1.0, |sheet| sheet.full_marks());
            return Ok(Work::Settled(Score::zero(out_of, reason)));
        }
        match (&task.standard, sheet, self.model) {
            (Standard::Check(script), ..) => Ok(Work::Check(script)),
            (Standard::Command(check), ..) => Ok(Work::Command(check)),
            (_, Some(sheet), Some(model)) => Ok(Work::Sheet(model, sheet)),
            (_, None, Some(model)) => Ok(Work::Rating(model, rating::prompt(task, rollout)?)),
            (_, Some(_), None) => Err(Error::failed("HARNESS2_JUDGE_MODEL is not set")),
            (_, None, None) => {
                Err(Error::failed("it has no check.py, and HARNESS2_JUDGE_MODEL is not set"))
            }
        }
    }
}

impl Case<'_> {
    fn job(&self, part: &str, role: Option<Role>, key: Key) -> Job {
        let (label, key) = (
            format!("verdict.{}{part}", self.rollout.result.label),
            key.with(&self.rollout.fingerprint),
        );
        // A base rollout has one verdict, whichever mode or variant asks for it.
        let (layout, mode) = match self.rollout.is_base() {
            true => (&self.layout.of_bases(), Mode::Parallel),
            false => (self.layout, self.mode),
        };
        Job {
            role,
            is_shared: true,
            expected: !self.is_for_run,
            priority: if self.is_for_run { usize::MAX } else { 0 },
            ..Job::new(layout, JobKind::Verdict, mode, &self.task.id, &label, key)
        }
    }

    pub fn check_job(&self, key: Key) -> Job {
        self.job("", None, key)
    }

    pub fn rating_job(&self, model: &Model, prompt: &str) -> Job {
        self.job("", Some(Role::Judge), Key::of([&model.name, prompt]))
    }

    pub fn call_job(&self, model: &Model, call: &Call) -> Job {
        self.job(
            &format!(".{}", call.points[0] + 1),
            Some(Role::Judge),
            call.key().with(&model.name),
        )
    }
}
