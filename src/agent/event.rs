//! The agent's stream. Each event is printed as it happens, so a killed agent leaves a true record.

use std::io::Write;

use serde::{Deserialize, Serialize};

use crate::trajectory::{Outcome, Step, ToolResult};

/// How the line of [`Event::End`] starts.
pub const FINAL_LINE: &str = r#"{"type":"end""#;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Step {
        step: Step,
    },
    ToolResult {
        result: ToolResult,
    },
    /// The events up to the matching end are those of a subagent.
    SubagentStart {
        name: String,
        call_id: String,
    },
    SubagentEnd,
    End {
        outcome: Outcome,
        reply: String,
    },
    /// The model could not be reached. This is no outcome.
    Fault {
        message: String,
    },
}

impl Event {
    pub fn emit(&self) {
        let line = serde_json::to_string(self).expect("an event has only string keys");
        // If nobody reads, the supervisor is ending this process.
        writeln!(std::io::stdout(), "{line}").ok();
    }
}
