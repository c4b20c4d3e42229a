//! A conversation's messages, and how they shrink when the model's context is full.

use genai::chat::{ChatMessage, MessageContent, ToolResponse};

use crate::text;

/// Results shorter than this are not worth cutting.
const SMALL_RESULT: usize = 300;
const RECAP_LINES: usize = 30;
const SHORTENED: &str = "\n[Cut to make room. Ask for a smaller part if you need it.]";

pub struct History {
    prompt: String,
    /// One line for each call of the turns that were dropped.
    recap: Vec<String>,
    turns: Vec<Turn>,
}

#[derive(Default)]
pub struct Turn {
    pub reply: Option<ChatMessage>,
    pub results: Vec<ToolResponse>,
    /// Said to the model after the results.
    pub notice: Option<String>,
}

impl Turn {
    fn size(&self) -> usize {
        let results: usize = self.results.iter().map(|result| result.content.len()).sum();
        self.reply.as_ref().map_or(0, ChatMessage::size)
            + results
            + self.notice.as_ref().map_or(0, String::len)
    }

    fn shorten_results(&mut self, keep: impl Fn(usize) -> usize) {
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
    pub fn new(prompt: String) -> Self {
        Self { prompt, recap: Vec::new(), turns: Vec::new() }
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
            messages.extend(turn.reply.clone());
            if !turn.results.is_empty() {
                messages.push(ChatMessage::tool(MessageContent::from_tool_responses(
                    turn.results.clone(),
                )));
            }
            messages.extend(turn.notice.as_deref().map(ChatMessage::user));
        }
        messages
    }

    /// Gives up what matters least until `target` bytes are left: old results, then old turns,
    /// then the latest turn. The assignment always stays. Says whether anything was gained.
    pub fn shrink(&mut self, target: usize) -> bool {
        let before = self.size();
        let older = self.turns.len().saturating_sub(1);
        for index in 0..older {
            if self.size() > target {
                self.turns[index].shorten_results(|_| SMALL_RESULT);
            }
        }
        while self.size() > target && self.turns.len() > 1 {
            self.drop_oldest();
        }
        let size = self.size();
        if let Some(latest) = self.turns.last_mut().filter(|_| size > target) {
            latest.shorten_results(|length| length / 2);
            if self.size() >= before {
                self.drop_oldest();
            }
        }
        self.size() < before
    }

    fn drop_oldest(&mut self) {
        let calls = self
            .turns
            .remove(0)
            .reply
            .into_iter()
            .flat_map(|reply| reply.content.into_tool_calls());
        self.recap.extend(calls.map(|call| {
            format!("- {} {}", call.fn_name, text::head(&call.fn_arguments.to_string(), 80))
        }));
    }
}

#[cfg(test)]
mod tests {
    use genai::chat::ToolCall;

    use super::*;

    #[test]
    fn shrinking_keeps_the_assignment_and_comes_to_an_end() {
        let mut history = History::new("Sum the ledger.".to_owned());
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
                notice: None,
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
}
