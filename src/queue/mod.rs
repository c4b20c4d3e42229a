//! The queue owns scheduling: slots, priority, retries and the decision log.
//!
//! Every paid step is a job. A finished one is a folder that was committed by one rename, so
//! asking for it again costs nothing. A fault is never stored.

mod job;
mod log;
mod progress;
mod slots;
mod worker;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::sync::CancellationToken;

pub use self::job::{Attempt, Done, Job, JobKind};
use self::log::DecisionLog;
use self::progress::Progress;
use self::slots::Slots;
pub use self::worker::{Route, Run, Worker};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::gateway::{Gateway, Notice};
use crate::model::Spend;
use crate::sandbox::Environment;
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::Layout;
use crate::store::lock::Lock;
use crate::store::scratch::Scratch;

const MAX_ATTEMPTS: u32 = 3;
const DEFAULT_PROVIDER_RETRIES: u32 = 6;
/// After this many tasks in a row have lost a job of one kind, the next would only lose more.
const MAX_FAILING_TASKS: usize = 3;

pub struct Options {
    /// The command that the queue serves. One of each may work on a run at a time.
    pub command: &'static str,
    pub command_line: String,
    pub slots: usize,
    /// Report each finished job where there is no terminal to draw a bar on.
    pub verbose: bool,
    pub interrupt: CancellationToken,
}

pub struct Queue {
    drafts: std::path::PathBuf,
    slots: Slots,
    gateway: Gateway,
    environment: Environment,
    scratch: Scratch,
    log: Arc<DecisionLog>,
    progress: Arc<Progress>,
    interrupt: CancellationToken,
    halted: RefCell<Option<Error>>,
    /// The kind and task of each job given up since the last success of that kind.
    failing: RefCell<Vec<(JobKind, String)>>,
    executed: RefCell<Vec<JobKind>>,
    spent: Cell<Spend>,
    _lock: Lock,
}

impl Queue {
    pub async fn open(layout: &Layout, settings: &Settings, options: Options) -> Result<Self> {
        let lock = Lock::acquire(
            &layout.run_dir().join(format!("{}.lock", options.command)),
            &options.command_line,
        )?;
        let drafts = layout.drafts_dir(options.command);
        files::rebuild_dir(&drafts, |_| Ok(()))?;
        let log = Arc::new(DecisionLog::open(&layout.run_dir().join("decisions.jsonl"))?);
        log.record("opened", json!({"command": options.command, "slots": options.slots}));
        let progress = Arc::new(Progress::new(options.verbose));
        let observer = {
            let (log, progress) = (Arc::clone(&log), Arc::clone(&progress));
            move |job: &str, notice| observe(&log, &progress, job, notice)
        };
        let retries =
            settings.parse("HARNESS2_PROVIDER_RETRIES")?.unwrap_or(DEFAULT_PROVIDER_RETRIES);
        Ok(Self {
            drafts,
            slots: Slots::new(options.slots),
            gateway: Gateway::start(retries, observer).await?,
            environment: Environment::new(settings),
            scratch: Scratch::create(&settings.scratch_dir())?,
            log,
            progress,
            interrupt: options.interrupt,
            halted: RefCell::default(),
            failing: RefCell::default(),
            executed: RefCell::default(),
            spent: Cell::default(),
            _lock: lock,
        })
    }

    /// Gives the job's stored result, or does `work` in a slot and stores what it returns.
    pub async fn run<T: Serialize + DeserializeOwned>(
        &self,
        job: &Job,
        work: impl AsyncFn(&Attempt) -> Result<T>,
    ) -> Result<Done<T>> {
        match Done::load(&job.dir) {
            Ok(Some(done)) => {
                self.progress.reused(job);
                return Ok(done);
            }
            Ok(None) => {}
            Err(damage) => {
                console::warn(format!("{} is done again: {damage}", job.run_id));
                self.set_aside(&job.dir, &damage.message).inspect_err(|error| self.halt(error))?;
            }
        }
        let _slot = self.slots.acquire(job.priority).await;
        let mut number = 0;
        loop {
            self.require_running()?;
            number += 1;
            let error = match self.attempt(job, number, &work).await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if error.kind != Kind::Transient || number == MAX_ATTEMPTS {
                return Err(self.give_up(job, error));
            }
            console::talk(format!("{}: {error}; trying again", job.run_id));
        }
    }

    async fn attempt<T: Serialize>(
        &self,
        job: &Job,
        number: u32,
        work: &impl AsyncFn(&Attempt) -> Result<T>,
    ) -> Result<Done<T>> {
        files::require_space(&self.drafts)?;
        let attempt = Attempt::new(self, job, number == MAX_ATTEMPTS)?;
        self.log.record("started", json!({"job": job.run_id, "kind": job.kind, "attempt": number, "priority": job.priority}));
        let started = Instant::now();
        let result = work(&attempt).await;
        let spend = attempt.spend();
        self.spent.set(self.spent.get() + spend);
        let done = match result {
            Ok(result) => attempt.commit(result, started.elapsed()).await,
            Err(error) => Err(error),
        };
        match &done {
            Ok(_) => {
                self.log.record("finished", json!({"job": job.run_id, "usage": spend}));
                self.failing.borrow_mut().retain(|(kind, _)| *kind != job.kind);
                self.executed.borrow_mut().push(job.kind);
                self.progress.finished(job);
            }
            Err(error) => self.log.record(
                "discarded",
                json!({"job": job.run_id, "reason": error.message, "usage": spend}),
            ),
        }
        done
    }

    fn give_up(&self, job: &Job, error: Error) -> Error {
        if error.ends_run() {
            self.halt(&error);
            return error;
        }
        let mut failing = self.failing.borrow_mut();
        let failure = (job.kind, job.task.clone());
        if !failing.contains(&failure) {
            failing.push(failure);
        }
        if failing.iter().filter(|(kind, _)| *kind == job.kind).count() >= MAX_FAILING_TASKS {
            let message =
                format!("{MAX_FAILING_TASKS} tasks in a row met a fault. The last: {error}");
            self.halt(&Error { kind: Kind::Fatal, message, hint: error.hint.clone() });
        }
        Error { kind: Kind::Failed, ..error }
    }

    /// Starts no more jobs. Those that are running are paid for, and may finish.
    pub fn halt(&self, error: &Error) {
        if self.halted.borrow().is_none() {
            self.log.record("stopped", json!({"reason": error.message}));
            self.halted.replace(Some(error.clone()));
        }
    }

    pub fn require_running(&self) -> Result<()> {
        if self.interrupt.is_cancelled() {
            return Err(interrupted());
        }
        self.halted.borrow().clone().map_or(Ok(()), Err)
    }

    /// Moves a finished job out of the way, so that it is done anew when next asked for.
    pub fn set_aside(&self, dir: &std::path::Path, reason: &str) -> Result<()> {
        self.log.record("set_aside", json!({"folder": files::name_of(dir), "reason": reason}));
        job::set_aside(dir)
    }

    /// Adds a decision of the caller's to the log.
    pub fn decide(&self, decision: &str, details: serde_json::Value) {
        self.log.record(decision, details);
    }

    /// Adds to the number of jobs that progress is measured against.
    pub fn expect(&self, jobs: usize) {
        self.progress.expect(jobs);
    }

    /// How many jobs of a kind this process has finished.
    pub fn executed(&self, kind: JobKind) -> usize {
        self.executed.borrow().iter().filter(|executed| **executed == kind).count()
    }

    /// What this process has spent, discarded attempts included.
    pub fn spent(&self) -> Spend {
        self.spent.get()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.progress.close();
        std::fs::remove_dir(&self.drafts).ok();
    }
}

fn interrupted() -> Error {
    Error::new(Kind::Interrupted, "interrupted")
}

fn observe(log: &DecisionLog, progress: &Progress, job: &str, notice: Notice) {
    match notice {
        Notice::Spent(spend) => progress.spent(spend),
        Notice::Waiting { delay, why } => {
            log.record(
                "waiting",
                json!({"job": job, "seconds": delay.as_secs_f64(), "reason": why}),
            );
            console::talk(format!("{why}; asking again in {:.1} s", delay.as_secs_f64()));
        }
        Notice::Dropped { model, parameter } => {
            log.record("dropped_parameter", json!({"model": model, "parameter": parameter}));
            console::warn(format!(
                "`{model}` does not take the parameter for {parameter}, so it runs without"
            ));
        }
    }
}
