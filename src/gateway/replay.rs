//! Sends back the opaque fields of a job's earlier replies, which servers need and agent programs drop.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

use super::request::Request;
use crate::base::json::{items, string};
use crate::base::store::hash::Key;

const MAX_REMEMBERED: usize = 2_000;

/// The replies that had such fields, the latest first. Each is known by what it says, since ids may change.
#[derive(Default)]
pub(super) struct Replay(VecDeque<(String, Opaque)>);

struct Opaque {
    of_message: Map<String, Value>,
    /// Each call's id, and its opaque fields.
    of_calls: Vec<(Value, Map<String, Value>)>,
}

fn pick(value: &Value, names: &[&str]) -> Map<String, Value> {
    let given = |name: &&str| value.get(*name).filter(|it| !it.is_null() && **it != json!([]));
    names.iter().filter_map(|name| Some(((*name).to_owned(), given(name)?.clone()))).collect()
}

fn key_of(message: &Value) -> String {
    let calls = items(&message["tool_calls"]).map(|call| {
        let arguments = serde_json::from_str(string(&call["function"]["arguments"])).ok();
        let mut arguments = arguments.filter(Value::is_object).unwrap_or_else(|| json!({}));
        arguments.sort_all_objects();
        format!("{} {arguments}", call["function"]["name"])
    });
    let mut parts: Vec<_> = calls.collect();
    if parts.is_empty() {
        let content = &message["content"];
        let texts = items(content).map(|part| string(&part["text"])).chain(content.as_str());
        parts.push(texts.flat_map(str::split_whitespace).collect());
    }
    Key::of(parts).finish()
}

impl Replay {
    /// Takes a message of a chat completion, or an item of the Responses API.
    pub fn remember(&mut self, message: &Value) {
        let of_message = pick(message, &["reasoning_details", "extra_content", "phase"]);
        let calls = items(&message["tool_calls"]);
        let of_calls: Vec<_> = calls
            .map(|call| {
                (call["id"].clone(), pick(call, &["extra_content", "provider_specific_fields"]))
            })
            .collect();
        if !of_message.is_empty() || of_calls.iter().any(|(_, fields)| !fields.is_empty()) {
            self.0.truncate(MAX_REMEMBERED - 1);
            self.0.push_front((key_of(message), Opaque { of_message, of_calls }));
        }
    }

    pub fn restore(&self, request: &mut Request) {
        let mut unused: Vec<_> = self.0.iter().collect();
        let replies: Vec<_> =
            request.messages_mut().filter(|it| it["role"] == "assistant").collect();
        // Equal replies are paired from the end, since compaction drops the earliest.
        for reply in replies.into_iter().rev() {
            if unused.is_empty() {
                break;
            }
            let key = key_of(reply);
            if let Some(position) = unused.iter().position(|(known, _)| *known == key) {
                unused.remove(position).1.put_into(reply);
            }
        }
    }
}

impl Opaque {
    fn put_into(&self, reply: &mut Value) {
        self.of_message.iter().for_each(|(name, field)| reply[name] = field.clone());
        let mut renamed = Vec::new();
        let calls = reply.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (call, (id, fields)) in calls.filter(|call| call.is_object()).zip(&self.of_calls) {
            fields.iter().for_each(|(name, field)| call[name] = field.clone());
            renamed.push((id, call["id"].clone()));
        }
        // A signature names its call, which may have a new id by now.
        let details =
            reply.get_mut("reasoning_details").and_then(Value::as_array_mut).into_iter().flatten();
        for named in details.filter_map(|detail| detail.get_mut("id")) {
            if let Some((_, new)) = renamed.iter().find(|(old, _)| *old == &*named) {
                *named = new.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::request::tests::request;

    fn calling(id: &str, arguments: &str) -> Value {
        json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": arguments}}]})
    }

    #[test]
    fn equal_replies_each_get_their_own_signature_under_their_new_id() {
        let mut replay = Replay::default();
        for signature in ["dropped", "first", "second"] {
            let mut reply = calling("0", r#"{"b": 1, "a": 2}"#);
            reply["reasoning_details"] = json!([{"id": "0", "data": signature}]);
            reply["tool_calls"][0]["extra_content"] = json!(signature);
            replay.remember(&reply);
        }
        let sent = ["x", "y"].map(|id| calling(id, r#"{"a":2,"b":1}"#));
        let mut request =
            request("ollama/m", "chat/completions", json!({"messages": sent})).unwrap();
        replay.restore(&mut request);
        for (reply, (id, signature)) in
            items(request.conversation()).zip([("x", "first"), ("y", "second")])
        {
            assert_eq!(reply["reasoning_details"], json!([{"id": id, "data": signature}]));
            assert_eq!(reply["tool_calls"][0]["extra_content"], signature);
        }
    }

    #[test]
    fn a_message_keeps_its_phase() {
        let said =
            |text| json!({"role": "assistant", "content": [{"type": "output_text", "text": text}]});
        let (mut replay, mut item) = (Replay::default(), said("Looking."));
        item["phase"] = json!("commentary");
        replay.remember(&item);
        let mut request = request(
            "ollama/m",
            "chat/completions",
            json!({"input": [said("Looking."), said("Other.")]}),
        )
        .unwrap();
        replay.restore(&mut request);
        assert_eq!(*request.conversation(), json!([item, said("Other.")]));
    }
}
