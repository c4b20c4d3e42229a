//! Why a candidate has not become a task.

use derive_more::Display;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    #[display("changes no test")]
    NoTests,
    #[display("changes no code")]
    NoFix,
    #[display("too large for one task")]
    TooLarge,
    #[display("repeats another")]
    Repeat,
    #[display("has a path that leads out of the repository")]
    BadPath,
    #[display("has no known way to run its tests")]
    NoSuite,
    #[display("the set-up fails")]
    SetupFails,
    #[display("the tests do not pass with the fix")]
    TestsFail,
    #[display("the tests take too long")]
    TooSlow,
    #[display("no test fails before the fix and passes after")]
    NoFailingTest,
    #[display("no test catches it")]
    NotCaught,
    #[display("breaks the build, or most tests")]
    BreaksAll,
    #[display("its deciding tests are flaky")]
    Flaky,
    #[display("the set-up installs a release that has the fix")]
    LaterRelease,
    #[display("the commit's message says too little")]
    NoMessage,
    #[display("no fair brief was written")]
    UnfairBrief,
    #[display("asks for no change")]
    NoRequest,
    #[display("its starting state cannot be rebuilt")]
    NoStart,

    #[display("met a fault, and is tried again next time")]
    Fault,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    pub reason: Reason,
    /// What shows it, such as the end of a command's output.
    pub detail: String,
}

impl Reason {
    pub fn because(self, detail: impl Into<String>) -> Dropped {
        Dropped { reason: self, detail: detail.into() }
    }
}

impl From<Reason> for Dropped {
    fn from(reason: Reason) -> Self {
        reason.because("")
    }
}
