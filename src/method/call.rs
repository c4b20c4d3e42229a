//! A stored call to the improver, and the label that tells it from the others of its task.

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::base::store::layout::Mode;
use crate::rollout::Label;
use crate::runtime::{Done, Run};

/// The editing stage that a call belongs to.
#[derive(Clone, Copy, Display)]
pub enum StageLabel {
    Candidate(Label),
    #[display("distill")]
    Distill,
}

/// What the selector chooses among.
#[derive(Clone, Copy, Display)]
pub enum Choice {
    #[display("{}{k}", mode.tag())]
    Finals { mode: Mode, k: usize },
    #[display("control")]
    Control,
    /// The two rollouts of an evaluation's repeat with this number.
    #[display("pair{_0}")]
    Pair(usize),
}

/// One order in which the selector is shown the rollouts of a choice.
#[derive(Clone, Copy, Display)]
#[display("{choice}{}", if self.is_second { "-reversed" } else { "" })]
pub struct VoteLabel {
    pub choice: Choice,
    pub is_second: bool,
}

#[derive(Clone, Copy, Display)]
pub enum CallLabel {
    #[display("{stage}.a{attempt}")]
    Edit { stage: StageLabel, attempt: usize },
    #[display("select.{_0}")]
    Vote(VoteLabel),
    #[display("experience.{}{k}", mode.tag())]
    Reflect { mode: Mode, k: usize },
    #[display("diagnose")]
    Diagnose,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallResult {
    #[serde(flatten)]
    pub run: Run,
    /// Whether the job's folder has the tree that the editor left.
    pub left_tree: bool,
    /// The paths that the editor wrote but that cannot be part of a harness.
    pub strays: Vec<String>,
}

pub type Call = Done<CallResult>;
