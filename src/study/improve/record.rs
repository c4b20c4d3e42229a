//! `climb.json`: how far a run of `improve` has come, and what it has decided. A resumed command goes on from it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::formats::harness::export::Learned;
use crate::study::climb::{Climb, Round};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub format_version: FormatVersion,
    /// The fingerprint of the split and the seed.
    pub basis: String,
    /// The fingerprint of the conditions and the checks of the tasks that are not sealed.
    pub conditions: String,
    /// The fingerprint of all tasks that there were.
    pub tasks: String,
    /// The caps, the limits and the repeats, for which the three fields below were decided.
    pub terms: String,
    /// `None` where the number of tasks decides.
    pub learning_rollouts: Option<usize>,
    pub rounds: Option<usize>,
    /// How many sealed tasks are to be paid for.
    pub sealed_tasks: usize,
    pub climb: Climb,
    /// What the search for savings has made of `climb`, if cost is the goal.
    pub saved: Option<Climb>,
    /// The most rollouts that any command has come to in that search, with those of `climb`.
    pub saving_rollouts: usize,
    /// Is there once the sealed tasks may have been looked at, after which nothing more is learned.
    pub verdict: Option<VerdictPlan>,
    /// All that was ever learned from in this run's folder, whatever the split is now.
    pub learned: Learned,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct VerdictPlan {
    pub tasks: usize,
    pub may_end_early: bool,
    pub has_ended_early: bool,
}

impl Record {
    pub fn rounds(self) -> Vec<Round> {
        self.saved.unwrap_or(self.climb).rounds
    }

    pub fn path(layout: &Layout) -> PathBuf {
        layout.run_dir().join("climb.json")
    }

    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        files::read_json(&Self::path(layout))
    }

    pub fn store(&self, layout: &Layout) -> Result<()> {
        files::write_json(&Self::path(layout), self)
    }
}
