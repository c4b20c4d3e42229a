//! Runs the `check` of a task.toml on a fresh copy of the work, with the task's hidden files over it.

use std::path::Path;

use super::{Metric, Score, Verdict};
use crate::bench::{CheckCommand, Task};
use crate::error::{At, Result};
use crate::queue::Attempt;
use crate::repository::{self, DIFF, diagnosis};
use crate::sandbox::{self, Ended, Exit, Terms};
use crate::store::files;
use crate::store::hash::{Key, fingerprint_dir};
use crate::store::scratch::WorkDir;
use crate::text;

const MAX_REASON: usize = 2_000;

pub fn key(check: &CheckCommand, terms: &Terms) -> Result<Key> {
    let hidden = check.hidden.as_deref().map(fingerprint_dir).transpose()?;
    Ok(super::check::with_reach(Key::of([&check.command].into_iter().chain(&hidden)), terms))
}

/// Without `output` it runs on the task as it is given.
pub async fn run(
    attempt: &Attempt<'_>,
    check: &CheckCommand,
    task: &Task,
    output: Option<&Path>,
) -> Result<Verdict<Score>> {
    let ended = execute(attempt, &attempt.work, check, task, output).await?;
    if let Some(found) = diagnosis::of(&ended, attempt.sandbox(), attempt.work.path()) {
        // If the untouched task fares better, then it was the work that broke the check.
        let is_unable = output.is_none() || {
            let control = attempt.sandbox().work_dir()?;
            diagnosis::of(
                &execute(attempt, &control, check, task, None).await?,
                attempt.sandbox(),
                control.path(),
            )
            .is_some()
        };
        if is_unable {
            return Ok(Verdict::Unscored(format!(
                "the check cannot run: {} ({})",
                found.sign, found.advice
            )));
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
    Ok(Verdict::Scored(Score::new(
        f64::from(ended.exit == Exit::Code(0)),
        1.0,
        Metric::Check,
        reason,
    )))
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
            files::write_runnable(
                &copy.join(&name),
                &std::fs::read(hidden.join(&name)).at(&name)?,
            )?;
        }
    }
    attempt.run_in(work, program.heavy(), sandbox::after(check.timeout)).await
}
