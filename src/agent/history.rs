//! A conversation's messages, and how they shrink when the model's context is full.

use genai::chat::{ChatMessage, ContentPart, MessageContent, ToolResponse};
use serde::{Deserialize, Serialize};

use crate::text;

/// Results shorter than this are not worth cutting.
const SMALL_RESULT: usize = 300;
const RECAP_LINES: usize = 30;
const SHORTENED: &str = "\n[Cut to make room. Ask for a smaller part if you need it.]";

const MAX_PICTURES: usize = 4;
/// What a picture takes of the context, as bytes of text.
const PICTURE_BYTES: usize = 5_000;
/// What is kept of the first request when the context is full and there are later ones.
const OLD_REQUEST: usize = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    prompt: String,
    /// One line for each call of the turns that were dropped.
    recap: Vec<String>,
    turns: Vec<Turn>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// What the user said after the first request.
    pub request: Option<String>,
    pub reply: Option<ChatMessage>,
    pub results: Vec<ToolResponse>,
    /// Said to the model after the results.
    pub notice: Option<String>,
    /// Shown after the results, which can only be text.
    pub pictures: Vec<ContentPart>,
}

impl Turn {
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
            if length > SMALL_RESULT {
                result.content =
                    format!("{}{SHORTENED}", text::head(content, keep(length).max(SMALL_RESULT)));
            }
        }
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.prompt.is_empty() && self.turns.is_empty()
    }

    pub fn first_request(&self) -> &str {
        &self.prompt
    }

    pub fn add_request(&mut self, request: String) {
        match self.is_empty() {
            true => self.prompt = request,
            false => self.push(Turn { request: Some(request), ..Turn::default() }),
        }
    }

    /// The turn whose calls are being answered.
    pub fn latest(&mut self) -> &mut Turn {
        self.turns.last_mut().expect("a reply is added before its results")
    }

    /// Each request sends all pictures again, so only the latest stay.
    pub fn add_picture(&mut self, picture: ContentPart) {
        self.latest().pictures.push(picture);
        let count: usize = self.turns.iter().map(|turn| turn.pictures.len()).sum();
        if let Some(oldest) =
            self.turns.iter_mut().find(|turn| count > MAX_PICTURES && !turn.pictures.is_empty())
        {
            oldest.pictures.remove(0);
        }
    }

    /// Says whether there were any.
    pub fn drop_pictures(&mut self) -> bool {
        self.turns.iter_mut().flat_map(|turn| std::mem::take(&mut turn.pictures)).count() > 0
    }

    /// Providers refuse a history in which a call has no result, as an interrupt or a crash leaves it.
    pub fn answer_open_calls(&mut self) {
        let Some(Turn { reply: Some(reply), results, .. }) = self.turns.last_mut() else { return };
        let open = reply.content.tool_calls().into_iter().skip(results.len());
        let words = "Error: This call was interrupted. It may have run in part, or not at all.";
        results
            .extend(open.map(|call| ToolResponse::from_tool_call(call, words)).collect::<Vec<_>>());
    }

    pub fn push(&mut self, turn: Turn) {
        self.turns.push(turn);
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.opening().len() + self.turns.iter().map(Turn::size).sum::<usize>()
    }

    fn opening(&self) -> String {
        match &self.recap[self.recap.len().saturating_sub(RECAP_LINES)..] {
            [] => self.prompt.clone(),
            recap => format!(
                "{}\n\nEarlier turns were dropped to make room. In them you called:\n{}",
                self.prompt,
                recap.join("\n")
            ),
        }
    }

    pub fn messages(&self) -> Vec<ChatMessage> {
        let mut messages = vec![ChatMessage::user(self.opening())];
        for turn in &self.turns {
            messages.extend(turn.request.as_deref().map(ChatMessage::user));
            messages.extend(turn.reply.clone());
            if !turn.results.is_empty() {
                messages.push(ChatMessage::tool(MessageContent::from_tool_responses(
                    turn.results.clone(),
                )));
            }
            messages.extend(turn.notice.as_deref().map(ChatMessage::user));
            if !turn.pictures.is_empty() {
                let caption = ContentPart::from_text("The pictures from those calls:");
                messages.push(ChatMessage::user(
                    [caption].into_iter().chain(turn.pictures.clone()).collect::<Vec<_>>(),
                ));
            }
        }
        messages
    }

    /// Gives up what matters least until `target` bytes are left: old results, then old turns,
    /// then the latest turn. The latest request always stays. Says whether anything was gained.
    pub fn shrink(&mut self, target: usize) -> bool {
        let before = self.size();
        let older = self.turns.len().saturating_sub(1);
        for index in 0..older {
            if self.size() > target {
                self.turns[index].shorten_results(|_| SMALL_RESULT);
            }
        }
        if self.size() > target && self.turns.iter().any(|turn| turn.request.is_some()) {
            self.prompt = text::head(&self.prompt, OLD_REQUEST).to_owned();
        }
        while self.size() > target && self.drop_oldest(1) {}
        let size = self.size();
        if let Some(latest) = self.turns.last_mut().filter(|_| size > target) {
            latest.shorten_results(|length| length / 2);
            if self.size() >= before {
                self.drop_oldest(0);
            }
        }
        self.size() < before
    }

    /// Spares the latest request, and the last `spared` turns. Says whether there was another.
    fn drop_oldest(&mut self, spared: usize) -> bool {
        let request = self.turns.iter().rposition(|turn| turn.request.is_some());
        let Some(oldest) =
            (0..self.turns.len().saturating_sub(spared)).find(|index| Some(*index) != request)
        else {
            return false;
        };
        let turn = self.turns.remove(oldest);
        self.recap.extend(
            turn.request
                .map(|request| format!("- (the user then said: {})", text::head(&request, 200))),
        );
        let calls = turn.reply.into_iter().flat_map(|reply| reply.content.into_tool_calls());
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
            history.push(Turn {
                reply: Some(ChatMessage::assistant(MessageContent::from_tool_calls(vec![call]))),
                results,
                ..Turn::default()
            });
        }
        assert!(history.shrink(7000));
        let lengths: Vec<_> =
            history.turns.iter().map(|turn| turn.results[0].content.len()).collect();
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
            history.push(Turn { reply: Some(ChatMessage::assistant("Done.")), ..Turn::default() });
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
