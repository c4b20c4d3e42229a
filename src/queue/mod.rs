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
mod run;
mod slots;
pub mod slurm;
pub mod status;
mod worker;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use futures::future::OptionFuture;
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
use crate::error::{Error, Kind, Result};
use crate::gateway::{self, Gateway, Proxy};
use crate::model::Spend;
use crate::sandbox::{Door, Network, Packages, Policy, Sandbox, Terms};
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::Layout;
use crate::store::lock::Lock;
use crate::store::scratch::WorkDir;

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
    /// With `cut`, and at a halt.
    stopped: CancellationToken,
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
        let terms = json!({"command": options.command, "slots": options.slots, "caps": options.caps, "sandbox": sandbox.terms});
        notices.log.record("opened", &options.command_line, terms);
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
            stopped: cut.child_token(),
            cut,
            halted: RefCell::default(),
            failing: RefCell::default(),
            executed: RefCell::default(),
            spent: Cell::default(),
            _lock: lock,
        })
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
            self.stopped.cancel();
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
    let sandbox = Sandbox::new(settings, policy, Packages::AskPython, gateway.port)?;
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
