//! What it takes to score a rollout. Finding that out costs nothing.

use std::path::Path;

use super::checker::Checker;
use super::score::Score;
use super::sheet::{Call, Sheet};
use super::{jb, lab, rating, verifier};
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::layout::{Layout, TaskScope};
use crate::gateway::budget::Role;
use crate::gateway::model::Model;
use crate::rollout::Rollout;
use crate::runtime::{Job, JobKind, Urgency};
use crate::tasks::{Grading, Task};

#[derive(Clone, Copy)]
pub struct Grader<'a> {
    pub layout: &'a Layout,
    /// The model that judges the tasks that have no check.
    pub model: Option<&'a Model>,
    pub python: Option<&'a Path>,
    /// How many points of a sheet go in one call.
    pub batch: usize,
}

/// A rollout that is to be scored.
pub struct Submission<'a> {
    pub task: &'a Task,
    pub scope: TaskScope,
    pub rollout: Rollout,
    /// Whether other work waits for the score. Its jobs then go first, and are not forecast.
    pub is_awaited: bool,
}

/// How a submission gets its score.
pub(super) enum Method<'a> {
    /// The score is known without a job.
    Known(Score),
    Check(Checker<'a>),
    /// The model rates it, given this prompt.
    Rating(&'a Model, String),
    Sheet(&'a Model, Sheet),
}

impl<'a> Grader<'a> {
    pub(super) fn method(
        &self,
        Submission { task, rollout, .. }: &Submission<'a>,
    ) -> Result<Method<'a>> {
        if let Some(spec) = task.container() {
            return verifier::score(spec, rollout).map(Method::Known);
        }
        let sheet = match &task.grading {
            Grading::Rubrics(path) => Some(jb::sheet(path, rollout)?),
            Grading::Criteria(path) => Some(lab::sheet(path, rollout)?),
            _ => None,
        };
        if !rollout.delivered() {
            let reason =
                format!("Nothing was delivered: the agent {}.", rollout.result.run.outcome);
            let out_of = sheet.map_or(1.0, |sheet| sheet.max_score());
            return Ok(Method::Known(Score::zero(out_of, reason)));
        }
        if let Some(checker) = Checker::of(task, self.python)? {
            return Ok(Method::Check(checker));
        }
        match (sheet, self.model) {
            (Some(sheet), Some(model)) => Ok(Method::Sheet(model, sheet)),
            (None, Some(model)) => Ok(Method::Rating(model, rating::prompt(task, rollout)?)),
            (Some(_), None) => Err(Error::failed("HARNESS2_JUDGE_MODEL is not set")),
            (None, None) => {
                Err(Error::failed("it has no check.py, and HARNESS2_JUDGE_MODEL is not set"))
            }
        }
    }

    fn job(&self, submission: &Submission, part: &str, role: Option<Role>, key: Key) -> Job {
        let Submission { task, scope, rollout, is_awaited } = submission;
        // A base rollout is scored once, whichever mode or variant asks for it.
        let scope = if rollout.is_base() { &self.layout.of_bases().scope(&task.id) } else { scope };
        let label = format!("verdict.{}{part}", rollout.label());
        Job {
            role,

            expected: !is_awaited,
            urgency: if *is_awaited { Urgency::FIRST } else { Urgency::default() },
            ..Job::new(scope, JobKind::Verdict, label, key.with(&rollout.fingerprint))
        }
    }

    pub(super) fn check_job(&self, submission: &Submission, key: Key) -> Job {
        self.job(submission, "", None, key)
    }

    pub(super) fn rating_job(&self, submission: &Submission, model: &Model, prompt: &str) -> Job {
        self.job(submission, "", Some(Role::Judge), Key::of([&model.name, prompt]))
    }

    pub(super) fn call_job(&self, submission: &Submission, model: &Model, call: &Call) -> Job {
        let part = format!(".{}", call.points[0] + 1);
        self.job(submission, &part, Some(Role::Judge), call.key().with(&model.name))
    }
}
