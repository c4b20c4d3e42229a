//! One job's way through the queue: from disk if it is there, else in a slot, with retries.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Attempt, Done, FailureMode, Job, Queue};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::store::files;
use crate::store::lock::Claim;

const MAX_NODE_LOSSES: u32 = 5;
const CLAIM_POLL: Duration = Duration::from_millis(200);
/// After this many tasks in a row have lost a job of one kind, the next would only lose more.
const MAX_FAILING_TASKS: usize = 3;

#[derive(Default)]
struct Tries {
    counted: u32,
    /// A lost node is not the job's fault, so these come on top of its retries.
    on_lost_nodes: u32,
}

impl Queue {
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
        let _seat = self.notices.progress.seat(job);
        let _claim = self.claim(job).await?;
        if let Some(done) = self.stored(job)? {
            return Ok(done);
        }
        let mut tries = Tries::default();
        loop {
            self.require_may_start(job)?;
            let error = match self.attempt(job, &work, &mut tries).await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if error.kind != Kind::Transient
                || tries.counted >= self.retries.attempts()
                || tries.on_lost_nodes > MAX_NODE_LOSSES
            {
                return Err(self.give_up(job, error));
            }
            console::talk(format!("{}: {error}; trying again", job.run_id));
        }
    }

    fn stored<T: DeserializeOwned>(&self, job: &Job) -> Result<Option<Done<T>>> {
        match Done::load(&job.dir) {
            Ok(done) => Ok(done.inspect(|done| {
                self.notices.progress.reused(job);
                self.pace.finished(job, done.usage, done.wall_clock_seconds);
            })),
            Err(damage) => {
                console::warn(format!("{} is done again: {damage}", job.run_id));
                self.set_aside(&job.dir, &damage.message).inspect_err(|error| self.halt(error))?;
                Ok(None)
            }
        }
    }

    /// Waits while a shared job is being done elsewhere, so that it is paid for once.
    async fn claim(&self, job: &Job) -> Result<Option<Claim>> {
        if !job.is_shared {
            return Ok(None);
        }
        let path = self.claims.join(files::name_of(&job.dir));
        loop {
            self.require_may_start(job)?;
            match Claim::try_take(&path).inspect_err(|error| self.halt(error))? {
                None => tokio::time::sleep(CLAIM_POLL).await,
                claim => return Ok(claim),
            }
        }
    }

    fn require_may_start(&self, job: &Job) -> Result<()> {
        match self.require_running() {
            // A cap on spend is no reason to leave free work undone.
            Err(stop) if stop.is_capped() && job.role.is_none() && !self.cut.is_cancelled() => {
                Ok(())
            }
            running => running.and_then(|()| {
                self.pace.require_time_for(job).inspect_err(|error| self.halt(error))
            }),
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
        files::require_space(&self.drafts)?;
        let attempt = Attempt::new(self, job, number)?;
        self.notices.progress.moved(job, number, true, None);
        let reason = if number == 1 && tries.on_lost_nodes == 0 {
            "it had the highest priority of those that were ready"
        } else {
            "its last attempt met a fault"
        };
        let evidence = json!({"job": job.run_id, "kind": job.kind, "attempt": number, "priority": job.priority});
        self.notices.log.record("started", reason, evidence);
        let started = Instant::now();
        let result = work(&attempt).await;
        if attempt.has_lost_node.get() {
            *tries = Tries { counted: number - 1, on_lost_nodes: tries.on_lost_nodes + 1 };
        }
        let spend = attempt.spend();
        self.spent.set(self.spent.get() + spend);
        let done = match result {
            Ok(result) => attempt.commit(result, started).await,
            Err(error) => Err(error),
        };
        match &done {
            Ok(done) => {
                self.pace.finished(job, spend, done.wall_clock_seconds);
                self.notices.log.record(
                    "finished",
                    "its result is stored",
                    json!({"job": job.run_id, "usage": spend, "seconds": done.wall_clock_seconds}),
                );
                self.failing.borrow_mut().retain(|(kind, _)| *kind != job.kind);
                self.executed.borrow_mut().push(job.kind);
                self.notices.progress.finished(job);
            }
            Err(error) => self.notices.log.record(
                "discarded",
                &error.message,
                json!({"job": job.run_id, "attempt": number, "usage": spend}),
            ),
        }
        done
    }

    fn give_up(&self, job: &Job, error: Error) -> Error {
        if error.ends_run() {
            self.halt(&error);
            return error;
        }
        self.notices.progress.failed(job, &error.message);
        self.pace.count_off(job);
        if self.retries.mode == FailureMode::FailFast {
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
            self.halt(&Error { kind: Kind::Fatal, message, hint: error.hint.clone() });
        }
        Error { kind: Kind::Failed, ..error }
    }
}
