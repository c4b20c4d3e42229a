//! Makes a task of each planted bug that a passing test catches.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::record::Source;
use super::run::Run;
use super::trial::{Finding, RUNS, Trial, no_suite};
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::{console, text};
use crate::judge::Subject;
use crate::mining::bugs::{self, Bug};
use crate::mining::change::{Change, Edit};
use crate::mining::fairness::Fairness;
use crate::mining::folder::{Config, Folder};
use crate::mining::prompts::Material;
use crate::mining::reason::{Dropped, Reason};
use crate::mining::revision::Revision;
use crate::mining::suite::{self, Suite};
use crate::mining::{message, releases};
use crate::runtime::Attempt;
use crate::tasks::Solution;
use crate::tasks::custom::START;

/// A file gets no more bugs once so many have gone uncaught, and none was caught.
const MAX_UNCAUGHT: usize = 10;
/// A bug that fails more tests than these, and more than half of all, is found without any search.
const MANY_TESTS: usize = 20;
const MAX_CANDIDATES: usize = 5_000;

pub async fn mine(run: &Run<'_>) -> Result<()> {
    let (miner, origin) = (run.miner, run.miner.origin);
    let revision = Revision::of(&origin.source, &origin.head)?;
    let tests = revision.test_files();
    let language = suite::main_language(&tests)
        .or_else(|| suite::main_language(&Vec::from_iter(revision.paths())));
    let language = language.ok_or_else(|| {
        Error::fatal("bugs can be planted only in Python, JavaScript, TypeScript, Rust and Go")
            .hint("`harness2 mine commits --test COMMAND` takes any language")
    })?;
    let suite = Suite::of(&revision, (&revision, &tests), miner.overrides).ok_or_else(no_suite)?;
    // As in the tasks, the tests get no history.
    let repository =
        Arc::new(miner.repository(&origin.head, suite.setup.clone()).starting_from(Vec::new()));
    let (trial, mut sound) = miner
        .try_suite(&miner.scope(Source::Bugs, &origin.head), (repository, suite), RUNS)
        .await??;
    run.leave_out_flaky(&sound.flaky, [&mut sound.failing, &mut sound.passing]);
    let trial =
        Trial { timeout: Duration::from_secs_f64((5.0 * sound.seconds).max(20.0)), ..trial };

    let found = bugs::find(&revision, language);
    console::talk(format!("{} can take a bug.", text::count(found.len(), "place")));
    let known = run.known();
    let uncaught = RefCell::new(HashMap::<&str, Option<usize>>::new());
    let is_tested =
        |bug: &&Bug| uncaught.borrow().get(&*bug.path).copied().flatten() < Some(MAX_UNCAUGHT);
    let entries = found
        .iter()
        .filter(|bug| !known.contains_key(&bug.id))
        .filter(is_tested)
        .take(MAX_CANDIDATES);
    let entries =
        entries.map(|bug| (bug.id.clone(), format!("{}, line {}", bug.path, bug.line), bug));
    run.expect(MAX_CANDIDATES);
    run.go_through(entries, known.len(), async |bug| {
        let made = make_task(run, (&trial, &sound), &revision, bug).await?;
        let mut uncaught = uncaught.borrow_mut();
        let count = uncaught.entry(&bug.path).or_insert(Some(0));
        *count = match &made {
            Ok(_) => None,
            Err(dropped) => {
                count.map(|count| count + usize::from(dropped.reason == Reason::NotCaught))
            }
        };
        Ok(made)
    })
    .await
}

async fn make_task(
    run: &Run<'_>,
    (trial, sound): (&Trial<'_>, &Finding),
    revision: &Revision,
    bug: &Bug,
) -> Result<Result<String, Dropped>> {
    let (miner, task) = (run.miner, format!("{}/{:.10}", Source::Bugs, bug.id));
    let (dir, scope) = (miner.dir.join(&task), miner.scope(Source::Bugs, &bug.id));
    if dir.exists() {
        return Ok(Ok(task));
    }
    let text = bugs::text_of(revision, &bug.path);
    let fix =
        bug.fix(&text.ok_or_else(|| Error::failed(format!("git could not read `{}`", bug.path)))?);
    let planting =
        Edit { path: fix.path.clone(), old: fix.new.clone(), new: fix.old.clone() }.diff();
    let trying = async |attempt: &Attempt| try_bug((trial, sound), attempt, &fix, &planting).await;
    let mut found = keep!(trial.job((&scope, "tests"), Key::of([&planting]), trying).await?);
    found.passing = Vec::from_iter(
        sound.passing.iter().filter(|name| found.failing.binary_search(name).is_err()).cloned(),
    );

    let change = Change { solution: fix.diff().into(), fix: vec![fix], ..Change::default() };
    let brief = match miner.writer {
        Some(writer) => {
            let material = Material {
                is_planted: true,
                ..Material::of(&change, &found.failing, &found.output)
            };
            keep!(
                miner
                    .write_brief(writer, &scope, material, &Fairness::of(&change, revision))
                    .await?
            )
        }
        None if trial.suite.results.is_none() => {
            message::of_bug(std::slice::from_ref(&trial.suite.test))
        }
        None => message::of_bug(&found.failing),
    };
    let folder = Folder {
        brief: &brief,
        config: Config {
            planted: Some(true),
            group: bug.path.clone(),
            ..trial.config(&task, sound.seconds)
        },
        change: Some(&change),
        start: Some(planting.as_bytes()),
        tests: trial.suite.results.map(|_| [&*found.failing, &found.passing]),
        ..Folder::default()
    };
    folder.write(&dir).map(|()| Ok(task))
}

async fn try_bug(
    (trial, sound): (&Trial<'_>, &Finding),
    attempt: &Attempt<'_>,
    fix: &Edit,
    planting: &str,
) -> Result<Result<Finding, Dropped>> {
    let diff = attempt.work.workspace().join(START);
    files::write(&diff, planting)?;
    let mut runs =
        keep!(trial.start(attempt, Subject::Solution(&Solution::Diff(diff)), None).await?);
    let failing = Vec::from_iter(sound.passing.iter().filter(|name| runs.always_fails(name)));
    if failing.is_empty() {
        return Ok(Err(Reason::NotCaught.into()));
    }
    let is_most = failing.len() > MANY_TESTS.max(sound.passing.len() / 2);
    if is_most || !failing.iter().any(|name| runs.reports_failure_of(name)) {
        return Ok(Err(Reason::BreaksAll.into()));
    }
    let products = trial.repository.snapshot(attempt).await?.products();
    if let Some(copy) =
        products.and_then(|products| releases::copy_of(std::slice::from_ref(fix), &products))
    {
        return Ok(Err(Reason::LaterRelease.because(copy.display().to_string())));
    }
    // These tests were steady on the sound code, so several do not fail at once by chance.
    if failing.len() < RUNS {
        keep!(runs.repeat(2).await?);
    }
    // The task is set up with the bug in place, which a set-up that builds the code may not survive.
    trial.repository.starting_from(planting.into()).snapshot(attempt).await?;
    let failing =
        Vec::from_iter(failing.into_iter().filter(|name| runs.always_fails(name)).cloned());
    Ok(match failing.is_empty() {
        true => Err(Reason::Flaky.into()),
        false => Ok(Finding { failing, output: runs.output, ..Finding::default() }),
    })
}
