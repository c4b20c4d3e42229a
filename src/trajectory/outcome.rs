//! How an agent's work ended. Each of these is the agent's own doing, and so is evidence.
//! A fault of ours or of the provider is an `Error`, never an outcome.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Finished,
    TimedOut,
    OutputLimit,
    StepLimit,
    Stuck,
    NoReply,
    ContextFull,
    Refused,
    Killed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::TimedOut => "ran out of time",
            Self::OutputLimit => "hit the model's output limit",
            Self::StepLimit => "used up its steps",
            Self::Stuck => "kept repeating one call",
            Self::NoReply => "gave empty replies",
            Self::ContextFull => "overflowed the model's context",
            Self::Refused => "was stopped by the provider's content filter",
            Self::Killed => "was killed",
        })
    }
}
