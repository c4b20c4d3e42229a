//! Runs one job: reads its result from disk if it is there, or else works in a slot, with retries.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::attempt::Attempt;
use super::job::{Done, Job};
use super::options::FailureMode;
use super::queue::Runtime;
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::store::files;
use crate::base::store::lock::Claim;

const MAX_EXCUSED: u32 = 5;
/// How many seconds a job waits for a shortage to pass, before that stops the run.
const SHORTAGE_SECONDS: u32 = 10;
const CLAIM_POLL: Duration = Duration::from_millis(200);
/// The run halts when this many tasks in a row have given up a job of the same kind.
const MAX_FAILING_TASKS: usize = 3;

#[derive(Default)]
struct Tries {
    counted: u32,
    /// Attempts that met a lost node or a shortage. They do not use up the job's retries.
    excused: u32,
    shortages: u32,
}

impl Runtime {
    /// Gives the job's stored result, or does `work` in a slot and stores what it returns.
    pub async fn run<T: Serialize + DeserializeOwned>(
        &self,
        job: &Job,
        work: impl AsyncFn(&Attempt) -> Result<T>,
    ) -> Result<Done<T>> {
        if let Some(done) = self.stored(job)? {
            return Ok(done);
        }
        let _slot = self.slots.acquire(self.pace.priority(job)).await;
        let _listing = self.progress().list(job);
        let _claim = self.claim(job).await?;
        if let Some(done) = self.stored(job)? {
            return Ok(done);
        }
        let mut tries = Tries::default();
        loop {
            // Jobs that keep running short together may each fit alone.
            let turn =
                OptionFuture::from((tries.shortages > 1).then(|| self.lone_turn.lock())).await;
            self.require_may_start(job)?;
            let mut error = match self.attempt(job, &work, &mut tries).await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            // If a job that ran alone freed the disk by ending, it would only fill it again.
            let is_alone = self.width() == 1 || turn.is_some();
            let is_too_small = error.kind == Kind::DiskFull && is_alone && !self.is_short();
            if error.is_shortage() && !is_too_small && self.shortage_passes().await {
                (tries.counted, tries.excused) =
                    (tries.counted.saturating_sub(1), tries.excused + 1);
                (tries.shortages, error.kind) = (tries.shortages + 1, Kind::Transient);
            }
            let has_tries_left =
                tries.counted < self.retries().attempts() && tries.excused <= MAX_EXCUSED;
            if error.kind != Kind::Transient || !has_tries_left {
                return Err(self.give_up(job, error));
            }
            console::talk(format!("{}: {error}; trying again", job.run_id));
        }
    }

    fn is_short(&self) -> bool {
        self.services.sandbox.is_short() || files::require_space(&self.services.drafts).is_err()
    }

    async fn shortage_passes(&self) -> bool {
        for _ in 0..SHORTAGE_SECONDS {
            self.abort().run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
            if !self.is_short() {
                return true;
            }
        }
        false
    }

    fn stored<T: DeserializeOwned>(&self, job: &Job) -> Result<Option<Done<T>>> {
        match Done::load(&job.dir) {
            Ok(done) => Ok(done.inspect(|done| {
                self.progress().reused(job);
                self.pace.finished(job, done.usage, done.wall_clock_seconds);
            })),
            Err(damage) => {
                console::warn(format!("{} is done again: {damage}", job.run_id));
                self.set_aside(&job.dir, &damage.message).inspect_err(|error| self.halt(error))?;
                Ok(None)
            }
        }
    }

    /// Waits while the job is being done elsewhere, so that it is paid for once.
    async fn claim(&self, job: &Job) -> Result<Claim> {
        let path = self.claims.join(files::name_of(&job.dir));
        loop {
            self.require_may_start(job)?;
            let claim = match Claim::try_take(&path) {
                Err(error) if error.is_shortage() && self.shortage_passes().await => {
                    Claim::try_take(&path)
                }
                claim => claim,
            };
            match claim.inspect_err(|error| self.halt(error))? {
                None => tokio::time::sleep(CLAIM_POLL).await,
                Some(claim) => return Ok(claim),
            }
        }
    }

    fn require_may_start(&self, job: &Job) -> Result<()> {
        let is_free_to_run = job.role.is_none() && !self.services.stop.abort.is_cancelled();
        match self.require_running() {
            // A cap on spend is no reason to leave free work undone.
            Err(stop) if stop.is_capped() && is_free_to_run => Ok(()),
            Err(stop) => Err(stop),
            Ok(()) => self.pace.require_time_for(job).inspect_err(|error| self.halt(error)),
        }
    }

    async fn attempt<T: Serialize>(
        &self,
        job: &Job,
        work: &impl AsyncFn(&Attempt) -> Result<T>,
        tries: &mut Tries,
    ) -> Result<Done<T>> {
        tries.counted += 1;
        let number = tries.counted;
        files::require_space(&self.services.drafts)?;
        let attempt = Attempt::new(&self.services, job, number)?;
        self.progress().moved(job, number, true, None);
        let reason = if number == 1 && tries.excused == 0 {
            "it had the highest priority of those that were ready"
        } else {
            "its last attempt met a fault"
        };
        let evidence = json!({"job": job.run_id, "kind": job.kind, "attempt": number, "priority": job.urgency.priority});
        self.log_decision("started", reason, evidence);
        let started = Instant::now();
        let result = work(&attempt).await;
        if attempt.has_lost_node.get() {
            (tries.counted, tries.excused) = (number - 1, tries.excused + 1);
        }
        let spend = attempt.spend();
        self.spent.set(self.spent.get() + spend);
        let done = match result {
            Ok(result) => attempt.commit(result, started).await,
            Err(error) => Err(error),
        };
        let done = done.inspect_err(|error| {
            let evidence = json!({"job": job.run_id, "attempt": number, "usage": spend});
            self.log_decision("discarded", &error.message, evidence);
            if error.is_capped() && spend.calls > 0 {
                self.cut_short.borrow_mut().insert(job.run_id.clone());
            }
        })?;
        let seconds = done.wall_clock_seconds;
        self.pace.finished(job, spend, seconds);
        let evidence = json!({"job": job.run_id, "usage": spend, "seconds": seconds});
        self.log_decision("finished", "its result is stored", evidence);
        self.failing.borrow_mut().retain(|(kind, _)| *kind != job.kind);
        self.executed.borrow_mut().push(job.kind);
        self.progress().finished(job);
        Ok(done)
    }

    fn give_up(&self, job: &Job, error: Error) -> Error {
        if error.ends_run() {
            self.halt(&error);
            return error;
        }
        self.progress().failed(job, &error.message);
        self.pace.count_off(job);
        if self.retries().mode == FailureMode::FailFast {
            let message = format!("{} failed, and the run is to fail fast: {error}", job.run_id);
            self.halt(&Error { kind: Kind::Fatal, message, hint: error.hint.clone() });
        }
        let mut failing = self.failing.borrow_mut();
        let failure = (job.kind, job.task.clone());
        if !failing.contains(&failure) {
            failing.push(failure);
        }
        if failing.iter().filter(|(kind, _)| *kind == job.kind).count() >= MAX_FAILING_TASKS {
            let message =
                format!("{MAX_FAILING_TASKS} tasks in a row met a fault. The last: {error}");
            self.halt(&Error { kind: Kind::RepeatedFaults, message, hint: error.hint.clone() });
        }
        Error { kind: Kind::Failed, ..error }
    }
}
