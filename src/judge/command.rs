//! Runs the `check` of a task.toml on a fresh copy of the work, with the task's hidden files over it.

use std::path::Path;

use super::score::{Graded, MAX_REASON, Score};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_dir};
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Exit, Terms};
use crate::tasks::repository::{self, DIFF, diagnosis};
use crate::tasks::{CheckCommand, Task};

pub fn key(check: &CheckCommand, terms: &Terms) -> Result<Key> {
    let hidden = check.hidden.as_deref().map(fingerprint_dir).transpose()?;
    let key = Key::of([&check.command].into_iter().chain(&hidden));
    Ok(super::check::with_sandbox_access(key, terms))
}

/// Runs the check on the work in `output`, or on the untouched task if there is none.
pub async fn run(
    attempt: &Attempt<'_>,
    check: &CheckCommand,
    task: &Task,
    output: Option<&Path>,
) -> Result<Graded<Score>> {
    let ended = execute(attempt, &attempt.work, check, task, output).await?;
    if let Some(found) = diagnosis::of(&ended, attempt.sandbox(), attempt.work.path()) {
        // If the untouched task fares better, then it was the work that broke the check.
        let is_unable = output.is_none() || {
            let control = attempt.sandbox().work_dir()?;
            let ended = execute(attempt, &control, check, task, None).await?;
            diagnosis::of(&ended, attempt.sandbox(), control.path()).is_some()
        };
        if is_unable {
            let reason = format!("the check cannot run: {} ({})", found.sign, found.advice);
            return Ok(Graded::Unscored(reason));
        }
    }
    let said = format!("{}\n{}", ended.stderr.trim(), ended.stdout.trim())
        .replace(&*attempt.work.workspace().to_string_lossy(), ".");
    let reason = match (text::tail(said.trim(), MAX_REASON), &ended.exit) {
        (said @ "", exit) | (said, exit @ (Exit::Stopped | Exit::Signal(_))) => {
            format!("{said}\nThe check {exit}.").trim().to_owned()
        }
        (said, _) => said.to_owned(),
    };
    Ok(Graded::Scored(Score::of_check(ended.exit == Exit::Code(0), reason)))
}

async fn execute(
    attempt: &Attempt<'_>,
    work: &WorkDir,
    check: &CheckCommand,
    task: &Task,
    output: Option<&Path>,
) -> Result<Ended> {
    let (copy, mut program) = (work.workspace(), repository::shell(&check.command));
    match (task.repository(), output) {
        (Some(repository), _) => {
            let snapshot = repository.snapshot(attempt).await?;
            snapshot.copy_to(work).await?;
            if let Some(output) = output {
                snapshot.apply(attempt, &output.join(DIFF)).await?;
            }
            program = program.reading([snapshot.history.clone()]);
        }
        (None, Some(output)) => files::copy_dir(output, &copy)?,
        (None, None) => {}
    }
    if let Some(hidden) = &check.hidden {
        for name in files::walk(hidden)? {
            files::clear_way(&copy, &name)?;
            let content = std::fs::read(hidden.join(&name)).at(&name)?;
            files::write_runnable(&copy.join(&name), &content)?;
        }
    }
    attempt.run_in(work, program.heavy(), sandbox::after(check.timeout)).await
}
