//! What the gateway and the proxy report, for the decision log and for the user.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;

use super::log::DecisionLog;
use super::progress::Progress;
use crate::base::store::lock::lock;
use crate::base::{console, text};
use crate::gateway::Notice;

/// Bounds the reports of blocked hosts, since an agent can ask for any number.
const MAX_BLOCKED_HOSTS: usize = 1_000;

pub(super) struct Notices {
    pub log: DecisionLog,
    pub progress: Progress,
    /// The blocked hosts that were reported. The empty string stands for `Notice::RemovedExtras`.
    said: Mutex<HashSet<String>>,
}

impl Notices {
    pub fn new(log: DecisionLog, progress: Progress) -> Self {
        Self { log, progress, said: Mutex::default() }
    }

    pub fn of_gateway(&self, job: &str, notice: Notice) {
        let (decision, details) = match &notice {
            Notice::Spent(spend) => return self.progress.spent(*spend),
            Notice::Waiting { delay, .. } => {
                ("waiting", json!({"job": job, "seconds": delay.as_secs_f64()}))
            }
            Notice::Amended { model, change } => {
                ("dropped_parameter", json!({"model": model, "parameter": change}))
            }
            Notice::RemovedExtras if !lock(&self.said).insert(String::new()) => return,
            Notice::RemovedExtras => ("removed_extras", json!({"job": job})),
            Notice::Slowed { model, width } => {
                ("slowed", json!({"model": model, "calls_at_once": width}))
            }
            Notice::Recovered { model } => ("recovered", json!({"model": model})),
        };
        let words = notice.describe().unwrap_or_default();
        let reason = match &notice {
            Notice::Waiting { why, .. } => why.as_str(),
            _ => words.trim_start_matches("warning: "),
        };
        self.log.record(decision, reason, details);
        console::talk(&words);
    }

    pub fn blocked(&self, host: &str, why: &str) {
        let mut said = lock(&self.said);
        if said.len() < MAX_BLOCKED_HOSTS && said.insert(host.to_owned()) {
            self.log.record("blocked_host", text::head(why, 700), json!({"host": host}));
            console::talk(format!("a job was kept from a host: {}", text::head(why, 700)));
        }
    }
}
