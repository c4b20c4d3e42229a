//! Tries a task's set-up and check before anything is spent: on the task as it is given, and on its solution.

use serde::{Deserialize, Serialize};

use super::checker::Checker;
use super::scoring::Judge;
use super::subject::{Checked, Subject};
use crate::base::error::Result;
use crate::base::store::hash::Key;
use crate::runtime::{Attempt, Job, JobKind};
use crate::tasks::Task;

#[derive(Serialize, Deserialize)]
#[serde(tag = "proof", content = "why")]
pub enum Proof {
    /// The check passes with the solution, and fails without.
    Sound,
    /// The check fails before any work, and there is no solution to try.
    FailsUntouched,
    PassesUntouched,
    NoCheck,
    Broken(String),
}

impl Judge<'_> {
    pub async fn prove(&self, task: &Task) -> Result<Proof> {
        // An error becomes a result, since repeated faults would stop the run before other tasks are tried.
        let work = async |attempt: &Attempt| match self.try_check(attempt, task).await {
            Err(error) if !error.ends_run() => Ok(Proof::Broken(error.with_hint())),
            proof => proof,
        };
        let scope = self.grader.layout.scope(&task.id);
        let job = Job::new(&scope, JobKind::Validation, "proof", Key::default());
        Ok(self.runtime.run(&job, work).await?.result)
    }

    async fn try_check(&self, attempt: &Attempt<'_>, task: &Task) -> Result<Proof> {
        if let Some(repository) = task.repository() {
            repository.snapshot(attempt).await?;
        }
        // The lack of Python is reported once, and not for each task.
        let Some(checker) = Checker::of(task, self.grader.python).ok().flatten() else {
            return Ok(Proof::NoCheck);
        };
        let untouched = checker.run(attempt, Subject::Untouched).await?;
        let Some(solution) = &task.solution else {
            let passes = untouched.without_solution().into_result()?.all_pass;
            return Ok(if passes { Proof::PassesUntouched } else { Proof::FailsUntouched });
        };
        Ok(match (checker.rejects(attempt, solution).await?, untouched) {
            (Some(why), _) => Proof::Broken(format!("the check fails with its solution: {why}")),
            (None, Checked::Scored(score)) if score.all_pass => {
                Proof::Broken("the check passes without its solution too".to_owned())
            }
            (None, Checked::Broken(why)) => Proof::Broken(format!("without its solution, {why}")),
            (None, _) => Proof::Sound,
        })
    }
}
