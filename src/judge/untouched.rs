//! Tries a task's set-up and check on the task as it is given, before anything is spent.

use serde::{Deserialize, Serialize};

use super::score::{Graded, Score};
use super::scoring::Judge;
use super::{check, command};
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::runtime::{Attempt, Job, JobKind};
use crate::tasks::{Grading, Task};

#[derive(Serialize, Deserialize)]
struct Untouched {
    /// `None` for a task with no check that could be tried.
    graded: Option<Graded<Score>>,
}

impl Judge<'_> {
    /// Whether the task's check passes before any work. An error says why it could not be scored.
    pub async fn passes_untouched(&self, task: &Task) -> Result<bool> {
        // An error becomes a result, since repeated faults would stop the run before other tasks are tried.
        let work = async |attempt: &Attempt| match self.try_check(attempt, task).await {
            Err(error) if !error.ends_run() => {
                Ok(Untouched { graded: Some(Graded::Unscored(error.with_hint())) })
            }
            graded => graded.map(|graded| Untouched { graded }),
        };
        let scope = self.grader.layout.scope(&task.id);
        let job = Job::new(&scope, JobKind::Validation, "untouched", Key::default());
        let graded = self.runtime.run(&job, work).await?.result.graded;
        graded.map_or(Ok(false), |graded| Ok(graded.into_result()?.all_pass))
    }

    async fn try_check(&self, attempt: &Attempt<'_>, task: &Task) -> Result<Option<Graded<Score>>> {
        if let Some(repository) = task.repository() {
            repository.snapshot(attempt).await?;
        }
        match (&task.grading, self.grader.python) {
            (Grading::Command(check), _) => {
                command::run(attempt, check, task, None).await.map(Some)
            }
            (Grading::Check(script), Some(python)) => {
                files::create_dir(&attempt.work.tmp())?;
                check::run(attempt, python, script, task, &attempt.work.tmp()).await.map(Some)
            }
            _ => Ok(None),
        }
    }
}
