//! A request in no particular wire format, and what must survive between requests.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use genai::chat::{
    ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent, Tool, ToolCall, ToolResponse,
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::base::json::string;
use crate::base::store::lock::lock;
use crate::gateway::model::client::{Reply, calls_in};

const MAX_REMEMBERED: usize = 2_000;

/// Recent replies with their thinking. Providers want that sent back, signed or not, and the
/// format that the agent speaks has no place for it.
#[derive(Default)]
pub struct Memory(Mutex<VecDeque<(String, ChatMessage)>>);

impl Memory {
    /// Remembers a reply, and gives its calls new ids, since some providers use an id more than once.
    pub(super) fn keep(&self, mut reply: Reply) -> Reply {
        for (call, copy) in reply.calls.iter_mut().zip(calls_in(&mut reply.message.content)) {
            call.call_id = new_id("call");
            copy.call_id = call.call_id.clone();
        }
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
    /// The parts of the user's next message, which must wait until all tool results are added.
    pending: Vec<ContentPart>,
}

impl Dialogue {
    pub fn offer(&mut self, name: &str, description: &Value, schema: &Value) {
        let no_arguments = json!({"type": "object", "properties": {}});
        let schema = if schema.is_object() { schema.clone() } else { no_arguments };
        self.tools.push(Tool::new(name).with_description(string(description)).with_schema(schema));
    }

    /// Adds a message. `content` is a string, or a list of parts in any of the formats.
    pub fn say(&mut self, role: &str, content: &Value) {
        let parts = parts_of(content);
        match role {
            "system" | "developer" if self.turns.is_empty() => {
                self.system.extend(parts.into_iter().filter_map(ContentPart::into_text))
            }
            "assistant" => self.add(ChatRole::Assistant, parts),
            // Nothing may come between the calls of one reply and their results.
            _ => self.pending.extend(parts),
        }
        if self.turns.is_empty() {
            self.flush_pending();
        }
    }

    pub fn call(&mut self, id: &Value, name: &str, arguments: &Value) {
        let call_id = string(id).to_owned();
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
        let text = texts.into_iter().filter_map(ContentPart::into_text).join("\n");
        let mut response = ToolResponse::new(string(id), text);
        response.fn_name = self.tool_of_call.get(&response.call_id).cloned();
        self.add(ChatRole::Tool, vec![response.into()]);
        self.pending.extend(images);
    }

    fn add(&mut self, role: ChatRole, parts: Vec<ContentPart>) {
        if role == ChatRole::Assistant {
            self.flush_pending();
        }
        match self.turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(parts),
            _ if parts.is_empty() => {}
            _ => self.turns.push((role, parts)),
        }
    }

    fn flush_pending(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        self.add(ChatRole::User, pending);
    }

    pub fn into_request(mut self, memory: &Memory) -> ChatRequest {
        self.flush_pending();
        let kept = lock(&memory.0);
        let kept: HashMap<_, _> = kept.iter().map(|(id, message)| (id, message)).collect();
        let messages = self.turns.into_iter().map(|(role, parts)| {
            let key = key_of(&parts).filter(|_| role == ChatRole::Assistant);
            match key.and_then(|key| kept.get(&key).copied()) {
                Some(original) => original.clone(),
                None => ChatMessage::new(role, MessageContent::from_parts(parts)),
            }
        });
        let system = Some(self.system.join("\n\n")).filter(|system| !system.is_empty());
        let tools = Some(self.tools).filter(|tools| !tools.is_empty());
        ChatRequest { system, tools, ..ChatRequest::new(messages.collect()) }
    }
}

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:024x}", fastrand::u128(..1 << 96))
}

/// The key by which a reply is recognized when it is sent back: its first call's id, else its text.
fn key_of(parts: &[ContentPart]) -> Option<String> {
    let call = parts.iter().find_map(ContentPart::as_tool_call).map(|call| call.call_id.clone());
    call.or_else(|| Some(parts.iter().find_map(ContentPart::as_text)?.trim().to_owned()))
}

/// The request with a note in place of each image or file, or `None` if it has none.
pub(super) fn without_files(request: &ChatRequest) -> Option<ChatRequest> {
    let has_file = |message: &ChatMessage| message.content.iter().any(ContentPart::is_binary);
    let mut request = request.messages.iter().any(has_file).then(|| request.clone())?;
    let parts = request.messages.iter_mut().flat_map(|message| message.content.iter_mut());
    for file in parts.filter(|part| part.is_binary()) {
        *file = ContentPart::from_text("(This model cannot see images or files.)");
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
        let roles = request.messages.iter().map(|message| &message.role).join(" ");
        assert_eq!(roles, "User Assistant Tool User");
        assert_eq!(request.system.as_deref(), Some("Rules."));
        assert_eq!(request.messages[1].content.parts()[0].as_thought_signature(), Some("signed"));
        assert!(request.messages[3].content.parts()[1].is_image());
    }
}
