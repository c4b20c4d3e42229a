//! Reads Pi's JSON stream. Pi exits 0 on every provider error, so only the stream tells how it went.

use serde_json::Value;

use super::{Transcript, events};
use crate::error::{Error, Result};
use crate::model::failure::{self, Failure};
use crate::model::{Spend, Tokens};
use crate::sandbox::Ended;
use crate::text;
use crate::trajectory::{Metrics, Outcome, Source, Step, ToolCall, ToolResult, Trajectory};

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
const LOGIN_HINT: &str =
    "set the provider's key, or log in with `pi` and set HARNESS2_PI_AGENT_DIR";

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let mut transcript = Transcript {
        trajectory: Trajectory::new("pi", version),
        ending: None,
        reply: String::new(),
        went_past_cutoff: false,
        spend: Spend::default(),
    };
    let mut last_reply = None;
    for mut event in events::<Value>(&ended.stdout) {
        match event["type"].as_str().unwrap_or_default() {
            "message_end" if event["message"]["role"] == "assistant" => {
                add_reply(&mut transcript, &event["message"]);
                last_reply = Some(event["message"].take());
            }
            "message_end" => add_message(&mut transcript.trajectory, &event["message"]),
            "compaction_end" if !event["result"].is_null() => {
                transcript.trajectory.push(Step::said(
                    Source::System,
                    "The context was full, so Pi summarised the earlier turns.",
                ));
            }
            "agent_settled" => {
                transcript.ending =
                    Some(last_reply.as_ref().map_or(Ok(Outcome::NoReply), ending_after))
            }
            _ => {}
        }
    }
    let is_unconfigured =
        ["No API key found", "not found"].iter().any(|words| ended.stderr.contains(words));
    if ended.stdout.lines().count() <= 1 && is_unconfigured {
        let why = text::one_line(text::head(&ended.stderr, 300));
        transcript.ending =
            Some(Err(Error::fatal(format!("Pi cannot use the model: {why}")).hint(LOGIN_HINT)));
    }
    // An extension's failures are on stderr alone, and the improver should see them.
    for line in ended.stderr.lines().filter(|line| line.starts_with("Extension error")).take(5) {
        transcript.trajectory.push(Step::error(line));
    }
    transcript
}

fn add_reply(transcript: &mut Transcript, message: &Value) {
    let count = |field: &str| message["usage"][field].as_u64().unwrap_or(0).min(u32::MAX.into());
    let tokens = Tokens {
        input: count("input") + count("cacheRead") + count("cacheWrite"),
        cached: count("cacheRead"),
        cache_write: count("cacheWrite"),
        output: count("output"),
        reasoning: count("reasoning"),
    };
    if tokens.total() > 0 {
        // Pi reports 0 for a model that it has no price for.
        let usd = message["usage"]["cost"]["total"].as_f64().filter(|usd| *usd > 0.0);
        transcript.spend = transcript.spend + Spend::of_call(tokens, usd);
    }
    // A failed call is the provider's doing, and no part of the evidence.
    if message["stopReason"] == "error" {
        return;
    }
    transcript.went_past_cutoff |= message["stopReason"] == "length";
    let calls = parts(message, "toolCall").map(|call| {
        ToolCall::new(
            call["id"].as_str().unwrap_or_default(),
            call["name"].as_str().unwrap_or_default(),
            call["arguments"].clone(),
        )
    });
    transcript.reply = joined(message, "text");
    transcript.trajectory.push(Step {
        reasoning_content: Some(joined(message, "thinking"))
            .filter(|thinking| !thinking.is_empty()),
        tool_calls: calls.collect(),
        metrics: Some(Metrics {
            prompt_tokens: tokens.input,
            completion_tokens: tokens.output,
            cached_tokens: tokens.cached,
        }),
        ..Step::said(Source::Agent, &transcript.reply)
    });
}

fn add_message(trajectory: &mut Trajectory, message: &Value) {
    let text = joined(message, "text");
    match message["role"].as_str().unwrap_or_default() {
        "user" => trajectory.push(Step::said(Source::User, text)),
        "custom" => trajectory.push(Step::said(Source::System, text)),
        "toolResult" => {
            trajectory.observe(ToolResult::new(
                message["toolCallId"].as_str().unwrap_or_default(),
                text,
                message["isError"] == true,
            ));
        }
        _ => {}
    }
}

fn ending_after(message: &Value) -> Result<Outcome> {
    match message["stopReason"].as_str().unwrap_or_default() {
        "length" => return Ok(Outcome::OutputLimit),
        "stop" if joined(message, "text").trim().is_empty() => return Ok(Outcome::NoReply),
        "error" => {}
        _ => return Ok(Outcome::Finished),
    }
    let error = message["errorMessage"].as_str().unwrap_or_default();
    let status = error.get(..3).and_then(|digits| digits.parse().ok());
    let why = format!("Pi's model call failed: {}", failure::gist(error));
    match failure::classify(status, error) {
        Failure::ContextFull => Ok(Outcome::ContextFull),
        Failure::Refused => Ok(Outcome::Refused),
        Failure::Key => Err(Error::fatal(why).hint(LOGIN_HINT)),
        Failure::Quota | Failure::NotFound => Err(Error::fatal(why)),
        Failure::RateLimit | Failure::Unavailable | Failure::BadRequest => {
            Err(Error::transient(why))
        }
    }
}

fn parts<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    message["content"].as_array().into_iter().flatten().filter(move |part| part["type"] == kind)
}

/// The text of all parts of one kind, which Pi keeps in a field of the same name.
fn joined(message: &Value, kind: &str) -> String {
    let plain = message["content"].as_str().filter(|_| kind == "text");
    plain
        .into_iter()
        .chain(parts(message, kind).filter_map(|part| part[kind].as_str()))
        .collect::<Vec<_>>()
        .join("\n")
}
