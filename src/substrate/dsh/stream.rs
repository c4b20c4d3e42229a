//! Reads what DeepSeek Harness did. Its stream cuts long texts and lacks subagents, so the steps come
//! from its logs. It exits 0 when it is told to stop, so only the stream's last turn tells the ending.

use itertools::Itertools;
use serde_json::Value;

use crate::base::error::Result;
use crate::base::json::{count, items, string, text_of};
use crate::base::text;
use crate::formats::trajectory::{Outcome, Step};
use crate::gateway::model::Tokens;
use crate::sandbox::Ended;
use crate::substrate::transcript::{Transcript, after_failure, events};

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let logs = ended.logs.iter().map(|log| read_log(log, version)).collect();
    let mut transcript =
        Transcript::of_logs(logs, "parentSession", Transcript::new("dsh", version));
    if let Some(why) = not_loaded(&ended.stderr) {
        transcript.add_step(Step::error(format!("A plugin did not load: {why}")));
    }
    let mut reason = Value::Null;
    for mut event in events::<Value>(&ended.stdout) {
        if event["phase"] == "turn_start" || event["phase"] == "turn_end" {
            reason = event["reason"].take();
        } else if event["type"] == "final" {
            transcript.reply = string(&event["text"]).to_owned();
            transcript.ending = (!reason.is_null()).then(|| ending_of(&reason, &transcript));
        }
    }
    transcript
}

/// What the program says of the plugins that it went on without.
pub fn not_loaded(stderr: &str) -> Option<String> {
    let lines = stderr.split_once("did not activate")?.1.lines().map(str::trim);
    let is_noise =
        |line: &str| line.is_empty() || line.starts_with("at ") || line.contains("NO_ADAPTER");
    Some(text::head(&lines.filter(|line| !is_noise(line)).join(" "), 1_000).to_owned())
}

fn ending_of(reason: &Value, transcript: &Transcript) -> Result<Outcome> {
    match (string(&reason["kind"]), string(&reason["error"]["code"])) {
        ("completed", _) => Ok(transcript.finished()),
        ("max-tokens", _) => Ok(Outcome::OutputLimit),
        (_, "EMPTY_RESPONSE") => Ok(Outcome::NoReply),
        (_, "CONTEXT_WINDOW_EXCEEDED") => Ok(Outcome::ContextFull),
        (kind, _) => {
            let message = reason["error"]["message"].as_str().unwrap_or(kind);
            after_failure("DeepSeek Harness", None, message, "set the provider's key")
        }
    }
}

/// Reads one session's log, and gives its header too.
fn read_log(log: &str, version: &str) -> (Value, Transcript) {
    let mut entries = events::<Value>(log);
    let header = entries.next().unwrap_or_default();
    let agent = if header["parentSession"].is_null() { "dsh" } else { "subagent" };
    let mut transcript = Transcript::new(agent, version);
    for entry in entries {
        let (data, message) = (&entry["data"], &entry["data"]["message"]);
        match string(&entry["type"]) {
            "user/message" if data["source"]["kind"] == "user" => {
                transcript.add_user(text_of(&data["content"]))
            }
            "tool/result" => {
                let content = text_of(&message["content"]);
                transcript.add_result(&message["toolCallId"], content, message["isError"] == true);
            }
            "assistant/message" => {
                for part in items(&message["content"]) {
                    match string(&part["type"]) {
                        "text" => transcript.add_text(string(&part["text"])),
                        "reasoning" => transcript.add_reasoning(string(&part["text"])),
                        "tool-call" => {
                            transcript.add_call(&part["id"], &part["name"], &part["arguments"])
                        }
                        _ => {}
                    }
                }
                let usage = |field: &str| count(&data["usage"][field]);
                let (cached, output) = (usage("cacheReadTokens"), usage("outputTokens"));
                let input = usage("inputTokens") + cached;
                let tokens = Tokens { input, cached, output, ..Tokens::default() };
                transcript.end_reply(Some(tokens), None);
            }
            _ => {}
        }
    }
    (header, transcript)
}
