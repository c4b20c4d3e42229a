//! Makes a task of each change that has a test which fails before it and passes after.

use std::sync::Arc;
use std::time::Duration;

use super::record::Source;
use super::run::Run;
use super::trial::{Finding, RUNS, Trial, no_suite};
use crate::base::error::Result;
use crate::base::store::blocking;
use crate::base::store::hash::Key;
use crate::base::{console, text};
use crate::judge::Subject;
use crate::mining::change::Change;
use crate::mining::fairness::Fairness;
use crate::mining::folder::{self, Config, Folder};
use crate::mining::history::{self, Commit};
use crate::mining::prompts::Material;
use crate::mining::reason::{Dropped, Reason};
use crate::mining::revision::Revision;
use crate::mining::suite::{Overrides, Suite};
use crate::mining::{message, releases};
use crate::runtime::Attempt;
use crate::tasks::Solution;
use crate::tasks::custom::{HIDDEN, SOLUTIONS};
use crate::tasks::repository::git;

pub async fn mine(run: &Run<'_>) -> Result<()> {
    let origin = run.miner.origin;
    let changes = history::changes(&origin.source, &origin.head)?;
    let likely = Vec::from_iter(
        changes.iter().filter(|(_, flaw)| flaw.is_none()).map(|(commit, _)| &commit.id),
    );
    console::talk(format!(
        "Of {}, {} may have both code and tests.",
        text::count(changes.len(), "change"),
        likely.len()
    ));
    let first = match likely.first() {
        Some(newest) => Some(first_run(run, [&origin.head, newest]).await?),
        None => None,
    };
    run.expect(likely.len().saturating_sub(run.known().len()));
    let entries =
        changes.iter().map(|change| (change.0.id.clone(), change.0.subject().to_owned(), change));
    run.go_through(entries, 0, async |(commit, flaw)| match (flaw, &first) {
        (None, Some(first)) => make_task(run, commit, first).await,
        _ => Ok(Err(flaw.unwrap_or(Reason::NoTests).into())),
    })
    .await
}

/// What the first run of the tests has shown.
struct First {
    timeout: Duration,
    goes_by_status: bool,
}

/// Tries the second commit too if the tests of the first cannot run, since that may be work in progress.
async fn first_run(run: &Run<'_>, commits: [&String; 2]) -> Result<First> {
    let (miner, mut failure) = (run.miner, None);
    for commit in &commits[..if commits[0] == commits[1] { 1 } else { 2 }] {
        let revision = Revision::of(&miner.origin.source, commit)?;
        let Some(suite) =
            Suite::of(&revision, (&revision, &revision.test_files()), miner.overrides)
        else {
            continue;
        };
        let (scope, repository) =
            (miner.scope(Source::Commits, commit), miner.repository(commit, suite.setup.clone()));
        match miner.try_suite(&scope, (repository, suite), 1).await? {
            Ok((trial, first)) => {
                let timeout = Duration::from_secs_f64((10.0 * first.seconds).max(120.0));
                return Ok(First {
                    timeout,
                    goes_by_status: miner.overrides.test.is_some() && trial.suite.results.is_none(),
                });
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    Err(failure.unwrap_or_else(no_suite))
}

/// All that git can tell of a commit.
struct Studied {
    before: Revision,
    change: Change,
    suite: Suite,
    task: String,
    is_in_history: bool,
}

fn study(
    source: &std::path::Path,
    commit: &Commit,
    overrides: &Overrides,
) -> Result<Result<Studied, Dropped>> {
    let (before, after) =
        (Revision::of(source, &commit.parents[0])?, Revision::of(source, &commit.id)?);
    let change = keep!(Change::of(commit, &before, &after)?);
    let paths = Vec::from_iter(change.tests.iter().chain(&change.fix).map(|edit| &*edit.path));
    let suite = keep!(Suite::of(&before, (&after, &paths), overrides).ok_or(Reason::NoSuite));
    // The number of commits up to this one sorts the tasks from old to new.
    let depth = git::git(source, ["rev-list", "--count", &commit.id])?;
    let task = format!("{}/{depth:0>5}-{:.7}", Source::Commits, commit.id);
    Ok(Ok(Studied { is_in_history: change.is_in_history(&before), before, change, suite, task }))
}

async fn make_task(
    run: &Run<'_>,
    commit: &Commit,
    first: &First,
) -> Result<Result<String, Dropped>> {
    let miner = run.miner;
    let owned = (miner.origin.source.clone(), commit.clone(), miner.overrides.clone());
    let Studied { before, change, mut suite, task, is_in_history } =
        keep!(blocking(move || study(&owned.0, &owned.1, &owned.2)).await?);
    let likeness = change.likeness();
    if miner.dir.join(&task).exists() {
        return Ok(Ok(task));
    } else if run.has_like(&likeness) {
        return Ok(Err(Reason::Repeat.into()));
    }
    suite.results = suite.results.filter(|_| !first.goes_by_status);
    let (scope, repository) = (
        miner.scope(Source::Commits, &commit.id),
        miner.repository(&before.commit, suite.setup.clone()),
    );
    // The agent then gets the files without their history.
    let repository =
        if is_in_history { Arc::new(repository.starting_from(Vec::new())) } else { repository };
    let trial = Trial { miner, repository, suite, timeout: first.timeout };
    let comparing = async |attempt: &Attempt| compare(&trial, attempt, &change).await;
    let mut found = keep!(trial.job((&scope, "tests"), Key::of([&commit.id]), comparing).await?);
    run.leave_out_flaky(&found.flaky, [&mut found.failing, &mut found.passing]);
    if found.failing.is_empty() {
        return Ok(Err(Reason::Flaky.into()));
    }

    let fairness = Fairness::of(&change, &before);
    let brief = keep!(match miner.writer {
        Some(writer) => {
            let material = Material {
                message: commit.message.clone(),
                ..Material::of(&change, &found.failing, &found.output)
            };
            miner.write_brief(writer, &scope, material, &fairness).await?
        }
        None => message::of_commit(&commit.message, &fairness),
    });
    let folder = Folder {
        brief: &brief,
        config: Config { date: Some(commit.date), ..trial.config(&task, found.seconds) },
        change: Some(&change),
        start: is_in_history.then_some(b"\n"),
        tests: trial.suite.results.map(|_| [&*found.failing, &found.passing]),
        ..Folder::default()
    };
    run.write(task, likeness, &folder)
}

/// Runs the commit's tests with its fix and without. Most candidates that are dropped take one run of each.
async fn compare(
    trial: &Trial<'_>,
    attempt: &Attempt<'_>,
    change: &Change,
) -> Result<Result<Finding, Dropped>> {
    if let Some(products) = trial.repository.snapshot(attempt).await?.products() {
        let fix = change.fix.clone();
        if let Some(copy) = blocking(move || releases::copy_of(&fix, &products)).await {
            return Ok(Err(Reason::LaterRelease.because(copy.display().to_string())));
        }
    }
    let dir = attempt.work.workspace();
    folder::write_change(change, &dir)?;
    let (hidden, solution) = (dir.join(HIDDEN), Solution::Diff(dir.join(SOLUTIONS[1])));
    let mut after = keep!(trial.start(attempt, Subject::Solution(&solution), Some(&hidden)).await?);
    if after.always_passing().is_empty() {
        return Ok(Err(Reason::TestsFail.because(after.output)));
    }
    let mut before = keep!(trial.start(attempt, Subject::Untouched, Some(&hidden)).await?);
    if !after.always_passing().iter().any(|name| before.always_fails(name)) {
        return Ok(Err(Reason::NoFailingTest.into()));
    }
    keep!(after.repeat(RUNS).await?);
    keep!(before.repeat(RUNS).await?);
    let passing = after.always_passing();
    Ok(Ok(Finding {
        failing: passing.iter().filter(|name| before.always_fails(name)).cloned().collect(),
        passing: passing.intersection(&before.always_passing()).cloned().collect(),
        flaky: &after.flaky() | &before.flaky(),
        seconds: after.seconds,
        output: before.output,
        ..Finding::default()
    }))
}
