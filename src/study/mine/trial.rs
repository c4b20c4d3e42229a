//! Runs a repository's tests as a task's check would, to learn which of them tell a fix from no fix.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::miner::Miner;
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::store::hash::Key;
use crate::base::store::layout::TaskScope;
use crate::base::text::{self, pattern};
use crate::formats::test_results::{Results, Status};
use crate::judge::{CheckedCopy, Subject};
use crate::mining::folder::Config;
use crate::mining::reason::{Dropped, Reason};
use crate::mining::suite::Suite;
use crate::runtime::{Attempt, Job, JobKind};
use crate::sandbox::Exit;
use crate::tasks::repository::{self, Repository, diagnosis};
use crate::tasks::{CheckCommand, Environment, Task};

/// A test counts only if it ends the same way in so many runs.
pub const RUNS: usize = 3;
/// The one test of a command that reports none.
const WHOLE_COMMAND: &str = "the test command";
const MAX_OUTPUT: usize = 5_000;
/// The time for the first run of a repository's tests.
const FIRST_TIMEOUT: Duration = Duration::from_secs(1800);
const HINT: &str = "give the commands that your CI uses, as --setup 'COMMAND' and --test 'COMMAND'";

pattern!(
    OF_A_PASS,
    r"\.\.\. ok$|--- PASS|^=== (RUN|PAUSE|CONT)|^\s*(ok \d|[✓✔√])|^[.sxF]+ *(\[ *\d+%\])?$"
);

/// A suite in one revision of the repository.
pub struct Trial<'a> {
    pub miner: &'a Miner<'a>,
    pub repository: Arc<Repository>,
    pub suite: Suite,
    pub timeout: Duration,
}

/// The runs of the tests in one copy.
pub struct Runs<'a> {
    trial: &'a Trial<'a>,
    attempt: &'a Attempt<'a>,
    copy: CheckedCopy<'a>,
    results: Vec<Results>,
    /// The end of what the first run printed.
    pub output: String,
    /// The time of the first run.
    pub seconds: f64,
}

/// What a trial has found.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// The tests that fail without the fix and pass with it.
    pub failing: Vec<String>,
    /// Those that pass both ways.
    pub passing: Vec<String>,
    pub flaky: BTreeSet<String>,
    /// How many tests were skipped in a revision as it is.
    pub skipped: usize,
    /// The end of what the tests print without the fix.
    pub output: String,
    /// The time of one run.
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    trial: Result<Finding, Dropped>,
}

impl<'a> Trial<'a> {
    /// Gives the stored result of `work`. A failed set-up is not kept, since a passing fault may have caused it.
    pub async fn job(
        &self,
        (scope, label): (&TaskScope, &str),
        inputs: Key,
        work: impl AsyncFn(&Attempt) -> Result<Result<Finding, Dropped>>,
    ) -> Result<Result<Finding, Dropped>> {
        let runtime = self.miner.runtime;
        let inputs = (inputs.with(self.repository.fingerprint()).with(&self.suite.test))
            .with(format!("{:?}", self.suite.results))
            .with(runtime.conditions.of_programs.fingerprint());
        let job = Job { expected: false, ..Job::new(scope, JobKind::Verdict, label, inputs) };
        // A failure here is the candidate's, and must not count towards stopping the run.
        let or_dropped = |error: Error, reason: Reason| match error.kind {
            Kind::Failed => Ok(Stored {
                trial: Err(reason.because(
                    error.with_hint().replace(&format!(" ({})", repository::MEND_SETUP), ""),
                )),
            }),
            _ => Err(error),
        };
        let work = async |attempt: &Attempt| {
            if let Err(error) = self.repository.snapshot(attempt).await {
                return or_dropped(error, Reason::SetupFails);
            }
            work(attempt)
                .await
                .map(|trial| Stored { trial })
                .or_else(|error| or_dropped(error, Reason::TestsFail))
        };
        let trial = runtime.run(&job, work).await?.result.trial;
        match &trial {
            Err(dropped) if dropped.reason == Reason::SetupFails || label == "first" => {
                runtime.set_aside(&job.dir, &dropped.reason.to_string()).map(|()| trial)
            }
            _ => Ok(trial),
        }
    }

    /// Makes a copy with `subject` and the files of `hidden`, and runs the tests once.
    pub async fn start<'r>(
        &'r self,
        attempt: &'r Attempt<'r>,
        subject: Subject<'_>,
        hidden: Option<&Path>,
    ) -> Result<Result<Runs<'r>, Dropped>> {
        let check = CheckCommand {
            command: self.suite.test.clone(),
            hidden: hidden.filter(|dir| dir.exists()).map(Path::to_owned),
            timeout: self.timeout,
            results: self.suite.results,
            tests: None,
            ignores_test_edits: true,
        };
        let environment = Environment::Repository(Arc::clone(&self.repository));
        let task = Task { environment, is_offline: true, ..Task::default() };
        let copy = CheckedCopy::of(attempt, &check, &task, subject).await?;
        let mut runs = Runs {
            trial: self,
            attempt,
            copy,
            results: Vec::new(),
            output: String::new(),
            seconds: 0.0,
        };
        Ok(runs.repeat(1).await?.map(|()| runs))
    }

    /// Runs the tests of the revision as it is, `times` over. If it gives `Ok`, some pass each time.
    pub async fn untouched(
        &self,
        scope: &TaskScope,
        times: usize,
    ) -> Result<Result<Finding, Dropped>> {
        let work = async |attempt: &Attempt| {
            let mut runs = keep!(self.start(attempt, Subject::Untouched, None).await?);
            if !runs.always_passing().is_empty() {
                keep!(runs.repeat(times).await?);
            }
            Ok(match Vec::from_iter(runs.always_passing()) {
                none if none.is_empty() => Err(Reason::TestsFail.because(runs.output)),
                passing => Ok(Finding {
                    passing,
                    flaky: runs.flaky(),
                    skipped: runs.results[0].values().filter(|it| **it == Status::Skipped).count(),
                    seconds: runs.seconds,
                    ..Finding::default()
                }),
            })
        };
        self.job((scope, "first"), Key::of([times.to_string()]), work).await
    }

    /// The `task.toml` of the task `id`, whose tests have taken `seconds`.
    pub fn config(&self, id: &str, seconds: f64) -> Config {
        Config {
            check: self.suite.test.clone(),
            results: self.suite.results,
            timeout: Some(((seconds / 60.0).ceil() as u64).max(1) * 600),
            ignore_test_edits: Some(true),
            ..self.miner.config(id, &self.repository)
        }
    }
}

impl<'a> Miner<'a> {
    /// Runs the tests of `repository` before any candidate's, so that a suite that cannot run is found at once.
    /// A command of the user's that reports no test is then judged by its exit status.
    pub(super) async fn try_suite(
        &'a self,
        scope: &TaskScope,
        (repository, suite): (Arc<Repository>, Suite),
        times: usize,
    ) -> Result<Result<(Trial<'a>, Finding)>> {
        console::talk(format!("Trying the tests of {:.12}: {}", repository.commit, suite.test));
        let mut trial = Trial { miner: self, repository, suite, timeout: FIRST_TIMEOUT };
        let mut first = trial.untouched(scope, times).await?;
        let has_no_pass = first.as_ref().is_err_and(|dropped| dropped.reason == Reason::TestsFail);
        if has_no_pass && self.overrides.test.is_some() && trial.suite.results.take().is_some() {
            first = trial.untouched(scope, times).await?;
        }
        if let Ok(Finding { passing, skipped, seconds, .. }) = &first {
            let skipped = (*skipped > 0)
                .then(|| format!(" It skips {skipped}: if your CI runs those, {HINT}."));
            console::talk(format!(
                "A run takes {}, and passes {}.{}\nEach revision's set-up is kept in `{}`, which may grow to gigabytes. You may delete it between commands.",
                text::duration(Duration::from_secs_f64(*seconds)),
                text::count(passing.len(), "test"),
                skipped.unwrap_or_default(),
                self.settings.show(&self.settings.cache_dir())
            ));
        }
        Ok(first.map(|first| (trial, first)).map_err(|Dropped { reason, detail }| {
            let what = if reason == Reason::TestsFail {
                "no test passes".to_owned()
            } else {
                reason.to_string()
            };
            Error::fatal(format!("{what}, so no task can be made:\n{detail}")).hint(HINT)
        }))
    }
}

pub fn no_suite() -> Error {
    Error::fatal("no tests were found that harness2 knows how to run; it knows Python, JavaScript, TypeScript, Rust and Go").hint(HINT)
}

impl Runs<'_> {
    /// Runs the tests until they have run `times` in all.
    pub async fn repeat(&mut self, times: usize) -> Result<Result<(), Dropped>> {
        while self.results.len() < times {
            let started = Instant::now();
            let (ended, mut results) = self.copy.run().await?;
            let (seconds, counter) = (started.elapsed().as_secs_f64(), &self.trial.miner.test_runs);
            counter.update(|(runs, sum)| (runs + 1, sum + seconds));
            let (own, printed) =
                (self.copy.work.workspace(), [&*ended.stderr, &ended.stdout].join("\n"));
            let telling =
                Vec::from_iter(printed.lines().filter(|line| !OF_A_PASS.is_match(line))).join("\n");
            let mut output =
                text::tail(telling.trim(), MAX_OUTPUT).replace(&*own.to_string_lossy(), ".");
            if ended.exit == Exit::Stopped {
                return Ok(Err(Reason::TooSlow.because(format!(
                    "{output}\nThey were ended after {}.",
                    text::duration(self.trial.timeout)
                ))));
            }
            if self.trial.suite.results.is_none() {
                let status =
                    if ended.exit == Exit::Code(0) { Status::Passed } else { Status::Failed };
                results.insert(WHOLE_COMMAND.to_owned(), status);
            }
            if !results.values().any(|status| *status == Status::Passed) {
                let found = diagnosis::of(&ended, self.attempt.sandbox(), self.copy.work.path());
                output += &format!("\nThe command {}.", ended.exit);
                output.extend(
                    found.map(|found| format!(" If it lacks something, {}.", found.advice)),
                );
            }
            if self.results.is_empty() {
                (self.output, self.seconds) = (output, seconds);
            }
            self.results.push(results);
        }
        Ok(Ok(()))
    }

    fn count(&self, name: &str, status: Status) -> usize {
        self.results.iter().filter(|results| results.get(name) == Some(&status)).count()
    }

    pub fn always_passing(&self) -> BTreeSet<String> {
        let first = self.results.iter().take(1).flat_map(Results::keys);
        first
            .filter(|name| self.count(name, Status::Passed) == self.results.len())
            .cloned()
            .collect()
    }

    /// Whether the test has failed each time. One that is not reported has, as after an error of the build.
    pub fn always_fails(&self, name: &str) -> bool {
        self.count(name, Status::Passed) + self.count(name, Status::Skipped) == 0
    }

    pub fn reports_failure_of(&self, name: &str) -> bool {
        self.count(name, Status::Failed) > 0
    }

    /// The tests that have both passed and failed.
    pub fn flaky(&self) -> BTreeSet<String> {
        let names =
            self.results.iter().flat_map(Results::keys).filter(|name| *name != WHOLE_COMMAND);
        names
            .filter(|name| self.count(name, Status::Passed) > 0 && self.reports_failure_of(name))
            .cloned()
            .collect()
    }
}
