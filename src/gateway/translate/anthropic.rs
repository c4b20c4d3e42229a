//! Anthropic's Messages, as a server.

use genai::chat::StopReason;
use serde_json::{Value, json};

use super::dialogue::{Dialogue, new_id};
use super::server_format::ServerFormat;
use crate::base::json::{items, string};
use crate::gateway::model::client::Reply;

#[derive(Default)]
pub(super) struct Messages {
    model: Value,
    has_text: bool,
}

impl Messages {
    fn message(&self, content: Vec<Value>, reason: Option<&str>, usage: &Value) -> Value {
        json!({
            "id": new_id("msg"), "type": "message", "role": "assistant", "model": self.model,
            "content": content, "stop_reason": reason, "usage": usage,
        })
    }

    fn start(&self, usage: &Value) -> Value {
        json!({"type": "message_start", "message": self.message(Vec::new(), None, usage)})
    }
}

fn block_start(index: usize, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn block_delta(index: usize, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

fn block_stop(index: usize) -> Value {
    json!({"type": "content_block_stop", "index": index})
}

impl ServerFormat for Messages {
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String> {
        self.model = body["model"].clone();
        for tool in items(&body["tools"]).filter(|tool| tool["input_schema"].is_object()) {
            dialogue.offer(string(&tool["name"]), &tool["description"], &tool["input_schema"]);
        }
        dialogue.say("system", &body["system"]);
        for message in items(&body["messages"]) {
            let content = &message["content"];
            for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
                let name = string(&block["name"]);
                match string(&block["type"]) {
                    "tool_use" => dialogue.call(&block["id"], name, &block["input"]),
                    "tool_result" => dialogue.result(&block["tool_use_id"], &block["content"]),
                    _ => dialogue.say(string(&message["role"]), block),
                }
            }
        }
        Ok(())
    }

    fn text(&mut self, piece: &str) -> Vec<Value> {
        let mut events = Vec::new();
        if !std::mem::replace(&mut self.has_text, true) {
            events.push(self.start(&json!({"input_tokens": 0, "output_tokens": 0})));
            events.push(block_start(0, json!({"type": "text", "text": ""})));
        }
        events.push(block_delta(0, json!({"type": "text_delta", "text": piece})));
        events
    }

    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value) {
        let tokens = reply.tokens();
        let usage = json!({
            "input_tokens": tokens.input.saturating_sub(tokens.cached),
            "cache_read_input_tokens": tokens.cached, "output_tokens": tokens.output,
        });
        let mut events = vec![if self.has_text { block_stop(0) } else { self.start(&usage) }];
        let said = (!reply.text.is_empty()).then(|| json!({"type": "text", "text": reply.text}));
        let mut content = Vec::from_iter(said);
        for (index, call) in (usize::from(self.has_text)..).zip(&reply.calls) {
            let block = |input: &Value| json!({"type": "tool_use", "id": call.call_id, "name": call.fn_name, "input": input});
            let input = if call.fn_arguments.is_object() { &call.fn_arguments } else { &json!({}) };
            let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
            events.push(block_start(index, block(&json!({}))));
            events.push(block_delta(index, delta));
            events.push(block_stop(index));
            content.push(block(input));
        }
        let reason = match reply.stop {
            StopReason::MaxTokens(_) => "max_tokens",
            StopReason::ContentFilter(_) => "refusal",
            _ if reply.calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        let delta = json!({"stop_reason": reason});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
        events.push(json!({"type": "message_stop"}));
        (events, self.message(content, Some(reason), &usage))
    }
}
