//! Reads Claude Code's stream. It calls a provider's error a success, so `is_error` decides.

use serde_json::Value;

use crate::error::Result;
use crate::json::{count, items, string, text_of};
use crate::model::{Spend, Tokens};
use crate::sandbox::Ended;
use crate::substrate::transcript::after_failure;
use crate::substrate::{Transcript, events};
use crate::trajectory::{Outcome, Source, Step};

/// The main agent or a subagent, with the id of the model's reply that is being read.
struct Speaker {
    call: String,
    transcript: Transcript,
    reply: Option<(String, Tokens)>,
}

impl Speaker {
    /// One event is one block of a reply, and each repeats the reply's usage.
    fn add_block(&mut self, message: &Value) {
        if self.reply.as_ref().is_some_and(|(id, _)| message["id"] != *id.as_str()) {
            self.end_reply();
        }
        let usage = |field: &str| count(&message["usage"][field]);
        let (cached, cache_write) =
            (usage("cache_read_input_tokens"), usage("cache_creation_input_tokens"));
        let input = usage("input_tokens") + cached + cache_write;
        let tokens =
            Tokens { input, cached, cache_write, output: usage("output_tokens"), reasoning: 0 };
        self.reply = Some((string(&message["id"]).to_owned(), tokens));
        for block in items(&message["content"]) {
            match string(&block["type"]) {
                "text" => self.transcript.says(string(&block["text"])),
                "thinking" => self.transcript.thinks(string(&block["thinking"])),
                "tool_use" => self.transcript.calls(
                    string(&block["id"]),
                    string(&block["name"]),
                    &block["input"],
                ),
                _ => {}
            }
        }
    }

    fn add_input(&mut self, event: &Value) {
        let content = &event["message"]["content"];
        for result in items(content).filter(|block| block["type"] == "tool_result") {
            self.transcript.observes(
                string(&result["tool_use_id"]),
                text_of(&result["content"]),
                result["is_error"] == true,
            );
        }
        let words = text_of(content);
        if !words.is_empty() {
            self.end_reply();
            self.transcript.hears(Step::said(
                if event["isSynthetic"] == true { Source::System } else { Source::User },
                words,
            ));
        }
    }

    fn end_reply(&mut self) {
        self.transcript.replied(self.reply.take().map(|(_, tokens)| tokens), None);
    }
}

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let speaker = |call: &str, name: &str| Speaker {
        call: call.to_owned(),
        transcript: Transcript::new(name, version),
        reply: None,
    };
    let (mut speakers, mut result) = (vec![speaker("", "claude-code")], None);
    for event in events::<Value>(&ended.stdout) {
        // A subagent's last words come only in the notice of its end.
        let is_hand_back = event["subtype"] == "task_notification"
            && speakers.iter().any(|speaker| event["tool_use_id"] == *speaker.call);
        let call = string(&event[if is_hand_back { "tool_use_id" } else { "parent_tool_use_id" }]);
        let index = speakers.iter().position(|speaker| speaker.call == call).unwrap_or_else(|| {
            speakers.push(speaker(call, event["subagent_type"].as_str().unwrap_or("subagent")));
            speakers.len() - 1
        });
        match string(&event["type"]) {
            // Those are Claude Code's own words for a failed call.
            "assistant" if event["message"]["model"] != "<synthetic>" => {
                speakers[index].add_block(&event["message"])
            }
            "user" => speakers[index].add_input(&event),
            "system"
                if is_hand_back
                    && speakers[index].transcript.reply != string(&event["summary"]) =>
            {
                speakers[index].end_reply();
                speakers[index].transcript.says(string(&event["summary"]));
            }
            "result" => result = Some(event),
            _ => {}
        }
    }
    speakers.iter_mut().for_each(Speaker::end_reply);
    let mut transcript = speakers.remove(0).transcript;
    for child in speakers {
        transcript.adopt(&child.call, child.transcript);
    }
    if let Some(result) = result {
        if result["is_error"] != true {
            transcript.reply = string(&result["result"]).to_owned();
        }
        transcript.spend = spend_of(&result, transcript.spend.calls);
        transcript.ending = Some(ending_of(&result, &transcript));
    }
    transcript
}

/// Only this total has the subagents' tokens and all of the output.
fn spend_of(result: &Value, calls: u64) -> Spend {
    let by_model = result["modelUsage"]
        .as_object()
        .into_iter()
        .flat_map(|models| models.values())
        .map(|usage| {
            let (cached, cache_write) =
                (count(&usage["cacheReadInputTokens"]), count(&usage["cacheCreationInputTokens"]));
            let input = count(&usage["inputTokens"]) + cached + cache_write;
            let tokens = Tokens {
                input,
                cached,
                cache_write,
                output: count(&usage["outputTokens"]),
                reasoning: count(&usage["thinkingTokens"]),
            };
            // It makes up a figure for a model that it has no price for.
            Spend::of_call(
                tokens,
                usage["costUSD"].as_f64().filter(|_| usage["costBasis"] != "unknown"),
            )
        });
    let spend: Spend = by_model.sum();
    let calls = calls.max(spend.calls);
    Spend { calls, unpriced_calls: if spend.unpriced_calls > 0 { calls } else { 0 }, ..spend }
}

fn ending_of(result: &Value, transcript: &Transcript) -> Result<Outcome> {
    match string(&result["stop_reason"]) {
        "refusal" => Ok(Outcome::Refused),
        "max_tokens" => Ok(Outcome::OutputLimit),
        _ if result["is_error"] == true => after_failure(
            "Claude Code",
            result["api_error_status"].as_u64(),
            string(&result["result"]),
            super::LOGIN_HINT,
        ),
        _ => Ok(transcript.finished()),
    }
}
