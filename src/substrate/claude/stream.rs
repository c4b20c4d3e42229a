//! Reads Claude Code's stream. It calls a provider's error a success, so `is_error` decides.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::json::{count, items, string, text_of};
use crate::formats::trajectory::{Outcome, Source, Step};
use crate::gateway::model::{Spend, Tokens};
use crate::sandbox::Ended;
use crate::substrate::transcript::{Transcript, after_failure, events};

pub const LOGIN_HINT: &str = "start `claude` once, which renews its login; for a long run, put what `claude setup-token` prints in HARNESS2_CLAUDE_TOKEN";

/// The main agent or a subagent, with the id of the model's reply that is being read.
struct Thread {
    call: String,
    transcript: Transcript,
    reply: Option<(String, Tokens)>,
}

impl Thread {
    /// One event is one block of a reply, and each repeats the reply's usage.
    fn add_block(&mut self, message: &Value) {
        if self.reply.as_ref().is_some_and(|(id, _)| message["id"] != *id.as_str()) {
            self.end_reply();
        }
        let usage = |field: &str| count(&message["usage"][field]);
        let cached = usage("cache_read_input_tokens");
        let cache_write = usage("cache_creation_input_tokens");
        let input = usage("input_tokens") + cached + cache_write;
        let output = usage("output_tokens");
        let tokens = Tokens { input, cached, cache_write, output, reasoning: 0 };
        self.reply = Some((string(&message["id"]).to_owned(), tokens));
        let transcript = &mut self.transcript;
        for block in items(&message["content"]) {
            match string(&block["type"]) {
                "text" => transcript.add_text(string(&block["text"])),
                "thinking" => transcript.add_reasoning(string(&block["thinking"])),
                "tool_use" => transcript.add_call(&block["id"], &block["name"], &block["input"]),
                _ => {}
            }
        }
    }

    fn add_input(&mut self, event: &Value) {
        let content = &event["message"]["content"];
        for result in items(content).filter(|block| block["type"] == "tool_result") {
            let content = text_of(&result["content"]);
            self.transcript.add_result(&result["tool_use_id"], content, result["is_error"] == true);
        }
        let words = text_of(content);
        if !words.is_empty() {
            self.end_reply();
            let source = if event["isSynthetic"] == true { Source::System } else { Source::User };
            self.transcript.add_step(Step::said(source, words));
        }
    }

    fn end_reply(&mut self) {
        self.transcript.end_reply(self.reply.take().map(|(_, tokens)| tokens), None);
    }
}

pub fn read(ended: &Ended, version: &str) -> Transcript {
    let thread = |call: &str, name: &str| Thread {
        call: call.to_owned(),
        transcript: Transcript::new(name, version),
        reply: None,
    };
    let (mut threads, mut result) = (vec![thread("", "claude-code")], None);
    for event in events::<Value>(&ended.stdout) {
        // A subagent's last words come only in the notice of its end.
        let is_end_notice = event["subtype"] == "task_notification"
            && threads.iter().any(|thread| event["tool_use_id"] == *thread.call);
        let call = string(&event[if is_end_notice { "tool_use_id" } else { "parent_tool_use_id" }]);
        let index = threads.iter().position(|thread| thread.call == call).unwrap_or_else(|| {
            threads.push(thread(call, event["subagent_type"].as_str().unwrap_or("subagent")));
            threads.len() - 1
        });
        let (thread, summary) = (&mut threads[index], string(&event["summary"]));
        let message = &event["message"];
        match string(&event["type"]) {
            // A synthetic message is Claude Code's own report of a failed call.
            "assistant" if message["model"] != "<synthetic>" => thread.add_block(message),
            "user" => thread.add_input(&event),
            "system" if is_end_notice && thread.transcript.reply != summary => {
                thread.end_reply();
                thread.transcript.add_text(summary);
            }
            "result" => result = Some(event),
            _ => {}
        }
    }
    threads.iter_mut().for_each(Thread::end_reply);
    let mut transcript = threads.remove(0).transcript;
    for child in threads {
        transcript.add_subagent(&child.call, child.transcript);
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

/// The final total is the only count that has the subagents' tokens and all of the output.
fn spend_of(result: &Value, calls: u64) -> Spend {
    let models = result["modelUsage"].as_object().into_iter().flatten();
    let by_model = models.map(|(_, usage)| {
        let cached = count(&usage["cacheReadInputTokens"]);
        let cache_write = count(&usage["cacheCreationInputTokens"]);
        let input = count(&usage["inputTokens"]) + cached + cache_write;
        let (output, reasoning) = (count(&usage["outputTokens"]), count(&usage["thinkingTokens"]));
        // Claude Code makes up a figure for a model that it has no price for.
        let usd = usage["costUSD"].as_f64().filter(|_| usage["costBasis"] != "unknown");
        Spend::of_call(Tokens { input, cached, cache_write, output, reasoning }, usd)
    });
    let spend: Spend = by_model.sum();
    let calls = calls.max(spend.calls);
    Spend { calls, unpriced_calls: if spend.unpriced_calls > 0 { calls } else { 0 }, ..spend }
}

fn ending_of(result: &Value, transcript: &Transcript) -> Result<Outcome> {
    match string(&result["stop_reason"]) {
        "refusal" => Ok(Outcome::Refused),
        "max_tokens" => Ok(Outcome::OutputLimit),
        _ if result["is_error"] == true => {
            let status = result["api_error_status"].as_u64();
            after_failure("Claude Code", status, string(&result["result"]), LOGIN_HINT)
        }
        _ => Ok(transcript.finished()),
    }
}
