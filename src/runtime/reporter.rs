//! Writes the status of a command each second, for other terminals to read.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

use super::notices::Notices;
use super::options::Options;
use super::services::Services;
use super::status::{Snapshot, State, Tally, host};
use crate::base::store::FormatVersion;
use crate::base::store::lock::lock;
use crate::gateway::Gateway;
use crate::gateway::budget::Budget;
use crate::gateway::model::Spend;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Reporter {
    path: PathBuf,
    notices: Arc<Notices>,
    budget: Arc<Budget>,
    gateway: Gateway,
    snapshot: Mutex<Snapshot>,
}

impl Reporter {
    pub fn start(path: PathBuf, options: &Options, services: &Services) -> Arc<Self> {
        let snapshot = Snapshot {
            format_version: FormatVersion,
            command: options.command_line.clone(),
            step: None,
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
        let reporter = Arc::new(Self {
            path,
            notices: Arc::clone(&services.notices),
            budget: Arc::clone(&services.budget),
            gateway: services.gateway.clone(),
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

    /// Only people read the file, so it is not synced, and a failure to write it is ignored.
    pub fn write(&self, change: impl FnOnce(&mut Snapshot)) {
        let mut snapshot = lock(&self.snapshot);
        // Once this command has ended, the next one may be writing the same file.
        if snapshot.state == State::Ended {
            return;
        }
        change(&mut snapshot);
        snapshot.tally = self.notices.progress.tally(&self.gateway.traffic());
        snapshot.spend = self.budget.bill().total;
        let caps = self.budget.usable_caps();
        (snapshot.max_usd, snapshot.max_tokens) = (caps.usd, caps.tokens);
        snapshot.updated_at = Timestamp::now();
        if snapshot.state == State::Ended {
            snapshot.tally.seconds_left = None;
        }
        let draft = self.path.with_extension("draft");
        let written = std::fs::write(&draft, serde_json::json!(*snapshot).to_string());
        written.and_then(|()| std::fs::rename(&draft, &self.path)).ok();
    }
}
