//! The conditions under which a stored job was made.
//!
//! Release 0.1.0 kept them out of a job's name and result. They are gathered from what it did record:
//! the result, the trajectory and the decision logs.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::Timestamp;
use serde::Deserialize;

use super::conditions::{Condition, Conditions};
use super::job::{RESULT, TRAJECTORY};
use super::log;

use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::sandbox::{Network, Terms};

/// For each run id: when a job of that id was finished, and in which sandbox.
type Sandboxes = HashMap<String, Vec<(Timestamp, Rc<Terms>)>>;

pub(super) struct StoredConditions {
    runs: PathBuf,
    sandboxes: OnceCell<Sandboxes>,
}

#[derive(Deserialize)]
struct StoredJob {
    conditions: Option<Conditions>,
    run_id: String,
    completed_at: Timestamp,
    timeout: u64,
    confined: bool,
    network: Network,
}

impl StoredConditions {
    pub fn in_folder(runs: PathBuf) -> Self {
        Self { runs, sandboxes: OnceCell::new() }
    }

    /// A condition that has changed since the agent's job in `dir` was made. A job that is gone or
    /// damaged has none.
    pub fn changed(&self, dir: &Path, now: &Conditions) -> Option<Condition> {
        let job: StoredJob = files::read_json(&dir.join(RESULT)).ok()??;
        if let Some(then) = &job.conditions {
            return then.differences(now).next();
        }
        let (terms, version) = (self.sandbox_of(&job), agent_version(dir));
        let is_recorded = |condition: &Condition| match condition {
            Condition::Deadline | Condition::Confined | Condition::Network => true,
            Condition::AgentVersion => version.is_some(),
            Condition::AllowRead
            | Condition::AllowWrite
            | Condition::DenyHosts
            | Condition::PassEnv => terms.is_some(),
            _ => false,
        };
        let then = (terms.map(Conditions::of_sandbox).unwrap_or_default())
            .with(Condition::Deadline, [job.timeout])
            .with(Condition::Confined, [job.confined])
            .with(Condition::Network, [job.network])
            .with(Condition::AgentVersion, &version);
        then.differences(now).find(is_recorded)
    }

    fn sandbox_of(&self, job: &StoredJob) -> Option<&Terms> {
        let finishes = self.sandboxes.get_or_init(|| sandboxes(&self.runs)).get(&job.run_id)?;
        let later = finishes.iter().filter(|(at, _)| *at >= job.completed_at);
        later.min_by_key(|(at, _)| *at).map(|(_, terms)| terms.as_ref())
    }
}

fn agent_version(dir: &Path) -> Option<String> {
    let trajectory: serde_json::Value = files::read_json(&dir.join(TRAJECTORY)).ok()??;
    let version = trajectory["agent"]["version"].as_str();
    version.filter(|version| *version != "unknown").map(str::to_owned)
}

fn sandboxes(runs: &Path) -> Sandboxes {
    #[derive(Deserialize)]
    #[serde(tag = "type", rename_all = "lowercase")]
    enum Entry {
        Opened { command: String, sandbox: Terms },
        Finished { at: Timestamp, job: String },
    }

    let mut sandboxes = Sandboxes::new();
    for dir in Layout::run_dirs(runs) {
        let (text, mut terms) = (fs::read_to_string(dir.join(log::FILE)).unwrap_or_default(), None);
        for entry in text.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match entry {
                // `judge` may run beside another command, and starts no agent.
                Entry::Opened { command, .. } if command == "judge" => {}
                Entry::Opened { sandbox, .. } => terms = Some(Rc::new(sandbox)),
                Entry::Finished { at, job } => {
                    sandboxes
                        .entry(job)
                        .or_default()
                        .extend(terms.clone().map(|terms| (at, terms)));
                }
            }
        }
    }
    sandboxes
}
