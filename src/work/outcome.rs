//! What becomes of a step, and of one run of its gate.

use serde::{Deserialize, Serialize};

use super::landing::Landed;
use super::plan::Step;
use crate::base::text;

pub const MAX_FEEDBACK: usize = 10_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Done,
    /// It has used up its tries, or a step that it depends on has.
    Blocked,
    /// It met a fault.
    Failed,
    /// The command stopped before the step could end.
    #[default]
    Pending,
}

/// What became of a step.
#[derive(Clone, Default, Serialize)]
pub struct StepResult {
    pub id: String,
    pub state: State,
    /// The agent's last words if it is done, and otherwise why it is not.
    pub note: String,
    pub tries: Option<u32>,
    pub files: Vec<String>,
    #[serde(skip)]
    pub is_in_conflict: bool,
}

impl StepResult {
    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub(super) fn of(Landed { id, tries, files, reply, .. }: Landed) -> Self {
        Self { id, state: State::Done, note: reply, tries: Some(tries), files, ..Self::default() }
    }

    pub(super) fn undone(step: &Step, state: State, note: String) -> Self {
        Self { id: step.id.clone(), state, note, ..Self::default() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum GateResult {
    Passed,
    Failed {
        why: String,
        output: String,
    },
    /// The output shows this step's edits that no longer fit.
    Conflict {
        output: String,
    },
}

impl GateResult {
    /// Gives `None` if there are no conflicts.
    pub fn of_conflicts(conflicts: &[String]) -> Option<Self> {
        let output = text::cut(&conflicts.join("\n"), MAX_FEEDBACK);
        (!conflicts.is_empty()).then_some(Self::Conflict { output })
    }
}
