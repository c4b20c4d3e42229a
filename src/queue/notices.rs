//! What the gateway and the proxy report, for the decision log and for the user.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;

use super::log::DecisionLog;
use super::progress::Progress;
use crate::gateway::Notice;
use crate::store::lock::lock;
use crate::{console, text};

/// An agent can ask for any number of hosts.
const MAX_BLOCKED_HOSTS: usize = 1_000;

pub(super) struct Notices {
    pub log: DecisionLog,
    pub progress: Progress,
    said: Mutex<HashSet<String>>,
}

impl Notices {
    pub fn new(log: DecisionLog, progress: Progress) -> Self {
        Self { log, progress, said: Mutex::default() }
    }

    pub fn of_gateway(&self, job: &str, notice: Notice) {
        match notice {
            Notice::Spent(spend) => self.progress.spent(spend),
            Notice::Waiting { delay, why } => {
                self.log.record(
                    "waiting",
                    json!({"job": job, "seconds": delay.as_secs_f64(), "reason": why}),
                );
                console::talk(format!("{why}; asking again in {:.1} s", delay.as_secs_f64()));
            }
            Notice::Dropped { model, parameter } => {
                self.log
                    .record("dropped_parameter", json!({"model": model, "parameter": parameter}));
                console::warn(format!(
                    "`{model}` does not take the parameter for {parameter}, so it runs without"
                ));
            }
            Notice::RemovedExtras => {
                if lock(&self.said).insert(String::new()) {
                    self.log.record("removed_extras", json!({"job": job}));
                    console::warn(
                        "under a cap or a closed network, requests go without provider-run tools and dearer tiers",
                    );
                }
            }
            Notice::Slowed { model, width } => {
                self.log.record("slowed", json!({"model": model, "calls_at_once": width}));
                console::talk(format!(
                    "`{model}` is rate-limited: down to {} at once",
                    text::count(width, "call")
                ));
            }
            Notice::Recovered { model } => {
                self.log.record("recovered", json!({"model": model}));
                console::talk(format!("`{model}` is back at full speed"));
            }
        }
    }

    pub fn blocked(&self, host: &str) {
        let mut said = lock(&self.said);
        if said.len() < MAX_BLOCKED_HOSTS && said.insert(host.to_owned()) {
            self.log.record("blocked_host", json!({"host": host}));
            console::talk(format!("a job was kept from {}", text::head(host, 253)));
        }
    }
}
