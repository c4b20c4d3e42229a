//! What the agent tells and asks of whoever runs it. Each event is told as it happens, so a killed
//! agent leaves a true record.

use genai::chat::ToolCall;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::guardrails::Finding;
use crate::error::Result;
use crate::model::Spend;
use crate::trajectory::{Outcome, Step, ToolResult};

/// How the line of [`Event::End`] starts.
pub const FINAL_LINE: &str = r#"{"type":"end""#;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A piece of a reply, which its step then repeats whole.
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Step {
        step: Step,
    },
    ToolResult {
        result: ToolResult,
    },
    /// In a rollout, the events up to the matching end are those of a subagent.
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

/// Dropping an answer's sender says no, or that nobody knows.
pub enum Signal {
    Event {
        /// The id of a subagent.
        agent: Option<String>,
        event: Event,
    },
    Permission(Permission, oneshot::Sender<bool>),
    Question(Question, oneshot::Sender<String>),
    /// A call to a tool that the host has registered.
    HostCall(ToolCall, oneshot::Sender<Result<String, String>>),
    /// Words about the provider, such as a retry.
    Remark(String),
    /// A turn begins.
    Busy {
        /// It was not a message that started it, but a timer or other work in the background.
        is_woken: bool,
    },
    Idle(Rest),
}

pub struct Permission {
    pub agent: Option<String>,
    pub call: ToolCall,
    /// Empty if it is a policy that has the host asked.
    pub findings: Vec<Finding>,
}

#[derive(Deserialize)]
pub struct Question {
    pub question: String,
    pub options: Vec<String>,
}

pub struct Ending {
    pub outcome: Outcome,
    pub reply: String,
}

/// How things stand after a turn.
pub struct Rest {
    /// `None` if the turn was cancelled.
    pub ending: Result<Option<Ending>>,
    /// Of the whole conversation.
    pub spend: Spend,
    /// A subagent or a timer will start another turn.
    pub is_waiting: bool,
}
