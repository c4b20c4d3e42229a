//! A request in no particular wire format, and what must survive between requests.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use genai::chat::{
    ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent, Tool, ToolCall, ToolResponse,
};
use serde_json::{Value, json};

use crate::model::client::Reply;
use crate::store::lock::lock;

const MAX_REMEMBERED: usize = 2_000;

/// Providers want a reply sent back with its thinking, signed or not, for which another format has
/// no place. So such replies are kept here.
#[derive(Default)]
pub struct Memory(Mutex<VecDeque<(String, ChatMessage)>>);

impl Memory {
    /// Also renames the calls, since some providers use an id more than once.
    pub(super) fn keep(&self, mut reply: Reply) -> Reply {
        let mut parts = std::mem::take(&mut reply.message.content).into_parts();
        let sent_back = parts.iter_mut().filter_map(|part| match part {
            ContentPart::ToolCall(call) => Some(call),
            _ => None,
        });
        for (call, copy) in reply.calls.iter_mut().zip(sent_back) {
            call.call_id = super::new_id("call");
            copy.call_id = call.call_id.clone();
        }
        reply.message.content = MessageContent::from_parts(parts);
        let is_plain = reply.calls.is_empty() && reply.reasoning.is_none();
        if let Some(key) = key_of(reply.message.content.parts()).filter(|_| !is_plain) {
            let mut kept = lock(&self.0);
            kept.truncate(MAX_REMEMBERED - 1);
            kept.push_front((key, reply.message.clone()));
        }
        reply
    }
}

#[derive(Default)]
pub(super) struct Dialogue {
    system: Vec<String>,
    turns: Vec<(ChatRole, Vec<ContentPart>)>,
    tools: Vec<Tool>,
    tool_of_call: HashMap<String, String>,
    /// What a user's message must carry after the tool results that are being added.
    held: Vec<ContentPart>,
}

impl Dialogue {
    pub fn offer(&mut self, name: &str, description: &Value, schema: &Value) {
        let schema = if schema.is_object() {
            schema.clone()
        } else {
            json!({"type": "object", "properties": {}})
        };
        self.tools.push(
            Tool::new(name)
                .with_description(description.as_str().unwrap_or_default())
                .with_schema(schema),
        );
    }

    /// `content` is a string, or a list of parts in any of the formats.
    pub fn say(&mut self, role: &str, content: &Value) {
        let parts = parts_of(content);
        match role {
            "system" | "developer" if self.turns.is_empty() => {
                self.system.extend(parts.into_iter().filter_map(ContentPart::into_text))
            }
            "assistant" => self.add(ChatRole::Assistant, parts),
            // Nothing may come between the calls of one reply and their results.
            _ => self.held.extend(parts),
        }
        if self.turns.is_empty() {
            self.release_held();
        }
    }

    pub fn call(&mut self, id: &Value, name: &str, arguments: &Value) {
        let call_id = id.as_str().unwrap_or_default().to_owned();
        let parsed = arguments
            .as_str()
            .map_or_else(|| Some(arguments.clone()), |text| serde_json::from_str(text).ok());
        let fn_arguments = parsed.filter(Value::is_object).unwrap_or_else(|| json!({}));
        self.tool_of_call.insert(call_id.clone(), name.to_owned());
        let call =
            ToolCall { call_id, fn_name: name.to_owned(), fn_arguments, thought_signatures: None };
        self.add(ChatRole::Assistant, vec![call.into()]);
    }

    pub fn result(&mut self, id: &Value, content: &Value) {
        let (texts, images): (Vec<_>, Vec<_>) =
            parts_of(content).into_iter().partition(ContentPart::is_text);
        let texts: Vec<_> = texts.into_iter().filter_map(ContentPart::into_text).collect();
        let mut response = ToolResponse::new(id.as_str().unwrap_or_default(), texts.join("\n"));
        response.fn_name = self.tool_of_call.get(&response.call_id).cloned();
        self.add(ChatRole::Tool, vec![response.into()]);
        self.held.extend(images);
    }

    fn add(&mut self, role: ChatRole, parts: Vec<ContentPart>) {
        if role == ChatRole::Assistant {
            self.release_held();
        }
        match self.turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(parts),
            _ if parts.is_empty() => {}
            _ => self.turns.push((role, parts)),
        }
    }

    fn release_held(&mut self) {
        let held = std::mem::take(&mut self.held);
        self.add(ChatRole::User, held);
    }

    pub fn into_request(mut self, memory: &Memory) -> ChatRequest {
        self.release_held();
        let kept = lock(&memory.0);
        let kept: HashMap<_, _> = kept.iter().map(|(id, message)| (id, message)).collect();
        let messages = self.turns.into_iter().map(|(role, parts)| {
            let original = key_of(&parts)
                .filter(|_| role == ChatRole::Assistant)
                .and_then(|key| kept.get(&key));
            original.map_or_else(
                || ChatMessage::new(role, MessageContent::from_parts(parts)),
                |message| (*message).clone(),
            )
        });
        let system = Some(self.system.join("\n\n")).filter(|system| !system.is_empty());
        let tools = Some(self.tools).filter(|tools| !tools.is_empty());
        ChatRequest { system, tools, ..ChatRequest::new(messages.collect()) }
    }
}

/// What a reply is known by when it comes back: its first call's id, else its text.
fn key_of(parts: &[ContentPart]) -> Option<String> {
    let call = parts.iter().find_map(ContentPart::as_tool_call).map(|call| call.call_id.clone());
    call.or_else(|| Some(parts.iter().find_map(ContentPart::as_text)?.trim().to_owned()))
}

/// The request for a model that reads only text, if it held anything else.
pub(super) fn without_files(request: &ChatRequest) -> Option<ChatRequest> {
    let has_file =
        |message: &ChatMessage| message.content.parts().iter().any(ContentPart::is_binary);
    let mut request = request.messages.iter().any(has_file).then(|| request.clone())?;
    for message in &mut request.messages {
        let parts =
            std::mem::take(&mut message.content).into_parts().into_iter().map(|part| match part {
                ContentPart::Binary(_) => {
                    ContentPart::from_text("(This model cannot see images or files.)")
                }
                part => part,
            });
        message.content = MessageContent::from_parts(parts.collect::<Vec<_>>());
    }
    Some(request)
}

fn parts_of(content: &Value) -> Vec<ContentPart> {
    match content {
        Value::String(text) if !text.is_empty() => vec![ContentPart::from_text(text)],
        Value::Array(parts) => parts.iter().flat_map(parts_of).collect(),
        Value::Object(_) if content["text"].is_string() => parts_of(&content["text"]),
        Value::Object(_) => inline_file(content).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn inline_file(part: &Value) -> Option<ContentPart> {
    let places = ["/image_url/url", "/image_url", "/file_data", "/file/file_data"];
    let (kind, data) = match places.iter().find_map(|place| part.pointer(place)?.as_str()) {
        Some(address) => match address.strip_prefix("data:") {
            Some(inline) => inline.split_once(";base64,")?,
            None => return Some(ContentPart::from_binary_url("image/*", address, None)),
        },
        None => (part["source"]["media_type"].as_str()?, part["source"]["data"].as_str()?),
    };
    Some(ContentPart::from_binary_base64(kind, data, None))
}

#[cfg(test)]
mod tests {
    use genai::chat::StopReason;

    use super::*;

    #[test]
    fn results_follow_their_calls_and_a_remembered_reply_goes_back_whole() {
        let call = ToolCall {
            call_id: "0".into(),
            fn_name: "see".into(),
            fn_arguments: json!({}),
            thought_signatures: None,
        };
        let signed = vec![ContentPart::ThoughtSignature("signed".into()), call.clone().into()];
        let (memory, message) =
            (Memory::default(), ChatMessage::assistant(MessageContent::from_parts(signed)));
        let stop = StopReason::Other(String::new());
        let reply = memory.keep(Reply {
            text: String::new(),
            reasoning: None,
            calls: vec![call],
            message,
            stop,
            usage: None,
        });
        let id = json!(reply.calls[0].call_id);

        let mut dialogue = Dialogue::default();
        dialogue.say("developer", &json!("Rules."));
        dialogue.say("user", &json!([{"text": "Look."}]));
        dialogue.call(&id, "see", &json!("{}"));
        dialogue.say("developer", &json!("A hook ran."));
        dialogue.result(&id, &json!([{"image_url": "data:image/png;base64,AA"}]));
        let request = dialogue.into_request(&memory);
        let roles: Vec<_> =
            request.messages.iter().map(|message| message.role.to_string()).collect();
        assert_eq!(
            (request.system.as_deref(), roles.join(" ").as_str()),
            (Some("Rules."), "User Assistant Tool User")
        );
        assert_eq!(request.messages[1].content.parts()[0].as_thought_signature(), Some("signed"));
        assert!(request.messages[3].content.parts()[1].is_image());
    }
}
