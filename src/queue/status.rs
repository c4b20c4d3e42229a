//! `<command>.status.json`: what a queue is doing, written each second for other terminals to read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::Options;
use super::notices::Notices;
use crate::budget::Budget;
use crate::gateway::Gateway;
use crate::model::Spend;
use crate::store::lock::lock;
use crate::store::{FormatVersion, files};

const SUFFIX: &str = ".status.json";
const INTERVAL: Duration = Duration::from_secs(1);
/// For a command on another host, whose process cannot be looked for.
const SILENCE: SignedDuration = SignedDuration::from_secs(90);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub pending: usize,
    pub assigned: usize,
    pub in_progress: usize,
    pub done: usize,
    pub blocked: usize,
    pub failed: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Active {
    pub job: String,
    pub attempt: u32,
    pub is_running: bool,
    pub node: Option<String>,
    /// In this state.
    pub seconds: u64,
    /// Since it last sent something to its model or heard from it.
    pub idle_seconds: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub job: String,
    pub reason: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub jobs: Counts,
    pub percent_done: f64,
    pub seconds_left: Option<u64>,
    pub active: Vec<Active>,
    /// The latest first.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Ended,
    /// Its process is gone, and left no last word.
    Killed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    format_version: FormatVersion,
    pub command: String,
    /// The part of the command that the tally is of.
    pub step: Option<String>,
    pub state: State,
    /// Why no more jobs are started.
    pub stopped: Option<String>,
    host: String,
    pid: u32,
    pub launcher: String,
    pub slots: usize,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// Of the whole run.
    pub spend: Spend,
    pub max_usd: Option<f64>,
    pub max_tokens: Option<u64>,
    #[serde(flatten)]
    pub tally: Tally,
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Counts {
    pub(super) fn percent_done(&self) -> f64 {
        let all = self.pending
            + self.assigned
            + self.in_progress
            + self.done
            + self.blocked
            + self.failed;
        (1000 * self.done / all.max(1)) as f64 / 10.0
    }
}

impl Snapshot {
    /// Of those that run, the one that began last. Else the one that ended last.
    pub fn latest(dirs: &[PathBuf]) -> Option<(PathBuf, Self)> {
        let all = dirs
            .iter()
            .flat_map(|dir| Self::all_in(dir).into_iter().map(|snapshot| (dir.clone(), snapshot)));
        all.max_by_key(|(_, snapshot)| match snapshot.state {
            State::Running => (true, snapshot.started_at),
            State::Ended | State::Killed => (false, snapshot.updated_at),
        })
    }

    /// Of each command that has worked on the run in `dir`.
    pub fn all_in(dir: &Path) -> Vec<Self> {
        let paths = files::list(dir)
            .unwrap_or_default()
            .into_iter()
            .filter(|path| files::name_of(path).ends_with(SUFFIX));
        paths
            .filter_map(|path| files::read_json::<Self>(&path).ok()?)
            .map(Self::brought_up_to_date)
            .collect()
    }

    fn brought_up_to_date(mut self) -> Self {
        let is_alive = match Pid::from_raw(self.pid.cast_signed()).filter(|_| self.host == host()) {
            Some(pid)
                if rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH) =>
            {
                false
            }
            _ => Timestamp::now().duration_since(self.updated_at) < SILENCE,
        };
        if self.state == State::Running && !is_alive {
            let Tally { jobs, active, seconds_left, .. } = &mut self.tally;
            jobs.pending +=
                std::mem::take(&mut jobs.assigned) + std::mem::take(&mut jobs.in_progress);
            (self.state, *active, *seconds_left) = (State::Killed, Vec::new(), None);
        }
        self
    }
}

pub(super) struct Reporter {
    path: PathBuf,
    notices: Arc<Notices>,
    budget: Arc<Budget>,
    gateway: Gateway,
    snapshot: Mutex<Snapshot>,
}

impl Reporter {
    pub fn start(
        dir: &Path,
        options: &Options,
        notices: &Arc<Notices>,
        budget: &Arc<Budget>,
        gateway: &Gateway,
    ) -> Arc<Self> {
        let snapshot = Snapshot {
            format_version: FormatVersion,
            command: options.command_line.clone(),
            step: options.step.map(str::to_owned),
            state: State::Running,
            stopped: None,
            host: host(),
            pid: std::process::id(),
            launcher: if options.slurm.is_some() { "slurm" } else { "local" }.to_owned(),
            slots: options.slots,
            started_at: Timestamp::now(),
            updated_at: Timestamp::now(),
            spend: Spend::default(),
            max_usd: options.caps.usd,
            max_tokens: options.caps.tokens,
            tally: Tally::default(),
        };
        let (path, notices, budget) = (
            dir.join(format!("{}{SUFFIX}", options.command)),
            Arc::clone(notices),
            Arc::clone(budget),
        );
        let reporter = Arc::new(Self {
            path,
            notices,
            budget,
            gateway: gateway.clone(),
            snapshot: Mutex::new(snapshot),
        });
        let alive = Arc::downgrade(&reporter);
        tokio::spawn(async move {
            while alive.upgrade().inspect(|reporter| reporter.write(|_| {})).is_some() {
                tokio::time::sleep(INTERVAL).await;
            }
        });
        reporter
    }

    pub fn stopped(&self, reason: &str) {
        self.write(|snapshot| snapshot.stopped = Some(reason.to_owned()));
    }

    pub fn end(&self) {
        self.write(|snapshot| snapshot.state = State::Ended);
    }

    /// It is only for the eye, so it is not synced, and a failure costs nothing.
    fn write(&self, change: impl FnOnce(&mut Snapshot)) {
        let mut snapshot = lock(&self.snapshot);
        // The next command may have the file by now.
        if snapshot.state == State::Ended {
            return;
        }
        change(&mut snapshot);
        (snapshot.tally, snapshot.spend) =
            (self.notices.progress.tally(&self.gateway.traffic()), self.budget.bill().total);
        snapshot.updated_at = Timestamp::now();
        if snapshot.state == State::Ended {
            snapshot.tally.seconds_left = None;
        }
        let draft = self.path.with_extension("draft");
        std::fs::write(&draft, serde_json::json!(*snapshot).to_string())
            .and_then(|()| std::fs::rename(&draft, &self.path))
            .ok();
    }
}
