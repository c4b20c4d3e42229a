//! What the leak guard compares: pieces of text, each under a key that its formatting does not change.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::base::text::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Passage,
    Date,
    Identifier,
    Figure,
    Name,
}

/// Whose text is being read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    /// What the improver wrote, which is searched for leaks.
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
pub enum Signal {
    /// A leak if the task has it too.
    LeakIfShared,
    /// A leak: the task has it, or it looks like an answer that the improver worked out itself.
    Leak,
    /// Shows that a word with a capital is no name.
    NotAName,
}

pub struct Term {
    pub key: u64,
    pub kind: Kind,
    pub span: Range<usize>,
    pub signal: Signal,
    /// A figure is caught in any unit, but is common only in the same one.
    pub magnitude: i32,
}

impl Term {
    pub fn new(kind: Kind, key: impl Hash, span: Range<usize>) -> Self {
        let key = hash((kind as u8, key));
        Self { key, kind, span, signal: Signal::LeakIfShared, magnitude: 0 }
    }

    pub fn marked(self, signal: Signal) -> Self {
        Self { signal, ..self }
    }
}

pub type Emit<'a> = &'a mut dyn FnMut(Term);

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Whether `word` is one of the space-separated words of `list`, ignoring case.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(word))
}

/// Whether these words lead to an example or a condition, and not to a fact.
pub fn is_hypothetical(lead_in: &str) -> bool {
    pattern!(HINT, r"(?i)\b(?:if|when|unless|example|such as|like|e\.g|say|format(?:ted)?)\b");
    HINT.is_match(lead_in)
}

/// The last few words of the same line before a place.
pub fn lead_in(text: &str, at: usize) -> &str {
    let near = &text[text.floor_char_boundary(at.saturating_sub(100))..at];
    near.rsplit('\n').next().unwrap_or_default()
}
