//! A conversation's messages, and how they shrink when the model's context is full.

use genai::chat::{ChatMessage, ContentPart, MessageContent, ToolResponse};
use serde::{Deserialize, Serialize};

use crate::base::text;

/// Results shorter than this are not worth cutting.
const SMALL_RESULT_CHARS: usize = 300;
const RECAP_LINES: usize = 30;
const SHORTENED: &str = "\n[Cut to make room. Ask for a smaller part if you need it.]";

const MAX_PICTURES: usize = 4;
/// What a picture takes of the context, as bytes of text.
const PICTURE_BYTES: usize = 5_000;
/// What is kept of the first request when the context is full and there are later ones.
const OLD_REQUEST_CHARS: usize = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    prompt: String,
    /// One line for each call of the exchanges that were dropped.
    recap: Vec<String>,
    #[serde(rename = "turns")]
    exchanges: Vec<Exchange>,
}

/// A later request, a notice, or one reply of the model with the results of its calls.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    pub request: Option<String>,
    pub reply: Option<ChatMessage>,
    pub results: Vec<ToolResponse>,
    /// What harness2 says to the model after the results.
    pub notice: Option<String>,
    /// Pictures are sent after the results, since a result can only be text.
    pub pictures: Vec<ContentPart>,
}

impl Exchange {
    fn size(&self) -> usize {
        let results: usize = self.results.iter().map(|result| result.content.len()).sum();
        self.reply.as_ref().map_or(0, ChatMessage::size)
            + results
            + self.notice.iter().chain(&self.request).map(String::len).sum::<usize>()
            + self.pictures.len() * PICTURE_BYTES
    }

    fn shorten_results(&mut self, keep: impl Fn(usize) -> usize) {
        self.pictures.clear();
        for result in &mut self.results {
            let content = result.content.trim_end_matches(SHORTENED);
            let length = text::length(content);
            if length > SMALL_RESULT_CHARS {
                let kept = text::head(content, keep(length).max(SMALL_RESULT_CHARS));
                result.content = format!("{kept}{SHORTENED}");
            }
        }
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.prompt.is_empty() && self.exchanges.is_empty()
    }

    pub fn first_request(&self) -> &str {
        &self.prompt
    }

    pub fn add_request(&mut self, request: String) {
        match self.is_empty() {
            true => self.prompt = request,
            false => self.push(Exchange { request: Some(request), ..Exchange::default() }),
        }
    }

    /// The exchange whose calls are being answered.
    pub fn latest(&mut self) -> &mut Exchange {
        self.exchanges.last_mut().expect("a reply is added before its results")
    }

    /// Each request sends all pictures again, so only the latest stay.
    pub fn add_picture(&mut self, picture: ContentPart) {
        self.latest().pictures.push(picture);
        let count: usize = self.exchanges.iter().map(|exchange| exchange.pictures.len()).sum();
        let oldest = self.exchanges.iter_mut().find(|exchange| !exchange.pictures.is_empty());
        if let Some(oldest) = oldest.filter(|_| count > MAX_PICTURES) {
            oldest.pictures.remove(0);
        }
    }

    /// Says whether there were any pictures to drop.
    pub fn drop_pictures(&mut self) -> bool {
        let exchanges = self.exchanges.iter_mut();
        exchanges.flat_map(|exchange| std::mem::take(&mut exchange.pictures)).count() > 0
    }

    /// Providers refuse a history in which a call has no result, as an interrupt or a crash leaves it.
    pub fn answer_open_calls(&mut self) {
        let Some(Exchange { reply: Some(reply), results, .. }) = self.exchanges.last_mut() else {
            return;
        };
        let open = reply.content.tool_calls().into_iter().skip(results.len());
        let words = "Error: This call was interrupted. It may have run in part, or not at all.";
        results.extend(open.map(|call| ToolResponse::from_tool_call(call, words)));
    }

    pub fn push(&mut self, exchange: Exchange) {
        self.exchanges.push(exchange);
    }

    /// The bytes that the messages take of the context.
    pub fn size(&self) -> usize {
        self.opening().len() + self.exchanges.iter().map(Exchange::size).sum::<usize>()
    }

    fn opening(&self) -> String {
        let recap = self.recap[self.recap.len().saturating_sub(RECAP_LINES)..].join("\n");
        let heading = "Earlier turns were dropped to make room. In them you called:";
        match recap.is_empty() {
            true => self.prompt.clone(),
            false => format!("{}\n\n{heading}\n{recap}", self.prompt),
        }
    }

    pub fn messages(&self) -> Vec<ChatMessage> {
        let mut messages = vec![ChatMessage::user(self.opening())];
        for exchange in &self.exchanges {
            messages.extend(exchange.request.as_deref().map(ChatMessage::user));
            messages.extend(exchange.reply.clone());
            if !exchange.results.is_empty() {
                let results = MessageContent::from_tool_responses(exchange.results.clone());
                messages.push(ChatMessage::tool(results));
            }
            messages.extend(exchange.notice.as_deref().map(ChatMessage::user));
            if !exchange.pictures.is_empty() {
                let caption = ContentPart::from_text("The pictures from those calls:");
                let parts = [caption].into_iter().chain(exchange.pictures.clone());
                messages.push(ChatMessage::user(parts.collect::<Vec<_>>()));
            }
        }
        messages
    }

    /// Gives up what matters least until `target` bytes are left: old results, then old exchanges,
    /// then the latest one. The latest request always stays. Says whether the history got smaller.
    pub fn shrink(&mut self, target: usize) -> bool {
        let before = self.size();
        let older = self.exchanges.len().saturating_sub(1);
        for index in 0..older {
            if self.size() > target {
                self.exchanges[index].shorten_results(|_| SMALL_RESULT_CHARS);
            }
        }
        if self.size() > target && self.exchanges.iter().any(|exchange| exchange.request.is_some())
        {
            self.prompt = text::head(&self.prompt, OLD_REQUEST_CHARS).to_owned();
        }
        while self.size() > target && self.drop_oldest(1) {}
        let size = self.size();
        if let Some(latest) = self.exchanges.last_mut().filter(|_| size > target) {
            latest.shorten_results(|length| length / 2);
            if self.size() >= before {
                self.drop_oldest(0);
            }
        }
        self.size() < before
    }

    /// Drops the oldest exchange but for the latest request and the last `spared`. Says whether there was one.
    fn drop_oldest(&mut self, spared: usize) -> bool {
        let request = self.exchanges.iter().rposition(|exchange| exchange.request.is_some());
        let mut droppable = 0..self.exchanges.len().saturating_sub(spared);
        let Some(oldest) = droppable.find(|index| Some(*index) != request) else { return false };
        let exchange = self.exchanges.remove(oldest);
        if let Some(request) = &exchange.request {
            self.recap.push(format!("- (the user then said: {})", text::head(request, 200)));
        }
        let calls = exchange.reply.into_iter().flat_map(|reply| reply.content.into_tool_calls());
        self.recap.extend(calls.map(|call| {
            format!("- {} {}", call.fn_name, text::head(&call.fn_arguments.to_string(), 80))
        }));
        true
    }
}

#[cfg(test)]
mod tests {
    use genai::chat::ToolCall;

    use super::*;

    #[test]
    fn shrinking_keeps_the_assignment_and_comes_to_an_end() {
        let mut history = History::default();
        history.add_request("Sum the ledger.".to_owned());
        for id in ["a", "b", "c"] {
            let call = ToolCall {
                call_id: id.into(),
                fn_name: "view_file".into(),
                fn_arguments: id.into(),
                thought_signatures: None,
            };
            let results = vec![ToolResponse::new(id, id.repeat(5000))];
            history.push(Exchange {
                reply: Some(ChatMessage::assistant(MessageContent::from_tool_calls(vec![call]))),
                results,
                ..Exchange::default()
            });
        }
        assert!(history.shrink(7000));
        let lengths: Vec<_> =
            history.exchanges.iter().map(|exchange| exchange.results[0].content.len()).collect();
        assert_eq!(lengths, [300 + SHORTENED.len(), 300 + SHORTENED.len(), 5000]);
        assert!((0..20).any(|_| !history.shrink(0)));
        assert!(
            history.opening().starts_with("Sum the ledger.")
                && history.opening().contains("- view_file \"a\"")
        );
    }

    #[test]
    fn a_long_chat_keeps_its_latest_request() {
        let mut history = History::default();
        for request in ["a", "b", "c"] {
            history.add_request(request.repeat(9000));
            history.push(Exchange {
                reply: Some(ChatMessage::assistant("Done.")),
                ..Exchange::default()
            });
        }
        assert!((0..20).any(|_| !history.shrink(0)));
        let texts: Vec<_> = history
            .messages()
            .iter()
            .map(|message| message.content.joined_texts().unwrap())
            .collect();
        assert_eq!(texts[1..], ["c".repeat(9000)]);
        assert!(texts[0].len() < 3000 && texts[0].contains("the user then said: bbb"));
    }
}
