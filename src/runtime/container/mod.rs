//! Tasks in containers. Harbor builds, starts and grades them, and our agent runs inside.

mod engine;
pub mod guest;
mod host_runtime;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::engine::{Engine, HARBOR, Package, steps};
pub use self::trial::Trial;
use crate::base::error::Result;
use crate::base::store::hash::{Key, fingerprint_dir, fingerprint_files};

/// What a dataset's grader needs beside a task's own folder.
const SHARED: &str = "shared";
pub const DATASET_FILE: &str = "dataset.toml";

/// How one Harbor task is run.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub dir: PathBuf,
    /// The folder with `dataset.toml` and `shared/`, for a grader that looks for them.
    pub dataset: Option<PathBuf>,
    /// The `task.toml` that Harbor gets.
    pub config: toml::Table,
    pub deadline: Option<Duration>,
    pub timeout_multiplier: u32,
    pub is_offline: bool,
    /// A shell command, run as root before the agent starts.
    pub prepare: Option<&'static str>,
    /// A Python class in place of `tests/test.sh`.
    pub verifier: Option<&'static str>,
    /// The variables that are added to the verifier's environment.
    pub verifier_env: Vec<(&'static str, Setting)>,
    /// The host's variables that the task cannot do without.
    pub variables: Vec<String>,
    pub handover: Handover,
}

/// The value of one of the verifier's variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    Fixed(&'static str),
    /// The gateway's address, followed by this path.
    JudgeUrl(&'static str),
    JudgeToken,
    JudgeModel,
}

/// Where a rollout's deliverables come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handover {
    /// The files that the agent made or changed.
    #[default]
    Changes,
    /// What the verifier saves: loose files and a patch, an archive, or a patch alone.
    Artifacts,
    Archive,
    Patch,
}

/// What a verifier said, as a rollout's folder keeps it. Only `judge` reads it.
#[derive(Default, Serialize, Deserialize)]
pub struct VerifierResult {
    /// Why the result cannot be used as a score.
    pub problem: Option<String>,
    pub rewards: Option<serde_json::Value>,
    /// The text of `score.json`.
    pub score: Option<String>,
    /// The end of the verifier's output.
    pub output: String,
}

impl VerifierResult {
    pub const FILE: &str = "grading.json";
}

impl Spec {
    pub fn asks_a_model(&self) -> bool {
        self.verifier_env.iter().any(|(_, value)| *value == Setting::JudgeToken)
    }

    /// The task's fingerprint. It covers the tests too, since they run with the rollout.
    pub fn fingerprint(&self) -> Result<String> {
        fingerprint(&self.dir, self.dataset.as_deref())
    }
}

fn fingerprint(task: &Path, dataset: Option<&Path>) -> Result<String> {
    let mut key = Key::of([fingerprint_dir(task)?]);
    if let Some(dir) = dataset {
        key = key.with(fingerprint_dir(&dir.join(SHARED))?);
        key = key.with(fingerprint_files(dir, &[DATASET_FILE])?);
    }
    Ok(key.finish())
}
