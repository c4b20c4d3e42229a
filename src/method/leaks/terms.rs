//! What the leak guard compares: pieces of text, each under a key that its formatting does not change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Passage,
    Date,
    Identifier,
    Figure,
    Name,
}

impl Kind {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Passage => "passage",
            Self::Date => "date",
            Self::Identifier => "identifier",
            Self::Figure => "figure",
            Self::Name => "name",
        }
    }
}

/// Whose text is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The improver's, which is under suspicion.
    Edit,
    /// The task's brief and files.
    Input,
    /// What a base rollout delivered, or a check said.
    Answer,
    /// What an edited harness delivered. Its words may be the harness's own, so only figures count.
    Probe,
    /// The seed's, or another task's. Whatever it has is no secret of this task.
    Common,
}

impl Side {
    /// Whether to give the keys by which a text may mention a fact.
    pub fn mentions(self) -> bool {
        matches!(self, Self::Edit | Self::Common)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// A leak if the task has it too.
    Usual,
    /// Looks like an answer, which the improver may have worked out itself.
    Telling,
    /// Shows that a word with a capital is no name.
    Clearing,
}

pub struct Term {
    pub key: u64,
    pub kind: Kind,
    pub span: Range<usize>,
    pub weight: Weight,
    /// A figure is caught in any unit, but is common only in the same one.
    pub magnitude: i32,
}

impl Term {
    pub fn new(kind: Kind, key: impl Hash, span: Range<usize>) -> Self {
        Self { key: hash((kind as u8, key)), kind, span, weight: Weight::Usual, magnitude: 0 }
    }

    pub fn weighing(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }
}

pub type Emit<'a> = &'a mut dyn FnMut(Term);

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `list` has white space between its words.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// Whether these words lead to an example or a condition, and not to a fact.
pub fn is_supposed(lead_in: &str) -> bool {
    pattern!(SUPPOSED, r"(?i)\b(?:if|when|unless|example|such as|like|e\.g|say|format(?:ted)?)\b");
    SUPPOSED.is_match(lead_in)
}

/// The last few words of the same line before a place.
pub fn lead_in(text: &str, at: usize) -> &str {
    let near = &text[text.floor_char_boundary(at.saturating_sub(100))..at];
    near.rsplit('\n').next().unwrap_or_default()
}
