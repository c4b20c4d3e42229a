//! A single question, laid out so that a provider can cache what it shares with others.

use genai::chat::{CacheControl, ChatMessage, ChatRequest, ContentPart};
use serde_json::Value;

use super::{Effort, Wire};
use crate::formats::document::images::Image;

#[derive(Clone, Default)]
pub struct Question<'a> {
    pub system: Option<&'a str>,
    /// The text that comes first, and is the same in other questions.
    pub material: &'a str,
    pub images: &'a [Image],
    pub text: &'a str,
    pub output_tokens: u32,
    pub effort: Option<Effort>,
    /// The JSON schema of the reply, for a provider that can enforce one.
    pub schema: Option<Value>,
}

pub struct Answer {
    /// The answer's text, or `None` if it is blank.
    pub text: Option<String>,
    pub reasoning: Option<String>,
    pub is_cut_off: bool,
}

impl Question<'_> {
    pub(super) fn request(&self, wire: Wire) -> ChatRequest {
        let mut messages = Vec::new();
        let mut before = self.material;
        // Anthropic caches up to a mark, and the library puts that at the end of a message.
        if wire == Wire::Anthropic && !before.is_empty() {
            let cached = ChatMessage::user(std::mem::take(&mut before));
            messages.push(cached.with_options(CacheControl::Ephemeral));
        }
        if self.images.is_empty() {
            messages.push(ChatMessage::user(format!("{before}{}", self.text)));
        } else {
            let images = self.images.iter().flat_map(|Image { name, media_type, base64 }| {
                [
                    ContentPart::from_text(format!("The picture {name:?}:")),
                    ContentPart::from_binary_base64(*media_type, base64.as_str(), None),
                ]
            });
            let before = (!before.is_empty()).then(|| ContentPart::from_text(before));
            let parts = before.into_iter().chain(images).chain([ContentPart::from_text(self.text)]);
            messages.push(ChatMessage::user(parts.collect::<Vec<_>>()));
        }
        ChatRequest { system: self.system.map(str::to_owned), ..ChatRequest::new(messages) }
    }
}
