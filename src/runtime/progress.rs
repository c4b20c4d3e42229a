//! The state of every job: as a bar on a terminal, a line for each job elsewhere, and a snapshot for `status`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::job::{Job, JobKind};
use super::status::{Active, Counts, Failure, Tally};
use crate::base::store::lock::lock;
use crate::base::{console, text};
use crate::gateway::model::Spend;

const MAX_LISTED_FAILURES: usize = 20;

pub struct Progress {
    bar: ProgressBar,
    verbose: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When the present step of the command began.
    started: Option<Instant>,
    total: usize,
    /// Whether any job was counted before it began. Until then there is no end to measure against.
    has_plan: bool,
    done: usize,
    /// How many of the done jobs were run, rather than read from disk.
    worked: usize,
    blocked: usize,
    spend: Spend,
    active: BTreeMap<String, ActiveJob>,
    failures: Vec<Failure>,
}

/// A job that has a slot.
struct ActiveJob {
    is_expected: bool,
    attempt: u32,
    /// If false, it waits for a node, or for another command that is doing it.
    is_running: bool,
    node: Option<String>,
    since: Instant,
}

/// Keeps a job among the active ones for as long as it has its slot.
pub(super) struct Listing<'a> {
    progress: &'a Progress,
    job: &'a Job,
}

impl State {
    fn time_left(&self) -> Option<Duration> {
        let started = self.started.filter(|_| self.worked > 0 && self.left() > 0)?;
        Some(started.elapsed().mul_f64(self.left() as f64 / self.worked as f64))
    }

    fn left(&self) -> usize {
        self.total.saturating_sub(self.done + self.blocked + self.failures.len())
    }
}

impl Progress {
    pub fn new(verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{spinner} [{bar:20}] {wide_msg}")
            .expect("the template is valid");
        let bar = console::bar().with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(200));
        let state = State { started: Some(Instant::now()), ..State::default() };
        Self { bar, verbose, state: Mutex::new(state) }
    }

    /// Forgets the jobs of the step before, but not what they spent.
    pub(super) fn restart(&self) {
        let started = Some(Instant::now());
        self.update(|state| *state = State { started, spend: state.spend, ..State::default() });
    }

    /// Adds to the number of jobs that progress is measured against.
    pub fn expect(&self, jobs: usize) {
        self.update(|state| (state.total, state.has_plan) = (state.total + jobs, true));
    }

    /// Counts jobs that an earlier command has done.
    pub fn skip(&self, jobs: usize) {
        self.update(|state| (state.total, state.done) = (state.total + jobs, state.done + jobs));
    }

    /// Takes off expected jobs that turned out not to be needed.
    pub fn cancel_expected(&self, jobs: usize) {
        self.update(|state| state.total = state.total.saturating_sub(jobs).max(state.done));
    }

    /// Counts expected jobs that cannot start, since what they need has failed.
    pub fn block(&self, jobs: usize) {
        self.update(|state| state.blocked += jobs);
    }

    pub fn spent(&self, spend: Spend) {
        self.update(|state| state.spend = state.spend + spend);
    }

    pub fn reused(&self, job: &Job) {
        self.update(|state| state.done += usize::from(job.expected));
    }

    pub(super) fn list<'a>(&'a self, job: &'a Job) -> Listing<'a> {
        let active_job = ActiveJob {
            is_expected: job.expected,
            attempt: 1,
            is_running: false,
            node: None,
            since: Instant::now(),
        };
        lock(&self.state).active.insert(job.run_id.clone(), active_job);
        Listing { progress: self, job }
    }

    /// Records that an active job has begun to run, or to wait for a node.
    pub fn moved(&self, job: &Job, attempt: u32, is_running: bool, node: Option<&str>) {
        if let Some(active_job) = lock(&self.state).active.get_mut(&job.run_id) {
            active_job.attempt = attempt;
            active_job.is_running = is_running;
            active_job.node = node.map(str::to_owned);
            active_job.since = Instant::now();
        }
    }

    pub fn failed(&self, job: &Job, reason: &str) {
        self.update(|state| {
            state.total += usize::from(!job.expected);
            state.failures.push(Failure { job: job.run_id.clone(), reason: reason.to_owned() });
        });
    }

    pub fn finished(&self, job: &Job) {
        if job.kind == JobKind::Validation {
            return;
        }
        let status = self.update(|state| {
            state.total += usize::from(!job.expected);
            state.done += 1;
            state.worked += 1;
        });
        if self.verbose && self.bar.is_hidden() {
            console::talk(format!("[{status}] {}", job.run_id));
        }
    }

    pub fn close(&self) {
        self.bar.finish_and_clear();
    }

    /// `traffic` has the time of each job's latest exchange with its model.
    pub fn tally(&self, traffic: &HashMap<String, Instant>) -> Tally {
        let state = lock(&self.state);
        let idle_since =
            |job: &str, since: Instant| traffic.get(job).map_or(since, |last| since.max(*last));
        let active = state.active.iter().map(|(job, active_job)| Active {
            job: job.clone(),
            attempt: active_job.attempt,
            is_running: active_job.is_running,
            node: active_job.node.clone(),
            seconds: active_job.since.elapsed().as_secs(),
            idle_seconds: idle_since(job, active_job.since).elapsed().as_secs(),
        });
        let running = state.active.values().filter(|job| job.is_running).count();
        let expected = state.active.values().filter(|job| job.is_expected).count();
        let jobs = Counts {
            pending: state.left().saturating_sub(expected),
            assigned: state.active.len() - running,
            in_progress: running,
            done: state.done,
            blocked: state.blocked,
            failed: state.failures.len(),
        };
        Tally {
            percent_done: jobs.percent_done(),
            is_open_ended: !state.has_plan && state.worked > 0,
            jobs,
            seconds_left: state.time_left().map(|time| time.as_secs()),
            active: active.collect(),
            failures: state.failures.iter().rev().take(MAX_LISTED_FAILURES).cloned().collect(),
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) -> String {
        let mut state = lock(&self.state);
        change(&mut state);
        let mut status = match state.has_plan {
            true => format!("{}/{} jobs", state.done, state.total),
            false => text::count(state.done, "job"),
        };
        if state.spend.calls > 0 {
            status += &format!(", {}", state.spend);
        }
        status
            .extend(state.time_left().map(|time| format!(", about {} left", text::duration(time))));
        self.bar.set_length(state.total as u64);
        self.bar.set_position(if state.has_plan { state.done as u64 } else { 0 });
        self.bar.set_message(status.clone());
        status
    }
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        lock(&self.progress.state).active.remove(&self.job.run_id);
    }
}
