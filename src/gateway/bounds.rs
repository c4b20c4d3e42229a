//! Makes a request's cost knowable before it is sent, and keeps the provider from acting on the web.

use serde_json::{Value, json};

use super::output_limit::OutputLimit;
use super::request::Request;
use crate::base::json::string;
use crate::base::text::pattern;
use crate::gateway::budget::WorstCase;
use crate::gateway::model::{Model, Wire};

/// The input size that is presumed if a request refers to stored input, and the model's context is unknown.
const LARGE_CONTEXT: u64 = 1_000_000;
/// More tokens than any listed model counts for one image, however large its file.
const IMAGE_TOKENS: u64 = 50_000;
const STORED_INPUT: [&str; 4] = ["previous_response_id", "conversation", "prompt", "cachedContent"];
/// The parameters that run tools or other models at the provider, or that raise the price.
const EXTRAS: [&str; 12] = [
    "web_search_options",
    "mcp_servers",
    "container",
    "plugins",
    "models",
    "route",
    "fallbacks",
    "prediction",
    "audio",
    "speed",
    "inference_geo",
    "service_tier",
];

pattern!(
    AGENT_RUN_TOOL,
    "^(function|custom|namespace|local_shell|apply_patch|tool_search)$|^(bash|text_editor|computer|memory)_"
);

impl Request {
    /// A number that governs the reply. Gemini keeps those in an object of their own.
    fn setting(&self, name: &str) -> Option<u64> {
        let config = self.body.get("generationConfig").and_then(Value::as_object);
        config.unwrap_or(&self.body).get(name)?.as_u64()
    }

    pub fn output_limit(&self, wire: Wire) -> Option<OutputLimit> {
        let names: &[&str] = match wire {
            Wire::Chat => &["max_tokens", "max_completion_tokens"],
            Wire::Responses => &["max_output_tokens"],
            Wire::Anthropic => &["max_tokens"],
            Wire::Gemini => &["maxOutputTokens"],
        };
        let tokens =
            names.iter().filter_map(|name| self.setting(name)).filter(|limit| *limit > 0).max()?;
        Some(OutputLimit { tokens, by_new_name: self.setting("max_completion_tokens").is_some() })
    }

    pub fn limit_output(&mut self, wire: Wire, limit: OutputLimit) {
        self.remove(&["max_tokens", "max_completion_tokens"]);
        let (name, value) = match wire {
            Wire::Chat if limit.by_new_name => ("max_completion_tokens", json!(limit.tokens)),
            Wire::Chat | Wire::Anthropic => ("max_tokens", json!(limit.tokens)),
            Wire::Responses => ("max_output_tokens", json!(limit.tokens)),
            Wire::Gemini => {
                let config = self.body.get("generationConfig").and_then(Value::as_object);
                let mut config = config.cloned().unwrap_or_default();
                config.insert("maxOutputTokens".to_owned(), json!(limit.tokens));
                ("generationConfig", config.into())
            }
        };
        self.body.insert(name.to_owned(), value);
    }

    pub fn thinking_budget(&self) -> Option<u64> {
        self.body.get("thinking")?["budget_tokens"].as_u64()
    }

    /// Shrinks or removes a thinking budget, which Anthropic requires to be 1,024 or more and below the output limit.
    pub fn fit_thinking(&mut self) {
        match self
            .thinking_budget()
            .zip(self.output_limit(Wire::Anthropic).map(|limit| limit.tokens))
        {
            Some((budget, limit @ 2048..)) if budget >= limit => {
                self.body["thinking"]["budget_tokens"] = json!(limit / 2)
            }
            Some((budget, limit)) if budget >= limit => drop(self.body.remove("thinking")),
            _ => {}
        }
    }

    /// The most that the request can cost. No token is shorter than a byte, so its size bounds its input.
    pub fn worst_case(&self, model: &Model) -> WorstCase {
        let is_given = |name: &&str| self.body.get(*name).is_some_and(|value| !value.is_null());
        let context = model.context().map_or(LARGE_CONTEXT, u64::from);
        let sent = self.size.saturating_sub(image_excess(self.conversation()));
        let elsewhere = match STORED_INPUT.iter().any(is_given) {
            true => context,
            false => linked_tokens(self.conversation(), context),
        };
        let input = sent.saturating_add(elsewhere).min(context.max(sent));
        let replies = self.setting("n").or(self.setting("candidateCount"));
        let limit = self.output_limit(model.wire).unwrap_or(OutputLimit::usual_for(model)).tokens;
        let output = limit.saturating_mul(replies.unwrap_or(1).max(1)).min(u32::MAX.into());
        WorstCase::new(input, output, model.price.as_ref())
    }

    /// Removes `EXTRAS` and the tools that the provider would run. Says whether the request had any.
    pub fn remove_extras(&mut self, model: &Model) -> bool {
        let mut had_any = EXTRAS.iter().filter_map(|name| self.body.remove(*name)).count() > 0;
        // Without a tier, OpenAI uses that of the user's project, which may cost more.
        if model.base_url.host_str() == Some("api.openai.com") {
            self.body.insert("service_tier".to_owned(), json!("default"));
        }
        let Some(tools) = self.body.get_mut("tools").and_then(Value::as_array_mut) else {
            return had_any;
        };
        let offered = tools.len();
        let is_function = |key: &String| key.starts_with("function");
        tools.retain(|tool| match model.wire {
            Wire::Gemini => tool.as_object().is_some_and(|parts| parts.keys().all(is_function)),
            _ => tool["type"].as_str().is_none_or(|kind| AGENT_RUN_TOOL.is_match(kind)),
        });
        had_any |= tools.len() < offered;
        if tools.is_empty() && offered > 0 {
            self.remove(&["tools", "tool_choice"]);
        }
        had_any
    }
}

/// The most tokens that the images and documents may have which a request gives by address or by id.
fn linked_tokens(value: &Value, context: u64) -> u64 {
    let places = [
        "/source/url",
        "/source/file_id",
        "/image_url/url",
        "/image_url",
        "/file_id",
        "/file_url",
        "/file/file_id",
        "/file/file_data",
        "/fileData/fileUri",
    ];
    let is_link = |place: &&str| {
        value
            .pointer(place)
            .and_then(Value::as_str)
            .is_some_and(|link| link.len() < 4_000 && !link.starts_with("data:"))
    };
    let is_image = || {
        string(&value["type"]).contains("image")
            || string(&value["fileData"]["mimeType"]).starts_with("image/")
    };
    match value {
        Value::Array(items) => items.iter().map(|item| linked_tokens(item, context)).sum(),
        Value::Object(_) if places.iter().any(is_link) => {
            if is_image() {
                IMAGE_TOKENS
            } else {
                context
            }
        }
        // The arguments of a tool call may have any field, and so are not searched.
        Value::Object(_) => ["content", "parts", "output"]
            .iter()
            .map(|name| linked_tokens(&value[name], context))
            .sum(),
        _ => 0,
    }
}

/// By how much the bytes of inline images overstate their tokens.
fn image_excess(value: &Value) -> u64 {
    let excess = |data: &str| (data.len() as u64).saturating_sub(IMAGE_TOKENS);
    let is_image = |name: &&str| string(&value[*name]).starts_with("image/");
    match value {
        Value::Object(_) if ["media_type", "mimeType", "mime_type"].iter().any(is_image) => {
            value["data"].as_str().map_or(0, excess)
        }
        Value::Object(fields) => {
            let address = ["url", "image_url"].iter().find_map(|name| value[*name].as_str());
            let inline = address.filter(|address| address.starts_with("data:image/"));
            inline.map_or_else(|| fields.values().map(image_excess).sum(), excess)
        }
        Value::Array(items) => items.iter().map(image_excess).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::USUAL_OUTPUT_LIMIT;
    use crate::gateway::request::tests::{model, request};

    #[test]
    fn the_worst_case_covers_every_reply_and_input_held_elsewhere() {
        let worst = |body| {
            let request = request("ollama/m", "chat/completions", body).unwrap();
            let worst = request.worst_case(&model("ollama/m"));
            (worst.input, worst.output)
        };
        let image = format!("data:image/png;base64,{}", "A".repeat(3_000_000));
        assert!(worst(json!({"messages": [{"image_url": {"url": image}}]})).0 < IMAGE_TOKENS + 100);
        assert!(worst(json!({"messages": [{"content": image}]})).0 > 3_000_000);
        assert_eq!(worst(json!({"max_tokens": 10, "n": 3})), (23, 30));
        let linked = |part| worst(json!({"messages": [{"content": [part]}]})).0;
        assert!(
            linked(json!({"type": "image_url", "image_url": {"url": "https://h/a.png"}}))
                > IMAGE_TOKENS
        );
        assert_eq!(linked(json!({"type": "document", "source": {"file_id": "f"}})), LARGE_CONTEXT);
        assert!(linked(json!({"type": "tool_use", "input": {"file_id": "f"}})) < 100);
        let stored = json!({"max_tokens": -1, "conversation": "c"});
        assert_eq!(worst(stored), (LARGE_CONTEXT, USUAL_OUTPUT_LIMIT));
    }

    #[test]
    fn thinking_is_fitted_into_the_output_limit() {
        let budget_within = |limit: u64| {
            let body = json!({"max_tokens": limit, "thinking": {"budget_tokens": 24_000}});
            let mut request = request("vertex/claude-x", "messages", body).unwrap();
            request.fit_thinking();
            request.thinking_budget()
        };
        assert_eq!([32_000, 16_000, 500].map(budget_within), [Some(24_000), Some(8_000), None]);
    }

    #[test]
    fn only_tools_that_the_agent_runs_itself_are_kept() {
        let tools =
            json!([{"name": "own"}, {"type": "web_fetch_20250910"}, {"type": "bash_20250124"}]);
        let body = json!({"tools": tools, "mcp_servers": []});
        let mut claude = request("vertex/claude-x", "messages", body).unwrap();
        assert!(claude.remove_extras(&model("vertex/claude-x")));
        assert!(!claude.remove_extras(&model("vertex/claude-x")));
        assert_eq!(claude.body["tools"], json!([tools[0], tools[2]]));
        assert_eq!(claude.body.get("mcp_servers"), None);
        let tools = json!([{"functionDeclarations": []}, {"urlContext": {}}]);
        let mut gemini =
            request("vertex/g", "models/g:generateContent", json!({"tools": tools})).unwrap();
        gemini.remove_extras(&model("vertex/g"));
        assert_eq!(gemini.body["tools"], json!([tools[0]]));
    }
}
