//! OpenAI's Responses, as a server. It keeps no conversations.

use std::collections::HashMap;

use genai::chat::{StopReason, ToolCall};
use serde_json::{Value, json};

use super::dialogue::{Dialogue, new_id};
use super::server_format::{ServerFormat, arguments_of};
use crate::base::json::{items, string};
use crate::gateway::model::client::Reply;

#[derive(Default)]
pub(super) struct Responses {
    id: String,
    model: Value,
    /// The id of the message whose text is being streamed.
    message_id: Option<String>,
    /// The offered tools, by the name without a namespace under which the model knows each.
    tools: HashMap<String, Offered>,
}

#[derive(Clone, Default)]
struct Offered {
    name: String,
    namespace: Option<String>,
    /// Whether the tool takes free text, which other formats can only carry as one argument.
    is_custom: bool,
}

fn flat_name(namespace: Option<&str>, name: &str) -> String {
    // `functions` is the default namespace, whose tools the model knows by their plain names.
    let namespace = namespace.filter(|namespace| *namespace != "functions");
    namespace.map_or(name.to_owned(), |namespace| format!("{namespace}__{name}"))
}

fn message(id: &str, content: Value, status: &str) -> Value {
    json!({"type": "message", "id": id, "role": "assistant", "status": status, "content": content})
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

fn item_event(kind: &str, index: usize, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{kind}"), "output_index": index, "item": item})
}

impl Responses {
    fn offer(&mut self, tool: &Value, namespace: Option<&str>, dialogue: &mut Dialogue) {
        let (name, kind) = (string(&tool["name"]), string(&tool["type"]));
        let flat = flat_name(namespace, name);
        match kind {
            "namespace" => {
                return items(&tool["tools"])
                    .for_each(|tool| self.offer(tool, Some(name), dialogue));
            }
            "function" => dialogue.offer(&flat, &tool["description"], &tool["parameters"]),
            "custom" => {
                let input =
                    json!({"type": "string", "description": string(&tool["format"]["definition"])});
                let schema = json!({"type": "object", "properties": {"input": input}, "required": ["input"]});
                dialogue.offer(&flat, &tool["description"], &schema);
            }
            // Tools of other kinds run at OpenAI, and are not offered.
            _ => return,
        }
        let namespace = namespace.map(str::to_owned);
        let offered = Offered { name: name.to_owned(), namespace, is_custom: kind == "custom" };
        self.tools.insert(flat, offered);
    }

    fn call_item(&self, call: &ToolCall) -> Value {
        let unknown = || Offered { name: call.fn_name.clone(), ..Offered::default() };
        let Offered { name, namespace, is_custom } =
            self.tools.get(&call.fn_name).cloned().unwrap_or_else(unknown);
        let (kind, field, value) = match is_custom {
            true => ("custom_tool_call", "input", string(&call.fn_arguments["input"]).to_owned()),
            false => ("function_call", "arguments", arguments_of(call)),
        };
        let mut item = json!({"type": kind, "id": new_id("fc"), "status": "completed", "call_id": call.call_id, "name": name, field: value});
        if let Some(namespace) = namespace {
            item["namespace"] = json!(namespace);
        }
        item
    }

    fn response(&self, status: &str, output: &[Value]) -> Value {
        let created_at = jiff::Timestamp::now().as_second();
        json!({"id": self.id, "object": "response", "created_at": created_at, "model": self.model, "status": status, "output": output})
    }

    fn created(&self) -> Value {
        json!({"type": "response.created", "response": self.response("in_progress", &[])})
    }
}

impl ServerFormat for Responses {
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String> {
        if !body["previous_response_id"].is_null() {
            let why = "previous_response_id is not supported: send the whole conversation";
            return Err(why.to_owned());
        }
        (self.id, self.model) = (new_id("resp"), body["model"].clone());
        items(&body["tools"]).for_each(|tool| self.offer(tool, None, dialogue));
        dialogue.say("system", &body["instructions"]);
        if body["input"].is_string() {
            dialogue.say("user", &body["input"]);
        }
        for item in items(&body["input"]) {
            let name = flat_name(item["namespace"].as_str(), string(&item["name"]));
            match item["type"].as_str().unwrap_or("message") {
                "message" => dialogue.say(string(&item["role"]), &item["content"]),
                "function_call" => dialogue.call(&item["call_id"], &name, &item["arguments"]),
                "custom_tool_call" => {
                    dialogue.call(&item["call_id"], &name, &json!({"input": item["input"]}))
                }
                "function_call_output" | "custom_tool_call_output" => {
                    dialogue.result(&item["call_id"], &item["output"])
                }
                _ => items(&item["tools"]).for_each(|tool| self.offer(tool, None, dialogue)),
            }
        }
        Ok(())
    }

    fn text(&mut self, piece: &str) -> Vec<Value> {
        let is_first = self.message_id.is_none();
        let id = self.message_id.get_or_insert_with(|| new_id("msg")).clone();
        let about_text = |kind: &str, field: &str, value: Value| json!({"type": kind, "item_id": id, "output_index": 0, "content_index": 0, field: value});
        let mut events = Vec::new();
        if is_first {
            events.push(self.created());
            events.push(item_event("added", 0, &message(&id, json!([]), "in_progress")));
            events.push(about_text("response.content_part.added", "part", text_part("")));
        }
        events.push(about_text("response.output_text.delta", "delta", json!(piece)));
        events
    }

    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value) {
        let cut_short = match reply.stop {
            StopReason::MaxTokens(_) => Some("max_output_tokens"),
            StopReason::ContentFilter(_) => Some("content_filter"),
            _ => None,
        };
        let id = self.message_id.clone().unwrap_or_else(|| new_id("msg"));
        let said = (!reply.text.is_empty())
            .then(|| message(&id, json!([text_part(&reply.text)]), "completed"));
        let thought = reply.reasoning.as_ref().map(|text| {
            json!({"type": "reasoning", "id": new_id("rs"), "summary": [{"type": "summary_text", "text": text}]})
        });
        let calls =
            reply.calls.iter().filter(|_| cut_short.is_none()).map(|call| self.call_item(call));
        let output: Vec<_> = said.into_iter().chain(thought).chain(calls).collect();

        let mut events = Vec::from_iter(self.message_id.is_none().then(|| self.created()));
        for (index, item) in output.iter().enumerate() {
            if item["id"].as_str() != self.message_id.as_deref() {
                events.push(item_event("added", index, item));
            }
            events.push(item_event("done", index, item));
        }
        let (status, tokens) =
            (if cut_short.is_some() { "incomplete" } else { "completed" }, reply.tokens());
        let mut response = self.response(status, &output);
        response["incomplete_details"] = json!(cut_short.map(|reason| json!({"reason": reason})));
        response["usage"] = json!({
            "input_tokens": tokens.input, "input_tokens_details": {"cached_tokens": tokens.cached},
            "output_tokens": tokens.output, "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
            "total_tokens": tokens.total(),
        });
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        (events, response)
    }

    fn failure_event(&self, error: &Value) -> Option<Value> {
        let mut response = self.response("failed", &[]);
        response["error"] = error.clone();
        Some(json!({"type": "response.failed", "response": response}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_text_tools_and_namespaces_go_there_and_back() {
        let (mut server, mut dialogue) = (Responses::default(), Dialogue::default());
        let tools = json!([{"type": "web_search"}, {"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "patch"}]}]);
        let earlier = json!({"type": "custom_tool_call", "call_id": "a", "namespace": "files", "name": "patch", "input": "old"});
        server.read(&json!({"tools": tools, "input": [earlier]}), &mut dialogue).unwrap();
        let request = dialogue.into_request(&Default::default());
        assert_eq!(request.tools.unwrap().len(), 1);
        let call = request.messages[0].content.tool_calls()[0];
        assert_eq!(call.fn_name, "files__patch");
        assert_eq!(call.fn_arguments, json!({"input": "old"}));
        let item = server.call_item(call);
        let fields = earlier.as_object().unwrap();
        assert!(fields.iter().all(|(name, value)| item[name] == *value), "{item}");
    }
}
