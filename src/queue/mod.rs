//! The queue owns scheduling: slots, priority, retries and the decision log.
//!
//! Every paid step is a job. A finished one is a folder that was committed by one rename, so
//! asking for it again costs nothing. A fault is never stored.

mod averages;
mod job;
mod log;
mod notices;
mod options;
mod pace;
mod progress;
mod reminder;
mod slots;
pub mod slurm;
pub mod status;
mod worker;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use futures::future::OptionFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::sync::CancellationToken;

pub use self::averages::{Averages, Plan};
pub use self::job::{Attempt, Done, Job, JobKind};
pub use self::log::Decision;
use self::log::DecisionLog;
use self::notices::Notices;
pub use self::options::{FailureMode, Options, Retries};
use self::pace::Pace;
use self::progress::Progress;
use self::slots::Slots;
use self::slurm::Cluster;
pub use self::slurm::Slurm;
use self::status::Reporter;
pub use self::worker::{Order, Route, Run, Worker};
use crate::budget::{Amount, Bill, Budget};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::gateway::{self, Gateway, Proxy};
use crate::model::Spend;
use crate::sandbox::{Door, Network, Policy, Sandbox, Terms};
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::Layout;
use crate::store::lock::{Claim, Lock};
use crate::store::scratch::WorkDir;

/// From this attempt on, a crash that comes again may be the agent's own doing.
const TELLING_ATTEMPT: u32 = 3;
/// A lost node is not the job's fault, so these come on top of its retries.
const MAX_NODE_LOSSES: u32 = 5;
const CLAIM_POLL: std::time::Duration = std::time::Duration::from_millis(200);
/// After this many tasks in a row have lost a job of one kind, the next would only lose more.
const MAX_FAILING_TASKS: usize = 3;

pub struct Queue {
    drafts: std::path::PathBuf,
    claims: std::path::PathBuf,
    slots: Slots,
    gateway: Gateway,
    cluster: Option<Cluster>,
    sandbox: Sandbox,
    retries: Retries,
    reporter: Arc<Reporter>,
    budget: Arc<Budget>,
    pace: Pace,
    notices: Arc<Notices>,
    interrupt: CancellationToken,
    /// Ends the running jobs: at an interrupt, or at the time cap.
    cut: CancellationToken,
    halted: RefCell<Option<Error>>,
    /// The kind and task of each job given up since the last success of that kind.
    failing: RefCell<Vec<(JobKind, String)>>,
    executed: RefCell<Vec<JobKind>>,
    spent: Cell<Spend>,
    _lock: Lock,
}

impl Queue {
    pub async fn open(layout: &Layout, settings: &Settings, options: Options) -> Result<Self> {
        let lock = Lock::acquire(&layout.lock(options.command), &options.command_line)?;
        let drafts = layout.drafts_dir(options.command);
        files::rebuild_dir(&drafts, |_| Ok(()))?;
        let log = DecisionLog::open(&layout.run_dir())?;
        let notices = Arc::new(Notices::new(log, Progress::new(options.verbose)));
        let budget = Budget::open(&layout.ledger(), options.caps, settings)?;
        let mut settings = settings.clone();
        settings.add_defaults(options.slurm.iter().map(|slurm| {
            ("HARNESS2_SCRATCH".to_owned(), slurm.shared_scratch.display().to_string())
        }));
        let (gateway, sandbox) =
            connect(&settings, options.policy.clone(), &budget, &notices).await?;
        let cluster =
            OptionFuture::from(options.slurm.clone().map(|slurm| Cluster::open(slurm, &sandbox)))
                .await
                .transpose()?;
        let reporter = Reporter::start(&layout.run_dir(), &options, &notices, &budget, &gateway);
        notices.log.record(
            "opened", &options.command_line, json!({"command": options.command, "slots": options.slots, "caps": options.caps, "sandbox": sandbox.terms}),
        );
        let cut = options.interrupt.child_token();
        if let Some(time) = options.caps.time() {
            let cut = cut.clone();
            tokio::spawn(async move {
                tokio::time::sleep(time).await;
                cut.cancel();
            });
        }
        Ok(Self {
            drafts,
            claims: layout.claims_dir(),
            slots: Slots::new(options.slots),
            gateway,
            cluster,
            sandbox,
            retries: options.retries,
            reporter,
            pace: Pace::new(Arc::clone(&budget), options.slots),
            budget,
            notices,
            interrupt: options.interrupt,
            cut,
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
        if let Some(done) = self.stored(job)? {
            return Ok(done);
        }
        let _slot = self.slots.acquire(self.pace.priority(job)).await;
        let _seat = self.notices.progress.seat(job);
        let _claim = self.claim(job).await?;
        if let Some(done) = self.stored(job)? {
            return Ok(done);
        }
        let (mut number, mut losses) = (1, 0);
        loop {
            self.require_may_start(job)?;
            let mut has_lost_node = false;
            let error = match self.attempt(job, (number, losses), &work, &mut has_lost_node).await {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            *if has_lost_node { &mut losses } else { &mut number } += 1;
            if error.kind != Kind::Transient
                || number > self.retries.attempts()
                || losses > MAX_NODE_LOSSES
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
            Err(stop)
                if stop.kind == Kind::Capped && job.role.is_none() && !self.cut.is_cancelled() =>
            {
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
        (number, losses): (u32, u32),
        work: &impl AsyncFn(&Attempt) -> Result<T>,
        has_lost_node: &mut bool,
    ) -> Result<Done<T>> {
        files::require_space(&self.drafts)?;
        let attempt = Attempt::new(self, job, number)?;
        self.notices.progress.moved(job, number, true, None);
        let reason = if number == 1 && losses == 0 {
            "it had the highest priority of those that were ready"
        } else {
            "its last attempt met a fault"
        };
        self.notices.log.record("started", reason, json!({"job": job.run_id, "kind": job.kind, "attempt": number, "priority": job.priority}));
        let started = Instant::now();
        let result = work(&attempt).await;
        *has_lost_node = attempt.has_lost_node.get();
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

    /// Starts no more jobs. Those that are running are paid for, and may finish.
    pub fn halt(&self, error: &Error) {
        if self.halted.borrow().is_none() {
            self.notices.log.record(
                "stopped",
                &error.message,
                json!({"usage": self.budget.bill().total}),
            );
            self.reporter.stopped(&error.message);
            self.halted.replace(Some(error.clone()));
        }
    }

    pub fn require_running(&self) -> Result<()> {
        if self.cut.is_cancelled() {
            return Err(self.why_cut());
        }
        self.halted.borrow().clone().map_or(Ok(()), Err)
    }

    fn why_cut(&self) -> Error {
        if self.interrupt.is_cancelled() {
            return Error::new(Kind::Interrupted, "interrupted");
        }
        self.halted.borrow().clone().unwrap_or_else(|| pace::out_of_time("--max-time is up"))
    }

    /// Announces the jobs of a task, for progress and for keeping to the caps.
    pub fn plan(&self, task: &str, plan: Plan) {
        self.expect(plan.rollouts + plan.improver_calls);
        self.pace.plan(task, plan);
    }

    /// Waits until a planned task may begin. Of those that wait, the highest priority goes first.
    pub async fn admit(&self, task: &str, priority: usize) {
        self.pace.admit(task, priority).await;
    }

    /// A planned task has ended: well, badly, or with `None` because the run has stopped.
    pub fn dismiss(&self, task: &str, is_well: Option<bool>) {
        let left = self.pace.dismiss(task);
        match is_well {
            Some(true) => self.spare(left),
            Some(false) => self.block(left),
            None => {}
        }
    }

    /// Counts jobs that an earlier command has done.
    pub fn skip(&self, jobs: usize) {
        self.notices.progress.skip(jobs);
    }

    /// Expected jobs that are not needed after all.
    pub fn spare(&self, jobs: usize) {
        self.notices.progress.spare(jobs);
    }

    /// Expected jobs that cannot start, since what they need has failed.
    pub fn block(&self, jobs: usize) {
        self.notices.progress.block(jobs);
    }

    pub fn retries(&self) -> Retries {
        self.retries
    }

    /// A folder that jobs can be shown.
    pub fn work_dir(&self) -> Result<WorkDir> {
        self.sandbox.work_dir()
    }

    /// How many jobs run at once.
    pub fn width(&self) -> usize {
        self.pace.slots
    }

    pub fn can_search(&self) -> bool {
        self.gateway.can_search()
    }

    pub fn terms(&self) -> &Terms {
        &self.sandbox.terms
    }

    /// What the whole run has spent, in this process and in earlier ones.
    pub fn bill(&self) -> Bill {
        self.budget.bill()
    }

    /// How many times `price` fits in what the caps leave.
    pub fn covers(&self, price: Amount) -> f64 {
        self.budget.covers(price)
    }

    /// The mean over the rollouts that this queue was asked for, with their verdicts.
    pub fn price_of_scored_rollout(&self) -> Amount {
        self.pace.averages.borrow().price_of_scored_rollout()
    }

    /// Moves a finished job out of the way, so that it is done anew when next asked for.
    pub fn set_aside(&self, dir: &std::path::Path, reason: &str) -> Result<()> {
        self.notices.log.record("set_aside", reason, json!({"folder": files::name_of(dir)}));
        job::set_aside(dir)
    }

    /// Adds a decision of the caller's to the log.
    pub fn decide(&self, decision: &str, reason: &str, evidence: serde_json::Value) {
        self.notices.log.record(decision, reason, evidence);
    }

    /// Adds to the number of jobs that progress is measured against.
    pub fn expect(&self, jobs: usize) {
        self.notices.progress.expect(jobs);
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
        self.require_running().err().iter().for_each(|stop| self.reporter.stopped(&stop.message));
        self.reporter.end();
        self.notices.progress.close();
        std::fs::remove_dir(&self.drafts).ok();
    }
}

/// Starts the gateway, and a sandbox whose jobs can reach it.
async fn connect(
    settings: &Settings,
    policy: Policy,
    budget: &Arc<Budget>,
    notices: &Arc<Notices>,
) -> Result<(Gateway, Sandbox)> {
    let options = gateway::Options::new(settings, &policy)?;
    let (for_gateway, for_proxy) = (Arc::clone(notices), Arc::clone(notices));
    let gateway = Gateway::start(options, Arc::clone(budget), move |job, notice| {
        for_gateway.of_gateway(job, notice)
    })
    .await?;
    let sandbox = Sandbox::new(settings, policy, gateway.port)?;
    let policy = &sandbox.terms.policy;
    // A container needs it on any network.
    match sandbox.open(Door::Gateway) {
        Ok(listener) => gateway.also_serve(listener),
        Err(error) if policy.network != Network::Open => return Err(error),
        Err(_) => {}
    }
    if policy.network == Network::Filtered {
        let proxy = Proxy::new(&policy.deny_hosts, settings, move |host| for_proxy.blocked(host));
        tokio::spawn(proxy.serve(sandbox.open(Door::Proxy)?));
    }
    Ok((gateway, sandbox))
}
