//! The state of every job: as a bar on a terminal, a line for each job elsewhere, and a snapshot for `status`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::status::{Active, Counts, Failure, Tally};
use super::{Job, JobKind};
use crate::model::Spend;
use crate::store::lock::lock;
use crate::{console, text};

const MAX_LISTED_FAILURES: usize = 20;

pub(super) struct Progress {
    bar: ProgressBar,
    verbose: bool,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    total: usize,
    done: usize,
    /// Those of `done` that took time, rather than coming from disk.
    worked: usize,
    blocked: usize,
    spend: Spend,
    holders: BTreeMap<String, Holder>,
    failures: Vec<Failure>,
}

/// A job that has a slot.
struct Holder {
    is_expected: bool,
    attempt: u32,
    /// Otherwise it waits for a node, or for another command that is doing it.
    is_running: bool,
    node: Option<String>,
    since: Instant,
}

/// Keeps a job on the board for as long as it has its slot.
pub(super) struct Seat<'a> {
    progress: &'a Progress,
    job: &'a Job,
}

impl State {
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
        Self { bar, verbose, started: Instant::now(), state: Mutex::default() }
    }

    pub fn expect(&self, jobs: usize) {
        self.update(|state| state.total += jobs);
    }

    /// Jobs that an earlier command has done.
    pub fn skip(&self, jobs: usize) {
        self.update(|state| (state.total, state.done) = (state.total + jobs, state.done + jobs));
    }

    /// Expected jobs that turned out not to be needed.
    pub fn spare(&self, jobs: usize) {
        self.update(|state| state.total = state.total.saturating_sub(jobs).max(state.done));
    }

    /// Expected jobs that cannot start, since what they need has failed.
    pub fn block(&self, jobs: usize) {
        self.update(|state| state.blocked += jobs);
    }

    pub fn spent(&self, spend: Spend) {
        self.update(|state| state.spend = state.spend + spend);
    }

    pub fn reused(&self, job: &Job) {
        self.update(|state| state.done += usize::from(job.expected));
    }

    pub fn seat<'a>(&'a self, job: &'a Job) -> Seat<'a> {
        let holder = Holder {
            is_expected: job.expected,
            attempt: 1,
            is_running: false,
            node: None,
            since: Instant::now(),
        };
        lock(&self.state).holders.insert(job.run_id.clone(), holder);
        Seat { progress: self, job }
    }

    pub fn moved(&self, job: &Job, attempt: u32, is_running: bool, node: Option<&str>) {
        if let Some(holder) = lock(&self.state).holders.get_mut(&job.run_id) {
            *holder = Holder {
                attempt,
                is_running,
                node: node.map(str::to_owned),
                since: Instant::now(),
                ..*holder
            };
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

    fn time_left(&self, state: &State) -> Option<Duration> {
        (state.worked > 0 && state.left() > 0)
            .then(|| self.started.elapsed().mul_f64(state.left() as f64 / state.worked as f64))
    }

    /// `traffic` has the time of each job's latest exchange with its model.
    pub fn tally(&self, traffic: &HashMap<String, Instant>) -> Tally {
        let state = lock(&self.state);
        let active = state.holders.iter().map(|(job, holder)| Active {
            job: job.clone(),
            attempt: holder.attempt,
            is_running: holder.is_running,
            node: holder.node.clone(),
            seconds: holder.since.elapsed().as_secs(),
            idle_seconds: traffic
                .get(job)
                .map_or(holder.since, |latest| holder.since.max(*latest))
                .elapsed()
                .as_secs(),
        });
        let count = |is_counted: fn(&Holder) -> bool| {
            state.holders.values().filter(|holder| is_counted(holder)).count()
        };
        let jobs = Counts {
            pending: state.left().saturating_sub(count(|holder| holder.is_expected)),
            assigned: count(|holder| !holder.is_running),
            in_progress: count(|holder| holder.is_running),
            done: state.done,
            blocked: state.blocked,
            failed: state.failures.len(),
        };
        Tally {
            percent_done: jobs.percent_done(),
            jobs,
            seconds_left: self.time_left(&state).map(|time| time.as_secs()),
            active: active.collect(),
            failures: state.failures.iter().rev().take(MAX_LISTED_FAILURES).cloned().collect(),
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) -> String {
        let mut state = lock(&self.state);
        change(&mut state);
        let mut status = format!("{}/{} jobs", state.done, state.total);
        if state.spend.calls > 0 {
            status += &format!(", {}", state.spend);
        }
        status.extend(
            self.time_left(&state).map(|time| format!(", about {} left", text::duration(time))),
        );
        self.bar.set_length(state.total as u64);
        self.bar.set_position(state.done as u64);
        self.bar.set_message(status.clone());
        status
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.progress.state).holders.remove(&self.job.run_id);
    }
}
