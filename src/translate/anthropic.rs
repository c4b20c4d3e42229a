//! Anthropic's Messages, as a server.

use genai::chat::StopReason;
use serde_json::{Value, json};

use super::dialogue::Dialogue;
use super::{Front, new_id};
use crate::json::{items, string};
use crate::model::client::Reply;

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

fn block_event(kind: &str, index: usize, field: &str, value: Value) -> Value {
    json!({"type": format!("content_block_{kind}"), "index": index, field: value})
}

fn block_stop(index: usize) -> Value {
    json!({"type": "content_block_stop", "index": index})
}

impl Front for Messages {
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String> {
        self.model = body["model"].clone();
        for tool in items(&body["tools"]).filter(|tool| tool["input_schema"].is_object()) {
            dialogue.offer(string(&tool["name"]), &tool["description"], &tool["input_schema"]);
        }
        dialogue.say("system", &body["system"]);
        for message in items(&body["messages"]) {
            let content = &message["content"];
            for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
                match string(&block["type"]) {
                    "tool_use" => {
                        dialogue.call(&block["id"], string(&block["name"]), &block["input"])
                    }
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
            events.push(block_event(
                "start",
                0,
                "content_block",
                json!({"type": "text", "text": ""}),
            ));
        }
        events.push(block_event("delta", 0, "delta", json!({"type": "text_delta", "text": piece})));
        events
    }

    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value) {
        let tokens = reply.tokens();
        let usage = json!({
            "input_tokens": tokens.input.saturating_sub(tokens.cached),
            "cache_read_input_tokens": tokens.cached, "output_tokens": tokens.output,
        });
        let mut events = vec![if self.has_text { block_stop(0) } else { self.start(&usage) }];
        let mut content = Vec::from_iter(
            (!reply.text.is_empty()).then(|| json!({"type": "text", "text": reply.text})),
        );
        for (index, call) in (usize::from(self.has_text)..).zip(&reply.calls) {
            let block = |input: &Value| json!({"type": "tool_use", "id": call.call_id, "name": call.fn_name, "input": input});
            let input = Some(call.fn_arguments.clone())
                .filter(Value::is_object)
                .unwrap_or_else(|| json!({}));
            events.extend([
                block_event("start", index, "content_block", block(&json!({}))),
                block_event(
                    "delta",
                    index,
                    "delta",
                    json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                ),
                block_stop(index),
            ]);
            content.push(block(&input));
        }
        let reason = match reply.stop {
            StopReason::MaxTokens(_) => "max_tokens",
            StopReason::ContentFilter(_) => "refusal",
            _ if reply.calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        events.push(
            json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
        );
        events.push(json!({"type": "message_stop"}));
        (events, self.message(content, Some(reason), &usage))
    }
}
