//! Reads what DeepSeek Harness did. Its stream cuts long texts and lacks subagents, so the steps come
//! from its logs. It exits 0 when it is told to stop, so only the stream's last turn tells the ending.

use serde_json::Value;

use crate::error::Result;
use crate::json::{count, items, string, text_of};
use crate::model::Tokens;
use crate::sandbox::Ended;
use crate::substrate::transcript::after_failure;
use crate::substrate::{Transcript, events};
use crate::trajectory::{Outcome, Source, Step};

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let logs = ended.logs.iter().map(|log| read_log(log, version)).collect();
    let mut transcript = Transcript::of_family(logs, "parentSession", "dsh", version);
    if let Some(why) = super::not_loaded(&ended.stderr) {
        transcript.hears(Step::error(format!("A plugin did not load: {why}")));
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

/// One session's header and work.
fn read_log(log: &str, version: &str) -> (Value, Transcript) {
    let mut entries = events::<Value>(log);
    let header = entries.next().unwrap_or_default();
    let mut transcript = Transcript::new(
        if header["parentSession"].is_null() { "dsh" } else { "subagent" },
        version,
    );
    for entry in entries {
        let (data, message) = (&entry["data"], &entry["data"]["message"]);
        match string(&entry["type"]) {
            "user/message" if data["source"]["kind"] == "user" => {
                transcript.hears(Step::said(Source::User, text_of(&data["content"])))
            }
            "tool/result" => transcript.observes(
                string(&message["toolCallId"]),
                text_of(&message["content"]),
                message["isError"] == true,
            ),
            "assistant/message" => {
                for part in items(&message["content"]) {
                    match string(&part["type"]) {
                        "text" => transcript.says(string(&part["text"])),
                        "reasoning" => transcript.thinks(string(&part["text"])),
                        "tool-call" => transcript.calls(
                            string(&part["id"]),
                            string(&part["name"]),
                            &part["arguments"],
                        ),
                        _ => {}
                    }
                }
                let usage = |field: &str| count(&data["usage"][field]);
                let (cached, output) = (usage("cacheReadTokens"), usage("outputTokens"));
                transcript.replied(
                    Some(Tokens {
                        input: usage("inputTokens") + cached,
                        cached,
                        output,
                        ..Tokens::default()
                    }),
                    None,
                );
            }
            _ => {}
        }
    }
    (header, transcript)
}
