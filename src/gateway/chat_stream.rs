//! Rewrites a chat-completion stream into the form that every client reads: whole tool calls, and no nulls.

use serde_json::{Value, json};

use crate::base::json::{items, string};
use crate::gateway::model::call_pieces::CallPieces;

/// The fields of a reasoning detail that come in pieces.
const STREAMED: [&str; 2] = ["text", "summary"];

#[derive(Default)]
pub(super) struct ChatStream {
    pieces: CallPieces,
    calls: Vec<Value>,
    content: String,
    details: Vec<Value>,
    extra_content: Value,
}

impl ChatStream {
    /// Takes whole lines. Tool calls are held back until the model has stopped.
    pub fn rewrite(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut rewritten = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let data = line.strip_prefix(b"data:").unwrap_or_default().trim_ascii();
            let mut frame: Value = serde_json::from_slice(data).unwrap_or_default();
            let is_changed = self.take_from(&mut frame);
            let is_end =
                data == b"[DONE]" || !string(&frame["choices"][0]["finish_reason"]).is_empty();
            let calls = if is_end { self.release_calls() } else { Vec::new() };
            if !calls.is_empty() {
                // Clients read no more of a frame once they see that it is the last, so the calls get their own.
                let mut before = if frame.is_object() {
                    frame.clone()
                } else {
                    json!({"object": "chat.completion.chunk"})
                };
                let said = frame
                    .pointer_mut("/choices/0/delta")
                    .map(|delta| std::mem::replace(delta, json!({})));
                let mut delta = said.filter(Value::is_object).unwrap_or_else(|| json!({}));
                delta["tool_calls"] = calls.clone().into();
                before["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": null}]);
                before.as_object_mut().and_then(|fields| fields.remove("usage"));
                rewritten.extend(format!("data: {before}\n\n").bytes());
            }
            match frame.is_object() && (is_changed || !calls.is_empty()) {
                true => rewritten.extend(format!("data: {frame}\n").bytes()),
                false => rewritten.extend(line),
            }
        }
        rewritten
    }

    /// Notes what a frame says, and takes out its pieces of calls and its nulls. Says whether it had any.
    fn take_from(&mut self, frame: &mut Value) -> bool {
        let mut is_changed = drop_nulls(frame);
        let is_lone_choice = frame["choices"][0]["index"].as_u64().unwrap_or(0) == 0;
        let Some(delta) = frame.pointer_mut("/choices/0/delta").filter(|_| is_lone_choice) else {
            return is_changed;
        };
        if !delta.is_object() {
            *delta = json!({});
            return true;
        }
        is_changed |= drop_nulls(delta);
        self.content += string(&delta["content"]);
        items(&delta["reasoning_details"]).for_each(|detail| self.add_detail(detail));
        if let Some(extra) = delta.get("extra_content") {
            self.extra_content = extra.clone();
        }
        let Some(pieces) = delta.as_object_mut().and_then(|delta| delta.remove("tool_calls"))
        else {
            return is_changed;
        };
        items(&pieces).for_each(|piece| self.pieces.add(piece));
        true
    }

    fn add_detail(&mut self, detail: &Value) {
        let is_piece = matches!(string(&detail["type"]), "reasoning.text" | "reasoning.summary");
        let is_open = |last: &&mut Value| {
            is_piece
                && ["type", "index"].iter().all(|name| last[name] == detail[name])
                && string(&last["signature"]).is_empty()
        };
        let (Some(last), Some(fields)) =
            (self.details.last_mut().filter(is_open), detail.as_object())
        else {
            return self.details.push(detail.clone());
        };
        for (name, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
            match (&mut last[name], field.as_str()) {
                (Value::String(text), Some(piece)) if STREAMED.contains(&name.as_str()) => {
                    *text += piece
                }
                (known, _) => *known = field.clone(),
            }
        }
    }

    fn release_calls(&mut self) -> Vec<Value> {
        let first = self.calls.len();
        for call in self.pieces.take().into_iter().filter(|call| !call.name.is_empty()) {
            let index = self.calls.len();
            let is_repeat = |known: &Value| {
                known["id"] == call.id
                    && known["function"]["arguments"] == call.arguments
                    && known["function"]["name"] == call.name
            };
            if self.calls.iter().any(is_repeat) {
                continue;
            }
            let is_free =
                !call.id.is_empty() && self.calls.iter().all(|known| known["id"] != call.id);
            let id = if is_free { call.id } else { format!("call_{:016x}", fastrand::u64(..)) };
            let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
            let mut whole = json!({"index": index, "id": id, "type": "function", "function": {"name": call.name, "arguments": arguments}});
            call.opaque.into_iter().for_each(|(name, field)| whole[name] = field);
            self.calls.push(whole);
        }
        self.calls[first..].to_vec()
    }

    /// The reply as it would be unstreamed.
    pub fn message(&self) -> Value {
        json!({
            "role": "assistant", "content": self.content, "tool_calls": self.calls,
            "reasoning_details": self.details, "extra_content": self.extra_content,
        })
    }
}

/// Says whether an object had any null field.
pub(super) fn drop_nulls(value: &mut Value) -> bool {
    let Some(fields) = value.as_object_mut() else { return false };
    let before = fields.len();
    fields.retain(|_, field| !field.is_null());
    fields.len() < before
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(delta: Value, reason: Option<&str>) -> String {
        format!(
            "data: {}\r\n\r\n",
            json!({"error": null, "choices": [{"delta": delta, "finish_reason": reason}]})
        )
    }

    #[test]
    fn calls_come_whole_before_the_last_frame_with_or_without_a_reason() {
        for reason in [Some("tool_calls"), None] {
            let piece = |arguments| json!({"content": null, "tool_calls": [{"index": 3, "id": "a", "function": {"name": "f", "arguments": arguments}}]});
            let lines =
                frame(piece("{\"x\""), None) + &frame(piece(":1}"), reason) + "data: [DONE]\n\n";
            let rewritten =
                String::from_utf8(ChatStream::default().rewrite(lines.as_bytes())).unwrap();
            let call = json!([{"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{\"x\":1}"}}]);
            let (before, after) = rewritten.split_once(&call.to_string()).expect(&rewritten);
            assert!(
                !before.contains("\"function\"") && !after.contains("\"function\""),
                "{rewritten}"
            );
            assert!(
                !rewritten.contains("\"error\"")
                    && !rewritten.contains("\"content\"")
                    && after.ends_with("[DONE]\n\n")
            );
        }
    }

    #[test]
    fn signed_reasoning_is_joined_from_its_pieces() {
        let mut stream = ChatStream::default();
        for detail in [
            json!({"type": "reasoning.text", "index": 0, "text": "So ", "signature": null}),
            json!({"type": "reasoning.text", "index": 0, "text": "then."}),
            json!({"type": "reasoning.text", "index": 0, "signature": "s"}),
            json!({"type": "reasoning.encrypted", "index": 0, "data": "d"}),
        ] {
            stream.rewrite(frame(json!({"reasoning_details": [detail]}), None).as_bytes());
        }
        let text =
            json!({"type": "reasoning.text", "index": 0, "text": "So then.", "signature": "s"});
        assert_eq!(
            stream.message()["reasoning_details"],
            json!([text, {"type": "reasoning.encrypted", "index": 0, "data": "d"}])
        );
    }
}
