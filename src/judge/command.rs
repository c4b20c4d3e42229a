//! Runs the `check` of a task.toml on a fresh copy of the work, with the task's hidden files over it.

use std::path::Path;

use super::score::{MAX_REASON, Score};
use super::signs::Failed;
use super::subject::{Checked, Subject};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_dir};
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Exit};
use crate::tasks::repository::{self, DIFF, diagnosis};
use crate::tasks::{CheckCommand, Solution, Task};

pub fn key(check: &CheckCommand) -> Result<Key> {
    let hidden = check.hidden.as_deref().map(fingerprint_dir).transpose()?;
    Ok(Key::of([&check.command].into_iter().chain(&hidden))
        .with(check.timeout.as_secs().to_string()))
}

pub async fn run(
    attempt: &Attempt<'_>,
    check: &CheckCommand,
    task: &Task,
    subject: Subject<'_>,
) -> Result<Checked> {
    let try_on = async |subject: Subject<'_>| -> Result<_> {
        let work = attempt.sandbox().work_dir()?;
        let ended = execute(attempt, &work, check, task, subject).await?;
        let workspace = &work.workspace();
        let failed = Failed {
            ended: &ended,
            brief: &task.text,
            source: &check.command,
            workspace,
            own_dir: None,
        };
        let score = score(&ended, workspace);
        let signs =
            if score.all_pass { (None, None) } else { (failed.outage(), failed.missing_part()) };
        Ok((score, diagnosis::of(&ended, attempt.sandbox(), work.path()), signs))
    };
    let (score, mut inability, (outage, mut missing_part)) = try_on(subject).await?;
    if matches!(subject, Subject::Work(_)) && (inability.is_some() || missing_part.is_some()) {
        // If the untouched task fares better, then it was the work that broke the check.
        let (_, unable_before, (_, missing_before)) = try_on(Subject::Untouched).await?;
        (inability, missing_part) =
            (unable_before.and(inability), missing_before.and(missing_part));
    }
    Ok(match (inability, outage.or(missing_part)) {
        (Some(found), _) => {
            Checked::Broken(format!("the check cannot run: {} ({})", found.sign, found.advice))
        }
        (None, Some(sign)) => Checked::Doubtful(score, sign),
        (None, None) => Checked::Scored(score),
    })
}

fn score(ended: &Ended, workspace: &Path) -> Score {
    let said = format!("{}\n{}", ended.stderr.trim(), ended.stdout.trim())
        .replace(&*workspace.to_string_lossy(), ".");
    let reason = match (text::tail(said.trim(), MAX_REASON), &ended.exit) {
        (said @ "", exit) | (said, exit @ (Exit::Stopped | Exit::Signal(_))) => {
            format!("{said}\nThe check {exit}.").trim().to_owned()
        }
        (said, _) => said.to_owned(),
    };
    Score::of_check(ended.exit == Exit::Code(0), reason)
}

async fn execute(
    attempt: &Attempt<'_>,
    work: &WorkDir,
    check: &CheckCommand,
    task: &Task,
    subject: Subject<'_>,
) -> Result<Ended> {
    let (copy, mut program) = (work.workspace(), repository::shell(&check.command));
    match (task.repository(), subject.deliverables(work)?) {
        (Some(repository), output) => {
            let snapshot = repository.snapshot(attempt).await?;
            snapshot.copy_to(work).await?;
            match (subject, output) {
                (Subject::Solution(Solution::Files(dir)), _) => lay_over(dir, &copy)?,
                (_, Some(output)) => snapshot.apply(attempt, work, &output.join(DIFF)).await?,
                (_, None) => {}
            }
            program = program.reading([snapshot.history.clone()]);
        }
        (None, Some(output)) => files::copy_dir(&output, &copy)?,
        (None, None) => {}
    }
    check.hidden.iter().try_for_each(|hidden| lay_over(hidden, &copy))?;
    attempt.run_in(work, program.heavy(), sandbox::after(check.timeout)).await
}

fn lay_over(dir: &Path, copy: &Path) -> Result<()> {
    for name in files::walk(dir)? {
        files::clear_way(copy, &name)?;
        files::write_runnable(&copy.join(&name), &std::fs::read(dir.join(&name)).at(&name)?)?;
    }
    Ok(())
}
