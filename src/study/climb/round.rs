//! The record of one round: what its edit was meant to mend, and what it did.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::gateway::model::Spend;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Round {
    #[serde(rename = "round")]
    pub number: usize,
    pub cause: String,
    /// The task whose failure it was aimed at. `None` for a round that shortens the harness.
    pub task: Option<String>,
    /// The editor's notes, or why there was no edit.
    pub edit: String,
    /// The change from the harness that the round began with.
    pub diff: String,
    /// The first line of the notes on each of its other edits that did not mend their task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_failed: Vec<String>,
    /// The fingerprint of its candidate.
    pub harness: Option<String>,
    pub gate: Option<GateScore>,
    pub decision: Decision,
    pub rollouts: usize,
    /// What its rollouts and its improver calls took, with the search for failures before it.
    pub cost: Spend,
}

/// Mean scores out of 100, on the tasks of the gate that the candidate was run on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GateScore {
    pub tasks: usize,
    pub best: f64,
    pub candidate: f64,
    /// In a search for savings, the mean tokens of a task: the best harness's, and the candidate's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<[u64; 2]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    #[display("kept")]
    Kept,
    #[display("dropped, as it did not mend the tasks that it was meant to")]
    NotMended,
    #[display("dropped, as it did worse on other tasks")]
    Gated,
    #[display("dropped, as it saved no tokens")]
    NoSaving,
    #[display("dropped, as another round had mended the same")]
    Needless,
    #[display("dropped, as it did not merge with another round's edit")]
    Conflict,
    #[display("dropped, as the verdict on sealed tasks did not bear it out")]
    Unproven,
    #[default]
    #[display("no edit was proposed")]
    NoEdit,
    #[display("no valid edit was proposed")]
    Invalid,
    #[display("the leak guard stopped the edit")]
    Leaked,
    #[display("a fault ended it")]
    Fault,
}

/// Why no more rounds were begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[display("no failure was left to mend")]
    NoFailures,
    #[display("rounds had stopped paying")]
    NoProgress,
    #[display("--rounds was reached")]
    Rounds,
    #[display("the rollouts for learning were used up")]
    Rollouts,
    #[display("the rest of the cap was kept for the verdict")]
    Cap,
}
