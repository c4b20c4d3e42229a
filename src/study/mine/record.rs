//! What mining has made of each candidate. It lies in the folder of tasks, beside the jobs that decided it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::store::{FormatVersion, files};
use crate::mining::reason::{Dropped, Reason};

/// The hidden folder, within the folder of tasks, that has the records, the jobs and the bill.
pub const STATE_DIR: &str = ".mining";

/// Also the domain of the tasks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    /// Changes that came with tests
    Commits,
    /// Bugs planted in today's code, which its tests catch
    Bugs,
    /// Your sessions of Claude Code, Codex, Pi and OpenCode in this repository
    Logs,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// A commit, or a hash that stands for a bug or a session.
    pub id: String,
    pub title: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The id of the task that it has become.
    Task(String),
    Dropped(Dropped),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    format_version: FormatVersion,
    /// A task stays listed after the user has deleted it, so that it is not made again.
    pub candidates: Vec<Candidate>,
    /// The tests that have both passed and failed on the same code.
    pub flaky: BTreeSet<String>,
    /// For each task, hashes that the same change or request has under any other id too, with blanks between.
    pub likenesses: BTreeSet<String>,
}

impl Record {
    fn path(dir: &Path, source: Source) -> PathBuf {
        dir.join(STATE_DIR).join(format!("{source}.json"))
    }

    pub fn load(dir: &Path, source: Source) -> Result<Self> {
        Ok(files::read_json(&Self::path(dir, source))?.unwrap_or_default())
    }

    pub fn store(&self, dir: &Path, source: Source) -> Result<()> {
        files::write_json(&Self::path(dir, source), self)
    }

    /// The id of each task, by that of its candidate.
    pub fn tasks(&self) -> BTreeMap<String, String> {
        let task = |candidate: &Candidate| match &candidate.outcome {
            Outcome::Task(task) => Some((candidate.id.clone(), task.clone())),
            Outcome::Dropped(_) => None,
        };
        self.candidates.iter().filter_map(task).collect()
    }

    /// Whether a task is nearly the same, as that of a commit is which was rebased, or copied to another branch and touched up.
    pub fn has_like(&self, likeness: &str) -> bool {
        let ours = BTreeSet::from_iter(likeness.split(' '));
        self.likenesses.iter().any(|other| {
            let theirs = BTreeSet::from_iter(other.split(' '));
            4 * ours.intersection(&theirs).count() >= 3 * ours.union(&theirs).count()
        })
    }

    pub fn dropped(&self) -> impl Iterator<Item = (&Candidate, &Dropped)> {
        self.candidates.iter().filter_map(|candidate| match &candidate.outcome {
            Outcome::Dropped(dropped) => Some((candidate, dropped)),
            Outcome::Task(_) => None,
        })
    }

    pub fn counts(&self) -> BTreeMap<Reason, usize> {
        self.dropped().map(|(_, dropped)| dropped.reason).counts().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_was_touched_up_is_a_repeat_and_a_part_of_a_change_is_none() {
        let record =
            Record { likenesses: ["a b c d e f g h".to_owned()].into(), ..Record::default() };
        assert!(record.has_like("a b c d e f g x") && !record.has_like("a b c d"));
    }
}
