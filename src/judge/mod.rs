//! Judging: scores for the answers of a finished run. Nothing here reaches the method.
//!
//! What cannot be measured is unscored, with the reason. Only an agent's own failure is a zero.

mod check;
mod rating;
pub mod rows;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::bench::{Bench, Inputs, Task};
use crate::budget::Role;
use crate::error::{Error, Result};
use crate::method::Rollout;
use crate::method::records::Summary;
use crate::model::Model;
use crate::queue::{Attempt, Job, JobKind, Queue};
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub n_passed: f64,
    pub n_criteria: f64,
    pub all_pass: bool,
    pub raw: Raw,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Raw {
    /// `None` where nothing was delivered, which is a zero in any unit.
    pub metric: Option<Metric>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Check,
    Rating,
}

impl Score {
    fn pass_or_fail(passed: bool, metric: Option<Metric>, reason: String) -> Self {
        let raw = Raw { metric, reason, score: None, judge: None };
        Self { n_passed: f64::from(u8::from(passed)), n_criteria: 1.0, all_pass: passed, raw }
    }

    pub fn fraction(&self) -> f64 {
        self.n_passed / self.n_criteria
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Scored(Score),
    Unscored(String),
}

pub struct Judge<'a> {
    pub queue: &'a Queue,
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    /// Rates the tasks that have no check.
    pub model: Option<&'a Model>,
    pub python: Option<PathBuf>,
}

impl Judge<'_> {
    async fn score(&self, summary: &Summary, mode: Mode, run_dir: &Path) -> Result<Score> {
        let rollout = Rollout::load(&self.layout.root.join(run_dir))
            .map_err(|error| Error::failed(error.message))?;
        let rollout =
            rollout.ok_or_else(|| Error::failed("its rollout is gone; run the task again"))?;
        let task = self.current_task(summary)?;
        if !rollout.delivered() {
            let reason =
                format!("Nothing was delivered: the agent {}.", rollout.result.run.outcome);
            return Ok(Score::pass_or_fail(false, None, reason));
        }
        let output = rollout.output();
        match (&task.check, self.model) {
            (Some(script), _) => {
                let python = self.python.as_deref().ok_or_else(|| {
                    Error::failed("check.py cannot start: there is no python3 on the PATH")
                })?;
                let work = async |attempt: &Attempt| {
                    check::run(attempt, python, script, task, &output).await
                };
                self.verdict(
                    task,
                    mode,
                    &rollout,
                    None,
                    check::key(script, self.queue.terms())?,
                    work,
                )
                .await
            }
            (None, Some(model)) => {
                let prompt = rating::prompt(task, &output)?;
                let work = async |attempt: &Attempt| rating::run(attempt, model, &prompt).await;
                self.verdict(
                    task,
                    mode,
                    &rollout,
                    Some(Role::Judge),
                    Key::of([&model.name, &prompt]),
                    work,
                )
                .await
            }
            (None, None) => {
                Err(Error::failed("it has no check.py, and HARNESS2_JUDGE_MODEL is not set"))
            }
        }
    }

    /// An answer to one brief must not be held against another.
    fn current_task(&self, summary: &Summary) -> Result<&Task> {
        let tasks = self.bench.tasks();
        let position = tasks.binary_search_by(|task| task.id.cmp(&summary.task_id));
        let task = &tasks[position.map_err(|_| Error::failed("the task no longer exists"))?];
        if Inputs::fingerprint_of(task, self.bench.answer_keys())? != summary.task_fingerprint {
            return Err(Error::failed("the task has changed since it ran; run it again"));
        }
        Ok(task)
    }

    async fn verdict(
        &self,
        task: &Task,
        mode: Mode,
        rollout: &Rollout,
        role: Option<Role>,
        key: Key,
        work: impl AsyncFn(&Attempt) -> Result<Verdict>,
    ) -> Result<Score> {
        let label = format!("verdict.{}", rollout.result.label);
        let job = Job::new(
            self.layout,
            JobKind::Verdict,
            mode,
            &task.id,
            &label,
            key.with(&rollout.fingerprint),
        );
        let job = Job { role, ..job };
        self.queue.expect(1);
        match self.queue.run(&job, work).await?.result {
            Verdict::Scored(score) => Ok(score),
            Verdict::Unscored(reason) => {
                self.queue.set_aside(&job.dir, &reason).and(Err(Error::failed(reason)))
            }
        }
    }
}
