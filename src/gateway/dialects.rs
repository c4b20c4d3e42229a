//! What certain models need in a request, and agent programs leave out.

use serde_json::{Value, json};

use super::request::Request;
use crate::base::json::items;
use crate::base::text::pattern;
use crate::gateway::model::{Model, Wire};

pattern!(TAKES_LEVEL, r"^gemini-([3-9]|\d\d|helium)");

pattern!(HAS_NO_TEMPERATURE, r"claude-[a-z]+-(4[-.][7-9]\b|[5-9])");

impl Request {
    pub fn adapt_to(&mut self, model: &Model) {
        if HAS_NO_TEMPERATURE.is_match(&model.id) {
            self.remove(&["temperature"]);
        }
        match model.wire {
            Wire::Chat | Wire::Anthropic if model.is_claude() => self.ask_for_caching(),
            Wire::Chat if model.provider == "deepseek" => _ = self.fill_reasoning_content(),
            Wire::Gemini if TAKES_LEVEL.is_match(&model.id) => self.think_by_level(),
            _ => {}
        }
    }

    /// Claude caches only up to a mark. A lone question gets none, since writing to the cache costs more.
    fn ask_for_caching(&mut self) {
        let is_marked = |value: &Value| value.get("cache_control").is_some();
        let has_mark =
            |message: &Value| is_marked(message) || items(&message["content"]).any(is_marked);
        let turns = || items(self.conversation()).filter(|message| message["role"] != "system");
        let goes_on =
            self.body.contains_key("tools") || turns().any(|it| it["role"] == "assistant");
        let beside =
            ["system", "tools"].iter().filter_map(|name| self.body.get(*name)).flat_map(items);
        let marks = beside.filter(|it| is_marked(it)).count()
            + items(self.conversation()).filter(|it| has_mark(it)).count();
        // A request may have four marks.
        if !goes_on
            || marks >= 4
            || self.body.contains_key("cache_control")
            || turns().any(has_mark)
        {
            return;
        }
        let Some(content) = self.messages_mut().last().and_then(|last| last.get_mut("content"))
        else {
            return;
        };
        if content.as_str().is_some_and(|text| !text.trim().is_empty()) {
            *content = json!([{"type": "text", "text": content.take()}]);
        }
        if let Some(Value::Object(part)) = content.as_array_mut().and_then(|parts| parts.last_mut())
        {
            part.insert("cache_control".to_owned(), json!({"type": "ephemeral"}));
        }
    }

    /// Newer Gemini models reject a budget of tokens.
    fn think_by_level(&mut self) {
        let config =
            self.body.get_mut("generationConfig").and_then(|it| it.get_mut("thinkingConfig"));
        let Some(Value::Object(config)) = config else { return };
        let level = match config.remove("thinkingBudget").and_then(|budget| budget.as_u64()) {
            None | Some(0) => return,
            Some(..=2_048) => "LOW",
            Some(..=8_192) => "MEDIUM",
            Some(_) => "HIGH",
        };
        config.entry("thinkingLevel").or_insert(json!(level));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::request::tests::{model, request};

    fn adapted(name: &str, path: &str, body: Value) -> Value {
        let mut request = request(name, path, body).unwrap();
        request.adapt_to(&model(name));
        request.body.into()
    }

    #[test]
    fn only_a_conversation_with_claude_gets_a_mark_for_the_cache() {
        let messages = json!([{"role": "user", "content": "Go."}]);
        let content =
            |name, body| adapted(name, "chat/completions", body)["messages"][0]["content"].take();
        let marked =
            json!([{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}]);
        assert_eq!(content("ollama/claude", json!({"messages": messages, "tools": []})), marked);
        assert_eq!(content("ollama/claude", json!({"messages": messages})), "Go.");
        assert_eq!(content("ollama/qwen", json!({"messages": messages, "tools": []})), "Go.");
    }

    #[test]
    fn newer_gemini_models_get_a_level_of_thinking() {
        let body = json!({"generationConfig": {"thinkingConfig": {"thinkingBudget": 24_000}}});
        let sent = |name| adapted(name, "models/m:generateContent", body.clone());
        assert_eq!(
            sent("vertex/gemini-4-neon")["generationConfig"]["thinkingConfig"],
            json!({"thinkingLevel": "HIGH"})
        );
        assert_eq!(sent("vertex/gemini-2.5-pro"), body);
    }
}
