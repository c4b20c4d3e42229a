//! Reads what Codex did. Its stream has the ending, but only its logs have blocked calls and subagents.

use serde_json::{Value, json};

use crate::base::json::{count, string, text_of};
use crate::base::text::pattern;
use crate::gateway::model::Tokens;
use crate::sandbox::Ended;
use crate::substrate::transcript::{Transcript, after_failure, events};

pub const LOGIN_HINT: &str = "set the provider's key; or renew the login with `codex login`, and name its folder in HARNESS2_CODEX_HOME";

const COMPACTED: &str = "The context was full, so Codex summarised the earlier turns.";

pattern!(FAILED, r"(?m)^Process exited with code [1-9]|\A(Command|Tool call) blocked by");

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let logs = ended.logs.iter().map(|log| read_log(log, version)).collect();
    let empty = Transcript::new("codex", version);
    let mut transcript = Transcript::of_logs(logs, "parent_thread_id", empty);
    for event in events::<Value>(&ended.stdout) {
        match string(&event["type"]) {
            "item.completed" if event["item"]["type"] == "agent_message" => {
                transcript.reply = string(&event["item"]["text"]).to_owned()
            }
            "turn.completed" => transcript.ending = Some(Ok(transcript.finished())),
            "turn.failed" => {
                let message = string(&event["error"]["message"]);
                transcript.ending = Some(after_failure("Codex", None, message, LOGIN_HINT));
            }
            _ => {}
        }
    }
    transcript
}

/// Reads one thread's log, and gives its header too.
fn read_log(log: &str, version: &str) -> (Value, Transcript) {
    let mut entries = events::<Value>(log);
    let meta = entries.next().unwrap_or_default()["payload"].take();
    let role = meta["source"]["subagent"]["thread_spawn"]["agent_role"].as_str();
    let mut transcript = Transcript::new(role.unwrap_or("codex"), version);
    for entry in entries {
        let item = &entry["payload"];
        match (string(&entry["type"]), string(&item["type"])) {
            ("event_msg", "item_completed") if item["item"]["type"] == "UserMessage" => {
                transcript.add_user(text_of(&item["item"]["content"]));
            }
            ("response_item", "message") if item["role"] == "assistant" => {
                transcript.add_text(&text_of(&item["content"]))
            }
            ("response_item", "reasoning") => transcript.add_reasoning(&text_of(&item["summary"])),
            ("response_item", "function_call") => {
                transcript.add_call(&item["call_id"], &item["name"], &item["arguments"])
            }
            ("response_item", "custom_tool_call") => {
                let arguments = json!({"input": item["input"]});
                transcript.add_call(&item["call_id"], &item["name"], &arguments);
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                let output = text_of(&item["output"]);
                let is_error = FAILED.is_match(&output);
                transcript.add_result(&item["call_id"], output, is_error);
            }
            ("compacted", _) => transcript.add_system(COMPACTED),
            ("token_usage_record", _) => {
                let usage = |field: &str| count(&item["usage"][field]);
                let tokens = Tokens {
                    input: usage("input_tokens"),
                    cached: usage("cached_input_tokens"),
                    cache_write: usage("cache_write_input_tokens"),
                    output: usage("output_tokens"),
                    reasoning: usage("reasoning_output_tokens"),
                };
                transcript.end_reply(Some(tokens), None);
            }
            _ => {}
        }
    }
    (meta, transcript)
}
