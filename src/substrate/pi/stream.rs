//! Reads Pi's JSON stream. Pi exits 0 on every provider error, so only the stream tells how it went.

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::json::{count, items, string, text_of};
use crate::base::text;
use crate::formats::trajectory::{Outcome, Step};
use crate::gateway::model::{Spend, Tokens};
use crate::sandbox::Ended;
use crate::substrate::transcript::{Transcript, after_failure, events};

pub const FINAL_LINE: &str = r#"{"type":"agent_settled""#;
/// Events that repeat what `message_end` holds.
pub const NOISE: [&str; 6] = [
    "message_start",
    "message_update",
    "tool_execution_update",
    "tool_execution_end",
    "turn_end",
    "agent_end",
];
const COMPACTED: &str = "The context was full, so Pi summarised the earlier turns.";
const LOGIN_HINT: &str =
    "set the provider's key, or log in with `pi` and set HARNESS2_PI_AGENT_DIR";

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let mut transcript = read_stream(&ended.stdout, "pi", version);
    for log in &ended.logs {
        let header = events::<Value>(log).next().unwrap_or_default();
        let child = read_stream(log, string(&header["name"]), version);
        transcript.add_subagent(string(&header["call"]), child);
    }
    let is_unconfigured =
        ["No API key found", "not found"].iter().any(|words| ended.stderr.contains(words));
    if ended.stdout.lines().count() <= 1 && is_unconfigured {
        let why = text::one_line(text::head(&ended.stderr, 300));
        let error = Error::fatal(format!("Pi cannot use the model: {why}"));
        transcript.ending = Some(Err(error.hint(LOGIN_HINT)));
    }
    // An extension's failures are on stderr alone, and the improver should see them.
    for line in ended.stderr.lines().filter(|line| line.starts_with("Extension error")).take(5) {
        transcript.add_step(Step::error(line));
    }
    transcript
}

fn read_stream(stream: &str, agent: &str, version: &str) -> Transcript {
    let (mut transcript, mut last_reply) = (Transcript::new(agent, version), Value::Null);
    for mut event in events::<Value>(stream) {
        let message = event["message"].take();
        let content = || text_of(&message["content"]);
        match (string(&event["type"]), string(&message["role"])) {
            ("message_end", "assistant") => {
                add_reply(&mut transcript, &message);
                last_reply = message;
            }
            ("message_end", "user") => transcript.add_user(content()),
            ("message_end", "custom") => transcript.add_system(content()),
            ("message_end", "toolResult") => {
                transcript.add_result(&message["toolCallId"], content(), message["isError"] == true)
            }
            ("compaction_end", _) if !event["result"].is_null() => transcript.add_system(COMPACTED),
            ("agent_settled", _) => {
                transcript.ending = Some(ending_after(&last_reply, &transcript))
            }
            _ => {}
        }
    }
    transcript
}

fn add_reply(transcript: &mut Transcript, message: &Value) {
    let usage = |field: &str| count(&message["usage"][field]);
    let tokens = Tokens {
        input: usage("input") + usage("cacheRead") + usage("cacheWrite"),
        cached: usage("cacheRead"),
        cache_write: usage("cacheWrite"),
        output: usage("output"),
        reasoning: usage("reasoning"),
    };
    // Pi reports 0 for a model that it has no price for.
    let usd = message["usage"]["cost"]["total"].as_f64().filter(|usd| *usd > 0.0);
    // A failed call is the provider's doing, and no part of the evidence.
    if message["stopReason"] == "error" {
        if tokens.total() > 0 {
            transcript.spend = transcript.spend + Spend::of_call(tokens, usd);
        }
        return;
    }
    transcript.went_past_cutoff |= message["stopReason"] == "length";
    transcript.add_text(&text_of(&message["content"]));
    for part in items(&message["content"]) {
        transcript.add_reasoning(string(&part["thinking"]));
        if part["type"] == "toolCall" {
            transcript.add_call(&part["id"], &part["name"], &part["arguments"]);
        }
    }
    transcript.end_reply(Some(tokens), usd);
}

fn ending_after(message: &Value, transcript: &Transcript) -> Result<Outcome> {
    match string(&message["stopReason"]) {
        "length" => Ok(Outcome::OutputLimit),
        "error" => after_failure("Pi", None, string(&message["errorMessage"]), LOGIN_HINT),
        "stop" | "" => Ok(transcript.finished()),
        _ => Ok(Outcome::Finished),
    }
}
