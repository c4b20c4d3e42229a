//! Reads what OpenCode did: the steps from our recorder's log, and the ending from its stream.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::error::Result;
use crate::base::json::{count, string};
use crate::formats::trajectory::Outcome;
use crate::gateway::model::Tokens;
use crate::sandbox::{Ended, Exit};
use crate::substrate::transcript::{Transcript, after_failure, events};

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let printed: Vec<Value> = events(&ended.stdout).collect();
    let recorded = ended.logs.iter().flat_map(|log| events::<Value>(log));
    let mut parts = latest_states(recorded.chain(printed.iter().cloned()));
    let main = parts.first().map(|part| part["sessionID"].clone()).unwrap_or_default();
    let (own, mut others): (Vec<_>, Vec<_>) =
        parts.drain(..).partition(|part| part["sessionID"] == main);
    let mut transcript = read_session(&own, "opencode", version);
    for call in own.iter().filter(|part| part["tool"] == "task") {
        let (state, session) = (&call["state"], &call["state"]["metadata"]["sessionId"]);
        let child: Vec<_> = others.extract_if(.., |part| part["sessionID"] == *session).collect();
        let child = read_session(&child, string(&state["input"]["subagent_type"]), version);
        transcript.add_subagent(string(&call["callID"]), child);
    }
    let last =
        printed.iter().rfind(|event| event["type"] == "step_finish" || event["type"] == "error");
    transcript.ending = last.and_then(|event| ending_of(event, &ended.exit, &transcript));
    transcript
}

/// Gives each part once, in the order of its first event and in the state of its last.
fn latest_states(events: impl Iterator<Item = Value>) -> Vec<Value> {
    let (mut parts, mut places) = (Vec::new(), HashMap::new());
    for part in events.map(|mut event| event["part"].take()).filter(Value::is_object) {
        match *places.entry(string(&part["id"]).to_owned()).or_insert(parts.len()) {
            new if new == parts.len() => parts.push(part),
            known => parts[known] = part,
        }
    }
    parts
}

fn read_session(parts: &[Value], name: &str, version: &str) -> Transcript {
    let mut transcript = Transcript::new(name, version);
    for part in parts {
        let (text, state) = (string(&part["text"]), &part["state"]);
        match string(&part["type"]) {
            // Only the model's own texts are timed.
            "text" if part["time"].is_null() => transcript.add_user(text),
            "text" => transcript.add_text(text),
            "reasoning" => transcript.add_reasoning(text),
            "tool" => {
                transcript.add_call(&part["callID"], &part["tool"], &state["input"]);
                let is_error = state["status"] == "error" || count(&state["metadata"]["exit"]) > 0;
                if let Some(result) = state["output"].as_str().or(state["error"].as_str()) {
                    transcript.add_result(&part["callID"], result.to_owned(), is_error);
                }
            }
            "step-finish" => {
                let usage = |place: &str| part["tokens"].pointer(place).map_or(0, count);
                let cached = usage("/cache/read");
                let cache_write = usage("/cache/write");
                let reasoning = usage("/reasoning");
                let input = usage("/input") + cached + cache_write;
                let output = usage("/output") + reasoning;
                let tokens = Tokens { input, cached, cache_write, output, reasoning };
                transcript.end_reply(Some(tokens), None);
            }
            _ => {}
        }
    }
    transcript
}

/// OpenCode has no closing event, so its last step or error tells the ending.
fn ending_of(event: &Value, exit: &Exit, transcript: &Transcript) -> Option<Result<Outcome>> {
    let error = &event["error"];
    Some(match string(&event["part"]["reason"]) {
        _ if error["name"] == "ContextOverflowError" => Ok(Outcome::ContextFull),
        _ if !error.is_null() => {
            let message = error["data"]["message"].as_str().unwrap_or(string(&error["name"]));
            let status = error["data"]["statusCode"].as_u64();
            after_failure("OpenCode", status, message, "set the provider's key")
        }
        "length" => Ok(Outcome::OutputLimit),
        "content-filter" => Ok(Outcome::Refused),
        "stop" if matches!(exit, Exit::Code(_)) => Ok(transcript.finished()),
        _ => return None,
    })
}
