//! The runtime of one command: it opens the services, and keeps track of the jobs that are to come.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::base::console;

use super::averages::JobCount;
use super::command_conditions::CommandConditions;
use super::job::{self, Job, JobKind};
use super::options::{Options, Retries};
use super::pace::Pace;
use super::progress::Progress;
use super::reporter::Reporter;
use super::services::Services;
use super::slots::Slots;
use super::status::State;
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::base::store::lock::Lock;
use crate::base::store::scratch::WorkDir;
use crate::gateway::Gateway;
use crate::gateway::budget::{Amount, Bill, Caps};
use crate::gateway::model::Spend;
use crate::sandbox::Terms;

const TURN_POLL: Duration = Duration::from_millis(200);

pub struct Runtime {
    pub(super) services: Services,
    pub(super) slots: Slots,
    pub(super) pace: Pace,
    pub(super) claims: PathBuf,
    pub(super) retries: Cell<Retries>,
    /// The kind and task of each job given up since the last success of that kind.
    pub(super) failing: RefCell<Vec<(JobKind, String)>>,
    /// The kind of each job that this process has finished.
    pub(super) executed: RefCell<Vec<JobKind>>,
    pub(super) spent: Cell<Spend>,
    /// The run id of each job that a cap ended after it had begun to spend.
    pub(super) cut_short: RefCell<HashSet<String>>,
    /// Held by a job that the machine has failed more than once, so that such jobs run one at a time.
    pub(super) lone_turn: tokio::sync::Mutex<()>,
    pub conditions: CommandConditions,
    reporter: Arc<Reporter>,
    _lock: Lock,
}

impl Runtime {
    /// A command opens one, and all its steps use it.
    pub async fn open(layout: &Layout, settings: &Settings, options: Options) -> Result<Self> {
        let lock = take_lock(layout, &options).await?;
        let services = Services::start(layout, settings, &options).await?;
        let terms = json!({"command": options.command, "slots": options.slots, "caps": options.caps, "sandbox": services.sandbox.terms});
        services.notices.log.record("opened", &options.command_line, terms);
        let runtime = Self {
            slots: Slots::new(options.slots),
            pace: Pace::new(Arc::clone(&services.budget), options.slots),
            claims: layout.claims_dir(),
            retries: options.retries.into(),
            failing: RefCell::default(),
            executed: RefCell::default(),
            spent: Cell::default(),
            cut_short: RefCell::default(),
            lone_turn: tokio::sync::Mutex::default(),
            conditions: CommandConditions::of(&options.policy, settings)?,
            reporter: Reporter::start(layout.status(options.command), &options, &services),
            services,
            _lock: lock,
        };
        options.caps.time().into_iter().for_each(|time| runtime.limit_time(time));
        Ok(runtime)
    }

    /// Ends all jobs when `time` has passed.
    pub fn limit_time(&self, time: Duration) {
        self.pace.ends_at.set(Some(Instant::now() + time));
        let abort = self.services.stop.abort.clone();
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            abort.cancel();
        });
    }

    /// Names the next step of the command. Progress and the measured prices start anew.
    pub fn begin_step(&self, name: &str) {
        self.progress().restart();
        self.pace.averages.take();
        self.failing.take();
        self.reporter.write(|status| status.step = Some(name.to_owned()));
    }

    /// Keeps `reserve` of the caps for later steps, in place of any earlier reserve. If the run had
    /// halted for lack of money, jobs may start again.
    pub fn hold_back(&self, reserve: Amount) {
        self.set_reserve(reserve);
        if self.services.stop.lift_halt_for_money() {
            self.reporter.write(|status| status.stopped = None);
        }
    }

    /// Like [`Self::hold_back`], but a halt stays.
    pub fn set_reserve(&self, reserve: Amount) {
        self.services.budget.hold_back(reserve);
    }

    /// What is left of the time cap.
    pub fn time_left(&self) -> Option<Duration> {
        self.pace.time_left()
    }

    /// The mean time of this step's jobs of a kind.
    pub fn seconds_of(&self, kind: JobKind) -> Option<f64> {
        self.pace.averages.borrow().seconds_of(kind)
    }

    /// Starts no more jobs. Those that are running are paid for, and may finish.
    pub fn halt(&self, error: &Error) {
        if self.services.stop.halt(error) {
            self.log_decision("stopped", &error.message, json!({"usage": self.bill().total}));
            self.reporter.write(|status| status.stopped = Some(error.message.clone()));
        }
    }

    pub fn require_running(&self) -> Result<()> {
        self.services.stop.require_running()
    }

    pub fn progress(&self) -> &Progress {
        &self.services.notices.progress
    }

    /// Announces the jobs of a task, for progress and for keeping to the caps.
    pub fn announce(&self, task: &str, jobs: JobCount) {
        self.progress().expect(jobs.total());
        self.pace.announce(task, jobs);
    }

    /// Waits until an announced task may begin. Of those that wait, the highest priority goes first.
    pub async fn admit(&self, task: &str, priority: usize) {
        self.pace.admit(task, priority).await;
    }

    /// Ends an announced task. `has_succeeded` is `None` if the run stopped first.
    pub fn dismiss(&self, task: &str, has_succeeded: Option<bool>) {
        let left = self.pace.dismiss(task);
        match has_succeeded {
            Some(true) => self.progress().cancel_expected(left),
            Some(false) => self.progress().block(left),
            None => {}
        }
    }

    pub fn retries(&self) -> Retries {
        self.retries.get()
    }

    pub fn set_retries(&self, retries: Retries) {
        self.retries.set(retries);
    }

    /// Makes a scratch folder that jobs can be shown.
    pub fn work_dir(&self) -> Result<WorkDir> {
        self.services.sandbox.work_dir()
    }

    /// How many jobs run at once.
    pub fn width(&self) -> usize {
        self.pace.slots
    }

    pub fn gateway(&self) -> &Gateway {
        &self.services.gateway
    }

    pub fn terms(&self) -> &Terms {
        &self.services.sandbox.terms
    }

    /// Whether a cap has ended this job in mid-work.
    pub fn was_cut_short(&self, job: &Job) -> bool {
        self.cut_short.borrow().contains(&job.run_id)
    }

    /// Cancelled at an interrupt and at the time cap, for long work that is no job.
    pub fn abort(&self) -> CancellationToken {
        self.services.stop.abort.clone()
    }

    pub fn abort_reason(&self) -> Error {
        self.services.stop.abort_reason()
    }

    /// The caps as the user set them, with no reserve taken off.
    pub fn caps(&self) -> Caps {
        self.services.budget.caps
    }

    /// What the whole run has spent, in this process and in earlier ones.
    pub fn bill(&self) -> Bill {
        self.services.budget.bill()
    }

    /// How many times `price` fits in what the caps leave beside the reserve.
    pub fn covers(&self, price: Amount) -> f64 {
        self.services.budget.covers(price)
    }

    /// The mean price of this step's rollouts, with their scoring.
    pub fn price_of_scored_rollout(&self) -> Amount {
        self.pace.averages.borrow().price_of_scored_rollout()
    }

    /// Moves a finished job out of the way, so that it is done anew when next asked for.
    pub fn set_aside(&self, dir: &Path, reason: &str) -> Result<()> {
        self.log_decision("set_aside", reason, json!({"folder": files::name_of(dir)}));
        job::set_aside(dir)
    }

    /// Adds a decision to the log.
    pub fn log_decision(&self, decision: &str, reason: &str, evidence: Value) {
        self.services.notices.log.record(decision, reason, evidence);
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

/// A second command on one run is refused. Evaluations of the same two harnesses may well be on other
/// tasks, so they take turns.
async fn take_lock(layout: &Layout, options: &Options) -> Result<Lock> {
    let (path, line) = (layout.lock(options.command), &options.command_line);
    if !layout.is_evaluation() {
        return Lock::acquire(&path, line);
    }
    let mut has_said = false;
    while !options.interrupt.is_cancelled() {
        match Lock::try_acquire(&path, line)? {
            Ok(lock) => return Ok(lock),
            Err(holder) if !std::mem::replace(&mut has_said, true) => {
                console::talk(format!("Waiting for {holder}, which compares the same harnesses."));
            }
            Err(_) => tokio::time::sleep(TURN_POLL).await,
        }
    }
    Err(Error::new(Kind::Interrupted, "interrupted"))
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.reporter.write(|status| {
            status.stopped = self.require_running().err().map(|stop| stop.message);
            status.state = State::Ended;
        });
        self.progress().close();
        fs::remove_dir(&self.services.drafts).ok();
    }
}
