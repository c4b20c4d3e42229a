//! Tries a task's set-up and check on the task as it is given, before anything is spent.

use std::path::Path;

use super::{Verdict, check, command};
use crate::bench::{Standard, Task};
use crate::error::{Error, Result};
use crate::queue::{Attempt, Job, JobKind, Queue};
use crate::store::files;
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};

/// Whether its check passes already. An error says why it could not be scored.
pub async fn untouched(
    queue: &Queue,
    layout: &Layout,
    task: &Task,
    python: Option<&Path>,
) -> Result<bool> {
    let work = async |attempt: &Attempt| {
        let verdict = async {
            if let Some(repository) = task.repository() {
                repository.snapshot(attempt).await?;
            }
            Ok(match (&task.standard, python) {
                (Standard::Command(check), _) => {
                    Some(command::run(attempt, check, task, None).await?)
                }
                (Standard::Check(script), Some(python)) => {
                    files::create_dir(&attempt.work.tmp())?;
                    Some(check::run(attempt, python, script, task, &attempt.work.tmp()).await?)
                }
                _ => None,
            })
        };
        // As a finding and not a fault, since three faults would keep the other tasks from being tried.
        match verdict.await {
            Err::<_, Error>(error) if !error.ends_run() => {
                Ok(Found { verdict: Some(Verdict::Unscored(error.with_hint())) })
            }
            verdict => verdict.map(|verdict| Found { verdict }),
        }
    };
    let job = Job::new(
        layout,
        JobKind::Validation,
        Mode::Parallel,
        &task.id,
        "untouched",
        Key::default(),
    );
    match queue.run(&job, work).await?.result.verdict {
        Some(Verdict::Unscored(why)) => Err(Error::failed(why)),
        Some(Verdict::Scored(score)) => Ok(score.all_pass),
        None => Ok(false),
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Found {
    verdict: Option<Verdict<super::Score>>,
}
