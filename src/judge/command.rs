//! Scores work by the `check` of a task.toml: by its exit status, or by the tests that the task lists.

use std::path::Path;

use super::checked_copy::CheckedCopy;
use super::score::{MAX_REASON, Score};
use super::signs::{Failed, Sign};
use super::subject::{Checked, Subject};
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_dir};
use crate::base::text;
use crate::formats::test_results::{Results, Status};
use crate::runtime::Attempt;
use crate::sandbox::{Ended, Exit};
use crate::tasks::repository::diagnosis;
use crate::tasks::{CheckCommand, Task};

pub fn key(check: &CheckCommand) -> Result<Key> {
    let hidden = check.hidden.as_deref().map(fingerprint_dir).transpose()?;
    let key = Key::of([&check.command].into_iter().chain(&hidden))
        .with(check.timeout.as_secs().to_string());
    let tests = check.tests.as_deref().map(files::read_text).transpose()?;
    let tests = tests.map(|tests| format!("{:?}\n{tests}", check.results));
    let edits = check.ignores_test_edits.then(|| "ignores test edits".to_owned());
    Ok(tests.into_iter().chain(edits).fold(key, Key::with))
}

pub async fn run(
    attempt: &Attempt<'_>,
    check: &CheckCommand,
    task: &Task,
    subject: Subject<'_>,
) -> Result<Checked> {
    let try_on = async |subject: Subject<'_>| -> Result<_> {
        let copy = CheckedCopy::of(attempt, check, task, subject).await?;
        let ((ended, results), work) = (copy.run().await?, &copy.work);
        let workspace = &work.workspace();
        let failed = Failed {
            ended: &ended,
            brief: &task.text,
            source: &check.command,
            workspace,
            own_dir: None,
        };
        let score = match &check.tests {
            Some(list) => score_of_tests(shortfall(list, &results)?, score(&ended, workspace)),
            None => score(&ended, workspace),
        };
        let signs =
            if score.all_pass { (None, None) } else { (failed.outage(), failed.missing_part()) };
        let inability =
            diagnosis::of(&ended, attempt.sandbox(), work.path()).filter(|_| !score.all_pass);
        Ok((score, inability, signs))
    };
    let (score, mut inability, (outage, mut missing_part)) = try_on(subject).await?;
    if matches!(subject, Subject::Work(_)) && (inability.is_some() || missing_part.is_some()) {
        // If the untouched task fares better, then it was the work that broke the check.
        let (_, unable_before, (_, missing_before)) = try_on(Subject::Untouched).await?;
        (inability, missing_part) =
            (unable_before.and(inability), missing_before.and(missing_part));
    }
    Ok(match (inability, outage.or(missing_part)) {
        // The solution will show whether the check can run.
        (Some(found), _) if task.solution.is_some() => {
            let words = format!("cannot run: {} ({})", found.sign, found.advice);
            Checked::Doubtful(score, Sign { words, may_be_the_works: false })
        }
        (Some(found), _) => {
            Checked::Broken(format!("the check cannot run: {} ({})", found.sign, found.advice))
        }
        (None, Some(sign)) => Checked::Doubtful(score, sign),
        (None, None) => Checked::Scored(score),
    })
}

/// Tests that are not listed may fail, so the exit status does not count.
fn score_of_tests(shortfall: Option<String>, by_status: Score) -> Score {
    let Some(words) = shortfall else {
        return Score::of_check(true, "Every test that must pass did.".to_owned());
    };
    let said =
        text::tail(&by_status.raw.reason, MAX_REASON.saturating_sub(text::length(&words) + 2));
    Score::of_check(false, format!("{words}\n\n{said}"))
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

/// The tests of the check's list that have not passed, in words. `None` if all have.
fn shortfall(list: &Path, results: &Results) -> Result<Option<String>> {
    let text = files::read_text(list)?;
    let names = text.lines().map(text::one_line);
    let names: Vec<_> = names.filter(|name| !name.is_empty() && !name.starts_with('#')).collect();
    if names.is_empty() {
        return Err(Error::failed(format!("`{}` names no test", list.display()))
            .hint("list the tests that must pass, or delete it to go by the exit status"));
    }
    let mut failed =
        Vec::from_iter(names.iter().filter(|name| results.get(*name) != Some(&Status::Passed)));
    failed.sort_by_key(|name| results.get(*name) != Some(&Status::Failed));
    Ok((!failed.is_empty()).then(|| {
        let (count, all) = (failed.len(), text::count(names.len(), "test"));
        format!(
            "{count} of the {all} that must pass did not: {}",
            text::head(&text::some_names(&failed), MAX_REASON / 2)
        )
    }))
}
