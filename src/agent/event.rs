//! What the agent tells and asks its host, the program that runs it. Each event is sent as it happens, so a killed
//! agent leaves a true record.

use genai::chat::ToolCall;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::guardrails::Finding;
use crate::base::error::Result;
use crate::formats::trajectory::{Outcome, Step, ToolResult};
use crate::gateway::model::Spend;

/// How the line of [`Event::End`] starts.
pub const FINAL_LINE: &str = r#"{"type":"end""#;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A piece of a reply as it streams in. The `Step` that follows holds the whole reply.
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
    /// The model could not be reached, so the rollout has no outcome.
    Fault {
        message: String,
    },
}

/// A message to the host. A host that drops the sender in one leaves the request unanswered.
pub enum Signal {
    Event {
        /// The id of the subagent that the event is from, if any.
        agent: Option<String>,
        event: Event,
    },
    Ask(Inquiry),
    /// A call to a tool that the host has registered.
    HostCall(ToolCall, oneshot::Sender<Result<String, String>>),
    /// A message about the provider, such as that a call is retried.
    ProviderNotice(String),
    TurnStarted {
        /// A timer or other background work started the turn, not a request.
        is_woken: bool,
    },
    TurnEnded(TurnEnd),
}

/// Something that the user has to decide, and where the answer goes.
pub enum Inquiry {
    Permission(Permission, oneshot::Sender<bool>),
    Question(Question, oneshot::Sender<String>),
}

impl Inquiry {
    /// Whether the agent still waits for the answer.
    pub fn is_open(&self) -> bool {
        match self {
            Self::Permission(_, reply) => !reply.is_closed(),
            Self::Question(_, reply) => !reply.is_closed(),
        }
    }
}

pub struct Permission {
    pub agent: Option<String>,
    pub call: ToolCall,
    /// The blocking rules that the call breaks. Empty if only the tool's policy asks for approval.
    pub findings: Vec<Finding>,
}

pub struct Question {
    pub question: String,
    pub options: Vec<String>,
}

pub struct Ending {
    pub outcome: Outcome,
    pub reply: String,
}

impl Ending {
    pub fn without_reply(outcome: Outcome) -> Self {
        Self { outcome, reply: String::new() }
    }
}

pub struct TurnEnd {
    /// `None` if the turn was cancelled.
    pub ending: Result<Option<Ending>>,
    /// What the whole conversation has spent.
    pub spend: Spend,
    /// A subagent or a timer will start another turn.
    pub is_waiting: bool,
}

impl TurnEnd {
    /// The JSON line that reports the end of a turn. `is_last` says that the session ends too.
    pub fn to_json(&self, is_last: bool) -> Value {
        let kind = if is_last { "end" } else { "pause" };
        let mut line = match &self.ending {
            Ok(Some(end)) => json!({"type": kind, "outcome": end.outcome, "reply": end.reply}),
            Ok(None) => json!({"type": "interrupted"}),
            Err(fault) => json!({"type": "fault", "message": fault.message}),
        };
        line["usage"] = json!(self.spend);
        line["cost_usd"] = json!(self.spend.usd());
        line
    }
}
