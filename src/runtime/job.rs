//! A job, and the folder in which its result is stored.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use crate::base::error::{At, Error, Result};
use crate::base::store::hash::{Key, fingerprint_files};
use crate::base::store::layout::TaskScope;
use crate::base::store::{FormatVersion, files};
use crate::formats::document;
use crate::gateway::budget::Role;
use crate::gateway::model::Spend;
use crate::sandbox::Network;

pub(super) const RESULT: &str = "result.json";
pub(super) const TRAJECTORY: &str = "trajectory.json";
const ASIDE: &str = "aside";
pub(super) const STREAM: &str = "stream.jsonl";
pub(super) const STDERR: &str = "stderr.log";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    Rollout,
    Improver,
    Validation,
    Verdict,
}

/// How much other work waits for a job. The queue starts the most urgent one first.
#[derive(Clone, Copy, Default)]
pub struct Urgency {
    /// The length of the longest chain of jobs that waits for this one.
    pub priority: usize,
    /// The part of that chain which lies within the job's own task.
    pub steps_left: usize,
}

impl Urgency {
    /// The urgency of a job that other work is waiting for right now.
    pub const FIRST: Self = Self { priority: usize::MAX, steps_left: 0 };
    /// The urgency of a job that nothing else in its task waits for.
    pub const LAST_STEP: Self = Self { priority: 1, steps_left: 1 };
}

pub struct Job {
    pub kind: JobKind,
    /// Who pays for its model calls. `None` for a job that is free.
    pub role: Option<Role>,
    pub task: String,
    pub run_id: String,
    pub dir: PathBuf,
    pub urgency: Urgency,
    /// Whether the caller has counted it in the progress that is shown.
    pub expected: bool,
    /// What an agent's job runs under. See `CommandConditions::impose`.
    pub conditions: Option<Conditions>,
}

impl Job {
    /// `inputs` must hash the contents of everything that the result depends on. The run id is
    /// added here, so that jobs with equal inputs are still independent draws.
    pub fn new(scope: &TaskScope, kind: JobKind, label: impl Display, inputs: Key) -> Self {
        let run_id = scope.run_id(&label);
        Self {
            kind,
            role: None,
            task: scope.task.clone(),
            dir: scope.jobs.join(format!("{label}.{}", inputs.with(&run_id).finish())),
            run_id,
            urgency: Urgency::default(),
            expected: true,
            conditions: None,
        }
    }
}

/// A finished job, as `result.json` has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Done<T> {
    pub(super) format_version: FormatVersion,
    pub(super) kind: JobKind,
    pub run_id: String,
    #[serde(flatten)]
    pub result: T,
    pub usage: Spend,
    pub(super) cost_usd: Option<f64>,
    pub wall_clock_seconds: f64,
    #[serde(default)]
    pub confined: bool,
    #[serde(default)]
    pub(super) network: Network,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) conditions: Option<Conditions>,
    /// How the gateway changed the job's requests, because a model refused them or a cap was small.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) request_changes: BTreeSet<String>,
    pub(super) completed_at: String,
    /// The fingerprint of the job's files, other than `result.json` and the logs.
    pub fingerprint: String,
    #[serde(skip)]
    pub dir: PathBuf,
    /// Whether it came from disk, and so cost this command nothing.
    #[serde(skip)]
    pub cached: bool,
}

impl<T: DeserializeOwned> Done<T> {
    /// Gives `None` if there is no such folder, and an error if it is damaged.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        if !dir.exists() {
            return Ok(None);
        }
        match files::read_json::<Self>(&dir.join(RESULT))? {
            Some(done) if done.fingerprint == fingerprint(dir)? => {
                Ok(Some(Self { dir: dir.to_owned(), cached: true, ..done }))
            }
            _ => Err(Error::failed(format!("the files in `{}` have changed", dir.display()))),
        }
    }
}

pub(super) fn fingerprint(dir: &Path) -> Result<String> {
    let mut names = files::walk(dir)?;
    names.retain(|name| !matches!(name.to_str(), Some(RESULT | STREAM | STDERR)));
    fingerprint_files(dir, &names)
}

pub(super) fn set_aside(dir: &Path) -> Result<()> {
    let mut names = (1..).map(|number| dir.with_added_extension(format!("{ASIDE}{number}")));
    let aside = names.find(|name| !name.exists()).expect("the numbers do not run out");
    match fs::rename(dir, aside) {
        // Another command may have set it aside already.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.at(dir),
    }
}

/// Reads the `result.json` of each finished job in one namespace of jobs, where it is a `T`.
pub fn stored_results<T: DeserializeOwned>(namespace: PathBuf) -> impl Iterator<Item = Option<T>> {
    let within = |dir: PathBuf| files::folders(&dir).unwrap_or_default();
    let is_set_aside = |job: &PathBuf| document::extension(job).starts_with(ASIDE);
    let jobs = within(namespace).into_iter().flat_map(within).filter(move |job| !is_set_aside(job));
    jobs.map(|job| files::read_json(&job.join(RESULT)).ok()?)
}
