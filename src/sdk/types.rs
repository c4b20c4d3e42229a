//! What goes to and comes from an agent.

use std::fmt;

use serde_json::Value;

use crate::agent::protocol;

/// What to do with calls to a tool. It comes on top of the guardrails, and lifts none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Run the calls.
    Allow,
    /// Put each call to [`Builder::approve_with`](super::Builder::approve_with).
    Ask,
    /// Do not offer the tool.
    Deny,
}

/// A model's call to a tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The call's id, which its [`Event::Output`] has too.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments as the model wrote them, so they may not fit the tool's schema.
    pub arguments: Value,
    /// When approval is asked for, the reason of each guardrail that the call breaks.
    pub objections: Vec<String>,
}

/// Something that the agent or a subagent does during a turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A piece of the main agent's reply.
    Text(String),
    /// A piece of the main agent's reasoning.
    Reasoning(String),
    /// A call that is about to be judged and run.
    Call(Call),
    /// What came of a call.
    #[non_exhaustive]
    Output {
        /// The id of the call.
        id: String,
        /// What the model is told.
        content: String,
        /// The call failed, or was refused.
        is_error: bool,
    },
    /// What harness2 says to the model, or a message about the provider.
    Notice(String),
}

/// What a whole conversation has spent, subagents included.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent to the model, cached ones included.
    pub input_tokens: u64,
    /// Tokens that the model wrote, reasoning included.
    pub output_tokens: u64,
    /// The cost in dollars, or `None` if a price is unknown.
    pub usd: Option<f64>,
}

/// The end of a turn that the agent finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// The agent's final reply.
    pub text: String,
    /// A subagent or a timer is still running. [`Agent::listen`](super::Agent::listen) gets the turn that it starts.
    pub is_waiting: bool,
}

/// Why there is no reply. After all but [`Error::Server`], the conversation can go on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The next call might have passed the cap.
    OverBudget(String),
    /// The turn was cancelled.
    Cancelled,
    /// The agent got nowhere: it looped, gave empty replies or used up its steps.
    GaveUp(String),
    /// A fault of the provider or the machine, or a request that was refused.
    Failed(String),
    /// The agent's process did not start, or is gone.
    Server(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cancelled => f.write_str("the turn was cancelled"),
            Self::OverBudget(why) | Self::GaveUp(why) | Self::Failed(why) | Self::Server(why) => {
                f.write_str(why)
            }
        }
    }
}

impl std::error::Error for Error {}

pub(super) fn process_failed(why: impl fmt::Display) -> Error {
    Error::Server(format!("the agent's process failed: {why}"))
}

pub(super) fn call(call: protocol::ToolCall) -> Call {
    let arguments = serde_json::from_str(&call.arguments_json).unwrap_or_default();
    Call { id: call.id, tool: call.name, arguments, objections: Vec::new() }
}
