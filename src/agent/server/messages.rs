//! Converts between the protocol's messages and the session's own types.

use genai::chat::{Tool, ToolCall};
use serde_json::{Value, json};

use crate::agent::event::{Ending, Event, TurnEnd};
use crate::agent::protocol::server_message::Message as Outbound;
use crate::agent::protocol::step_update::Step;
use crate::agent::protocol::{self, State};
use crate::agent::session::Host;
use crate::agent::toolset::Policy;
use crate::base::error::{Error, Result};
use crate::base::text::{self, pattern};
use crate::formats::trajectory::{Outcome, Source};

const MAX_TOOLS: usize = 128;

pattern!(TOOL_NAME, "^[A-Za-z0-9_-]{1,64}$");

pub fn host(init: protocol::Init) -> Result<Host> {
    if init.tools.len() > MAX_TOOLS {
        return Err(Error::failed(format!("a host may have {MAX_TOOLS} tools")));
    }
    let policies = init.policies.into_iter().map(policy);
    Ok(Host {
        resume: Some(init.resume).filter(|id| !id.is_empty()),
        grants_permissions: true,
        answers_questions: init.answers_questions,
        takes_more_requests: true,
        instructions: init.instructions,
        rules: init.rules,
        policies: policies.collect::<Result<_>>()?,
        tools: init.tools.into_iter().map(tool).collect::<Result<_>>()?,
        max_tokens: init.max_tokens,
    })
}

fn policy((tool, policy): (String, i32)) -> Result<(String, Policy)> {
    match protocol::Policy::try_from(policy) {
        Ok(protocol::Policy::Allow) => Ok((tool, Policy::Allow)),
        Ok(protocol::Policy::Ask) => Ok((tool, Policy::Ask)),
        Ok(protocol::Policy::Deny) => Ok((tool, Policy::Deny)),
        _ => Err(Error::failed(format!("the policy of `{tool}` is none of allow, ask and deny"))),
    }
}

fn tool(tool: protocol::HostTool) -> Result<Tool> {
    if !TOOL_NAME.is_match(&tool.name) {
        let name = text::head(&tool.name, 80);
        return Err(Error::failed(format!("`{name}` cannot be a tool's name"))
            .hint("use at most 64 letters, digits, _ and -"));
    }
    let schema = match tool.parameters_json.trim() {
        "" => Some(json!({"type": "object", "properties": {}})),
        written => serde_json::from_str::<Value>(written).ok(),
    };
    let schema = schema.filter(|schema| schema["type"] == "object").ok_or_else(|| {
        let name = &tool.name;
        Error::failed(format!("the parameters of `{name}` are no JSON Schema of type object"))
    })?;
    Ok(Tool::new(tool.name).with_description(tool.description).with_schema(schema))
}

pub fn error(error: Error) -> Outbound {
    let hint = error.hint.unwrap_or_default();
    Outbound::Error(protocol::Error { message: error.message, hint })
}

pub fn call(call: ToolCall) -> protocol::ToolCall {
    let arguments_json = call.fn_arguments.to_string();
    protocol::ToolCall { id: call.call_id, name: call.fn_name, arguments_json }
}

pub fn step(event: Event) -> Option<Step> {
    Some(match event {
        Event::Text { text } => Step::TextDelta(text),
        Event::Reasoning { text } => Step::ReasoningDelta(text),
        Event::Step { step } if step.source == Source::System => Step::Notice(step.message),
        Event::Step { step } if step.source == Source::Agent => {
            let calls = step.tool_calls.into_iter().map(|call| protocol::ToolCall {
                id: call.tool_call_id,
                name: call.function_name,
                arguments_json: Value::from(call.arguments).to_string(),
            });
            Step::Reply(protocol::Reply { text: step.message, calls: calls.collect() })
        }
        Event::ToolResult { result } => Step::ToolOutput(protocol::ToolOutput {
            call_id: result.source_call_id,
            content: result.content,
            is_error: result.extra.is_error,
        }),
        _ => return None,
    })
}

/// The message for the end of a turn, or for its start if `end` is `None`.
pub fn state(end: Option<TurnEnd>, woken: bool) -> Outbound {
    let usage = end.as_ref().map(|TurnEnd { spend, .. }| protocol::Usage {
        calls: spend.calls,
        input_tokens: spend.tokens.input,
        output_tokens: spend.tokens.output,
        usd: spend.usd(),
    });
    let waiting = end.as_ref().is_some_and(|end| end.is_waiting);
    let (state, text) = match end.map(|end| end.ending) {
        None => (State::Running, String::new()),
        Some(Ok(None)) => (State::Cancelled, "it was cancelled".to_owned()),
        Some(Ok(Some(Ending { outcome: Outcome::Finished, reply }))) => (State::Finished, reply),
        Some(Ok(Some(ending))) => (State::GaveUp, format!("the agent {}", ending.outcome)),
        Some(Err(error)) if error.is_capped() => (State::OverBudget, error.message),
        Some(Err(error)) => (State::Failed, error.with_hint()),
    };
    let state = state.into();
    Outbound::TrajectoryState(protocol::TrajectoryState { state, woken, text, usage, waiting })
}
