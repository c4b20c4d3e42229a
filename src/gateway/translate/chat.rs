//! Chat completions, as a server.

use genai::chat::StopReason;
use serde_json::{Value, json};

use super::dialogue::{Dialogue, new_id};
use super::server_format::{ServerFormat, arguments_of};
use crate::base::json::{items, string};
use crate::gateway::model::client::Reply;

pub(super) struct Chat;

fn chunk(delta: Value, reason: Option<&str>) -> Value {
    json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
}

impl ServerFormat for Chat {
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String> {
        for tool in items(&body["tools"]).filter_map(|tool| tool.get("function")) {
            dialogue.offer(string(&tool["name"]), &tool["description"], &tool["parameters"]);
        }
        for message in items(&body["messages"]) {
            match string(&message["role"]) {
                "tool" => dialogue.result(&message["tool_call_id"], &message["content"]),
                role => dialogue.say(role, &message["content"]),
            }
            for call in items(&message["tool_calls"]) {
                let function = &call["function"];
                dialogue.call(&call["id"], string(&function["name"]), &function["arguments"]);
            }
        }
        Ok(())
    }

    fn text(&mut self, piece: &str) -> Vec<Value> {
        vec![chunk(json!({"role": "assistant", "content": piece}), None)]
    }

    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value) {
        let calls = reply.calls.iter().enumerate().map(|(index, call)| {
            let function = json!({"name": call.fn_name, "arguments": arguments_of(call)});
            json!({"index": index, "id": call.call_id, "type": "function", "function": function})
        });
        let mut message = json!({"role": "assistant", "reasoning_content": reply.reasoning});
        let reason = match reply.stop {
            StopReason::MaxTokens(_) => "length",
            StopReason::ContentFilter(_) => "content_filter",
            _ if reply.calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        if !reply.calls.is_empty() {
            message["tool_calls"] = calls.collect();
        }
        let tokens = reply.tokens();
        let usage = json!({
            "prompt_tokens": tokens.input, "completion_tokens": tokens.output, "total_tokens": tokens.total(),
            "prompt_tokens_details": {"cached_tokens": tokens.cached},
        });
        let events = vec![
            chunk(message.clone(), None),
            chunk(json!({}), Some(reason)),
            json!({"choices": [], "usage": usage}),
            json!("[DONE]"),
        ];
        message["content"] = json!(reply.text);
        let choice = json!({"index": 0, "message": message, "finish_reason": reason});
        let whole = json!({"id": new_id("chatcmpl"), "object": "chat.completion", "choices": [choice], "usage": usage});
        (events, whole)
    }
}
