//! How an agent's work ended. Each of these is the agent's own doing, and so is evidence.
//! A fault of ours or of the provider is an `Error`, never an outcome.

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[display("finished")]
    Finished,
    #[display("ran out of time")]
    TimedOut,
    #[display("hit the model's output limit")]
    OutputLimit,
    #[display("used up its steps")]
    StepLimit,
    #[display("kept repeating one call")]
    Stuck,
    #[display("gave empty replies")]
    NoReply,
    #[display("overflowed the model's context")]
    ContextFull,
    #[display("was stopped by the provider's content filter")]
    Refused,
    #[display("was killed")]
    Killed,
}
