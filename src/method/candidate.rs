//! What the loop makes: an edited harness, and the rollout that shows what the edit does.

use std::ops::Deref;

use super::call::Call;
use crate::base::text;
use crate::formats::harness::Tree;
use crate::gateway::model::Spend;
use crate::judge::Score;
use crate::rollout::{Label, LabelKind, Rollout};

const MAX_ERROR: usize = 400;

/// A rollout as the improver sees it.
#[derive(Clone)]
pub struct Observed {
    pub rollout: Rollout,
    /// The page that gives the result of its check, under `--use-checks`.
    pub check: Option<String>,
}

pub fn check_page(score: &Score) -> String {
    let (percent, said) = (100.0 * score.fraction(), &score.raw.reason);
    format!("The check gave {percent:.0} out of 100, and said:\n\n{said}\n")
}

impl Deref for Observed {
    type Target = Rollout;

    fn deref(&self) -> &Rollout {
        &self.rollout
    }
}

pub struct Candidate {
    pub label: Label,
    pub stage: Stage,
    pub rollout: Observed,
}

impl Candidate {
    pub fn is_composed(&self) -> bool {
        matches!(self.label.kind, LabelKind::Composition | LabelKind::Checkpoint)
    }

    /// False if the same harness had been run already, and the candidate reuses that rollout.
    pub fn has_own_rollout(&self) -> bool {
        self.rollout.label() == self.label
    }
}

/// What came of asking an editor for one harness.
pub struct Stage {
    pub tree: Tree,
    /// The editor's notes, or the error.
    pub notes: String,
    /// Why the stage fell back to its starting tree.
    pub error: Option<String>,
    /// Whether it fell back because the improver never finished a proposal.
    pub call_failed: bool,
    /// Whether the editor chose to change nothing.
    pub kept_base: bool,
    /// Whether the leak guard sent an edit back, and no other took its place.
    pub leaked: bool,
    pub calls: Vec<Call>,
}

impl Stage {
    pub fn usage(&self) -> Spend {
        self.calls.iter().map(|call| call.usage).sum()
    }

    pub fn accepted(start: &Tree, tree: Tree, notes: String, calls: Vec<Call>) -> Self {
        Self {
            kept_base: tree == *start,
            tree,
            notes,
            error: None,
            call_failed: false,
            leaked: false,
            calls,
        }
    }

    /// A stage that brought no valid edit, and so keeps its starting tree.
    pub fn fallen_back(start: &Tree, error: &str, call_failed: bool, calls: Vec<Call>) -> Self {
        let notes = text::head(error, MAX_ERROR).to_owned();
        let error = Some(notes.clone());
        Self {
            tree: start.clone(),
            notes,
            error,
            call_failed,
            kept_base: false,
            leaked: false,
            calls,
        }
    }
}
