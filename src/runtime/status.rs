//! `<command>.status.json`: what a command is doing, for other terminals to read.

use std::iter::repeat;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::gateway::model::Spend;

/// A command counts as killed after this long without an update, as it may be on another host.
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
    /// How long it has been in this state.
    pub seconds: u64,
    /// How long ago it last sent something to its model or heard from it.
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
    /// Whether the number of jobs is not known beforehand, so that `percent_done` says little.
    #[serde(default)]
    pub is_open_ended: bool,
    pub seconds_left: Option<u64>,
    pub active: Vec<Active>,
    /// The jobs that were given up, the latest first.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Ended,
    /// Its process is gone, and did not write that it had ended.
    Killed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) format_version: FormatVersion,
    pub command: String,
    /// The step of the command whose jobs `tally` counts.
    pub step: Option<String>,
    pub state: State,
    /// Why no more jobs are started.
    pub stopped: Option<String>,
    pub(super) host: String,
    pub(super) pid: u32,
    pub launcher: String,
    pub slots: usize,
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
    /// What the whole run has spent.
    pub spend: Spend,
    pub max_usd: Option<f64>,
    pub max_tokens: Option<u64>,
    #[serde(flatten)]
    pub tally: Tally,
}

pub(super) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Counts {
    pub(super) fn percent_done(&self) -> f64 {
        let unfinished = self.pending + self.assigned + self.in_progress;
        let all = unfinished + self.done + self.blocked + self.failed;
        (1000 * self.done / all.max(1)) as f64 / 10.0
    }
}

impl Snapshot {
    /// The status of the running command that began last, or else of the command that ended last.
    pub fn latest(dirs: &[PathBuf]) -> Option<(PathBuf, Self)> {
        let all = dirs.iter().flat_map(|dir| repeat(dir.clone()).zip(Self::all_in(dir)));
        all.max_by_key(|(_, snapshot)| match snapshot.state {
            State::Running => (true, snapshot.started_at),
            State::Ended | State::Killed => (false, snapshot.updated_at),
        })
    }

    /// The status of each command that has worked on the run in `dir`.
    pub fn all_in(dir: &Path) -> Vec<Self> {
        let mut paths = files::list(dir).unwrap_or_default();
        paths.retain(|path| files::name_of(path).ends_with(Layout::STATUS));
        let stored = paths.iter().filter_map(|path| files::read_json::<Self>(path).ok()?);
        stored.map(Self::mark_if_killed).collect()
    }

    fn mark_if_killed(mut self) -> Self {
        let pid = Pid::from_raw(self.pid.cast_signed()).filter(|_| self.host == host());
        let is_gone = pid.is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH));
        let is_alive = !is_gone && Timestamp::now().duration_since(self.updated_at) < SILENCE;
        if self.state == State::Running && !is_alive {
            let Tally { jobs, active, seconds_left, .. } = &mut self.tally;
            jobs.pending +=
                std::mem::take(&mut jobs.assigned) + std::mem::take(&mut jobs.in_progress);
            (self.state, *active, *seconds_left) = (State::Killed, Vec::new(), None);
        }
        self
    }
}
