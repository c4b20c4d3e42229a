//! The label that tells a rollout from the others of its task, such as `base2`.

use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// Stored jobs and records go by these kinds' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum LabelKind {
    /// The seed of a run.
    Base,
    /// The edit of a general proposer.
    #[strum(serialize = "inv")]
    General,
    /// The edit of a domain proposer.
    #[strum(serialize = "dom")]
    Domain,
    /// The edit of the one kind of proposer under `--ablate split`.
    #[strum(serialize = "pro")]
    Sole,
    /// The edit of a composer in parallel mode.
    #[strum(serialize = "agg")]
    Composition,
    /// The edit of a composer in sequential mode, which the next round starts from.
    #[strum(serialize = "c")]
    Checkpoint,
    /// A round's candidate, on a task that it is meant to mend.
    Screen,
    /// The edit of a round that shortens the harness.
    Cut,
    /// The edit of a round that is to make a task cheaper.
    Saving,
    /// The harness under test.
    Harness,
    /// The harness that an evaluation holds the one under test against.
    Against,
    /// A try at a step of a work plan.
    Try,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    derive_more::Display,
    SerializeDisplay,
    DeserializeFromStr,
)]
#[display("{kind}{number}")]
pub struct Label {
    pub kind: LabelKind,
    pub number: usize,
}

impl LabelKind {
    pub fn numbered(self, number: usize) -> Label {
        Label { kind: self, number }
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, number) = text.split_at(text.trim_end_matches(char::is_numeric).len());
        let label = kind.parse().ok().zip(number.parse().ok());
        label.map(|(kind, number)| Self { kind, number }).ok_or(format!("`{text}` is no label"))
    }
}
