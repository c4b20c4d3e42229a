//! Reads a response as it passes: the tokens used, whether it came to its end, and any error in it.

use serde_json::Value;

use super::upstream_error::UpstreamError;
use crate::base::json;
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Price, Spend, Tokens, Wire};

/// What Anthropic takes for inference within the US, as a multiple of the list price.
const US_INFERENCE: f64 = 1.1;

#[derive(Default)]
pub(super) struct Meter {
    wire: Wire,
    /// The latest value of each usage field. Providers repeat running totals, so none is added up.
    usage: serde_json::Map<String, Value>,
    /// Whether the model has said why it stopped.
    pub complete: bool,
    /// Whether the model stopped at the output limit.
    pub was_cut_off: bool,
    pub saw_done_marker: bool,
    pub saw_event: bool,
    /// Whether an event other than a keep-alive has come since this was last cleared.
    pub has_news: bool,
    pub error: Option<UpstreamError>,
    /// The items of a reply of the Responses API that have a `phase`.
    pub output: Vec<Value>,
    has_begun: bool,
    /// Whether an error came before the model began.
    was_refused: bool,
}

impl Meter {
    pub fn new(wire: Wire) -> Self {
        Self { wire, ..Self::default() }
    }

    /// Takes whole lines of a stream of server-sent events.
    pub fn read_lines(&mut self, lines: &[u8]) {
        let lines = lines.split(|byte| *byte == b'\n');
        for data in lines.filter_map(|line| line.strip_prefix(b"data:")) {
            if data.trim_ascii() == b"[DONE]" {
                (self.complete, self.saw_done_marker, self.saw_event) = (true, true, true);
            } else if let Ok(event) = serde_json::from_slice(data) {
                self.read(&event);
            }
        }
    }

    pub fn read(&mut self, event: &Value) {
        let (kind, choice) = (event["type"].as_str().unwrap_or_default(), &event["choices"][0]);
        // OpenAI sends these before it has decided to take the request on.
        if matches!(kind, "response.created" | "response.queued" | "response.in_progress") {
            return;
        }
        let is_first = !std::mem::replace(&mut self.saw_event, true);
        let finish = &choice["finish_reason"];
        let is_news = self.is_news(event);
        (self.has_news, self.has_begun) = (self.has_news || is_news, self.has_begun || is_news);
        let gave_up =
            matches!(finish.as_str(), Some("error" | "abort" | "insufficient_system_resource"));
        if !event["error"].is_null() || matches!(kind, "error" | "response.failed") || gave_up {
            let errors =
                [&event["error"], &event["response"]["error"], &choice["error"], finish, event];
            let error = errors.into_iter().find(|error| !error.is_null());
            self.error = error.map(|error| UpstreamError::of_event(error.to_string()));
        }
        let done = (kind == "response.output_item.done").then_some(&event["item"]);
        let items = done.into_iter().chain(json::items(&event["output"]));
        self.output.extend(items.filter(|item| item["phase"].is_string()).cloned());
        let places = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
        let fields = places.iter().filter_map(|place| event.pointer(place)?.as_object()).flatten();
        let given = fields.filter(|(_, value)| !value.is_null());
        self.usage.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            let body = format!("the content filter blocked the prompt: {reason}");
            self.error = Some(UpstreamError { body, is_blocked: true, ..UpstreamError::default() });
        }
        let is_refusal = |error: &UpstreamError| {
            is_first || (!self.has_begun && error.failure() == Failure::RateLimit)
        };
        self.was_refused |=
            self.error.as_ref().is_some_and(is_refusal) && self.tokens().total() == 0;
        self.was_cut_off |= *finish == "length"
            || event["response"]["incomplete_details"]["reason"] == "max_output_tokens"
            || event["delta"]["stop_reason"] == "max_tokens"
            || event["candidates"][0]["finishReason"] == "MAX_TOKENS";
        let is_given = |reason: &Value| !json::string(reason).is_empty();
        self.complete |= match self.wire {
            Wire::Chat => is_given(finish) && !gave_up,
            Wire::Responses => matches!(kind, "response.completed" | "response.incomplete"),
            Wire::Anthropic => kind == "message_stop",
            Wire::Gemini => {
                is_given(&event["candidates"][0]["finishReason"])
                    || is_given(&event["promptFeedback"]["blockReason"])
            }
        };
    }

    fn is_news(&self, event: &Value) -> bool {
        let places: &[&str] = match self.wire {
            Wire::Chat => &["/choices/0/delta", "/choices/0/message", "/choices/0/finish_reason"],
            Wire::Responses => &["/delta", "/item", "/part", "/text", "/response/output"],
            Wire::Anthropic => &["/delta", "/content_block", "/content"],
            Wire::Gemini => &["/candidates/0/content/parts", "/candidates/0/finishReason"],
        };
        places.iter().filter_map(|place| event.pointer(place)).any(has_content)
    }

    /// Whether the call is over, and its usage is known.
    pub fn is_whole(&self) -> bool {
        self.was_refused || (self.complete && self.tokens().total() > 0)
    }

    pub fn spend(&self, price: Option<&Price>) -> Spend {
        if self.was_refused {
            return Spend::default();
        }
        let tokens = self.tokens();
        let kept_an_hour = self.count("cache_creation.ephemeral_1h_input_tokens");
        let is_in_us = self.usage.get("inference_geo").is_some_and(|place| place == "us");
        let factor = if is_in_us { US_INFERENCE } else { 1.0 };
        let listed = price.map(|price| {
            (price.of(&tokens) + price.hour_cache_surcharge(&tokens, kept_an_hour)) * factor
        });
        Spend::of_call(tokens, self.reported_cost().or(listed).filter(|_| self.is_whole()))
    }

    /// The cost that the provider reports. With the user's own key behind OpenRouter, `cost` is only its fee.
    fn reported_cost(&self) -> Option<f64> {
        let behind = match self.usage.get("is_byok") {
            Some(Value::Bool(true)) => {
                self.usage.get("cost_details")?["upstream_inference_cost"].as_f64()?
            }
            _ => 0.0,
        };
        Some(self.usage.get("cost")?.as_f64()? + behind).filter(|usd| *usd >= 0.0)
    }

    fn count(&self, path: &str) -> u64 {
        let within = |usage: &serde_json::Map<String, Value>| {
            let value = match path.split_once('.') {
                Some((object, field)) => usage.get(object).map(|object| &object[field]),
                None => usage.get(path),
            };
            value.map_or(0, json::count)
        };
        // Anthropic's totals leave out the passes in which it compacts the conversation.
        let passes = self.usage.get("iterations").and_then(Value::as_array).into_iter().flatten();
        within(&self.usage).max(passes.filter_map(Value::as_object).map(within).sum())
    }

    fn tokens(&self) -> Tokens {
        let count = |path| self.count(path);
        match self.wire {
            Wire::Chat => Tokens {
                input: count("prompt_tokens"),
                cached: count("prompt_tokens_details.cached_tokens")
                    .max(count("prompt_cache_hit_tokens")),
                cache_write: count("prompt_tokens_details.cache_write_tokens"),
                // Some servers count reasoning in the total alone.
                output: count("completion_tokens")
                    .max(count("total_tokens").saturating_sub(count("prompt_tokens"))),
                reasoning: count("completion_tokens_details.reasoning_tokens"),
            },
            Wire::Responses => Tokens {
                input: count("input_tokens"),
                cached: count("input_tokens_details.cached_tokens"),
                cache_write: count("input_tokens_details.cache_write_tokens"),
                output: count("output_tokens"),
                reasoning: count("output_tokens_details.reasoning_tokens"),
            },
            Wire::Anthropic => Tokens {
                input: count("input_tokens")
                    + count("cache_read_input_tokens")
                    + count("cache_creation_input_tokens"),
                cached: count("cache_read_input_tokens"),
                cache_write: count("cache_creation_input_tokens"),
                output: count("output_tokens"),
                reasoning: count("output_tokens_details.thinking_tokens"),
            },
            Wire::Gemini => Tokens {
                input: count("promptTokenCount") + count("toolUsePromptTokenCount"),
                cached: count("cachedContentTokenCount"),
                cache_write: 0,
                output: count("candidatesTokenCount") + count("thoughtsTokenCount"),
                reasoning: count("thoughtsTokenCount"),
            },
        }
    }
}

/// Whether a part of an event has any text, other than the labels that an empty part has too.
fn has_content(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(has_content),
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| name != "role" && name != "type" && has_content(field)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_that_is_reported_three_times_counts_once() {
        let mut meter = Meter::new(Wire::Anthropic);
        meter.read_lines(
            br#"data: {"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":90,"output_tokens":1}}}
data: {"type":"message_delta","usage":{"input_tokens":null,"output_tokens":20}}
data: {"type":"message_delta","usage":{"input_tokens":10,"output_tokens":30}}"#,
        );
        let price = Price::Fixed(toml::from_str("input = 1e6\noutput = 1e6").unwrap());
        let usd = meter.spend(Some(&price)).usd();
        assert_eq!(usd, None, "a call that has not ended has no known cost");
        meter.read_lines(b"data: {\"type\":\"message_stop\"}\r\n");
        let spend = meter.spend(Some(&price));
        assert_eq!((spend.tokens.input, spend.tokens.cached, spend.tokens.output), (100, 90, 30));
        assert_eq!(spend.usd(), Some(130.0));
    }

    fn read(wire: Wire, event: &str) -> Meter {
        let mut meter = Meter::new(wire);
        meter.read(&serde_json::from_str(event).unwrap());
        meter
    }

    #[test]
    fn a_keep_alive_is_no_news_in_any_form() {
        for (wire, event, is_news) in [
            (
                Wire::Chat,
                r#"{"choices": [{"delta": {"role": "assistant", "content": ""}}]}"#,
                false,
            ),
            (Wire::Chat, r#"{"choices": [], "usage": {"prompt_tokens": 1}}"#, false),
            (Wire::Chat, r#"{"choices": [{"delta": {"reasoning_content": "So"}}]}"#, true),
            (Wire::Anthropic, r#"{"type": "ping"}"#, false),
            (Wire::Anthropic, r#"{"delta": {"type": "text_delta", "text": ""}}"#, false),
            (Wire::Anthropic, r#"{"delta": {"type": "text_delta", "text": "So"}}"#, true),
            (
                Wire::Responses,
                r#"{"type": "response.in_progress", "response": {"id": "r", "output": []}}"#,
                false,
            ),
            (Wire::Responses, r#"{"type": "response.output_text.delta", "delta": "So"}"#, true),
            (Wire::Gemini, r#"{"candidates": [{"content": {"parts": [{"text": ""}]}}]}"#, false),
            (Wire::Gemini, r#"{"candidates": [{"content": {"parts": [{"text": "So"}]}}]}"#, true),
        ] {
            assert_eq!(read(wire, event).has_news, is_news, "{event}");
        }
    }

    #[test]
    fn costs_beside_the_usual_fields_count() {
        let price =
            Price::Fixed(toml::from_str("input = 1e6\noutput = 0\ncache_write = 1.25e6").unwrap());
        let usd = |wire, event| read(wire, event).spend(Some(&price)).usd();
        let own_key = r#"{"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1, "cost": 0.5,
            "is_byok": true, "cost_details": {"upstream_inference_cost": 10}}}"#;
        let hour = r#"{"type": "message_stop", "usage": {"cache_creation_input_tokens": 8,
            "cache_creation": {"ephemeral_1h_input_tokens": 4}}}"#;
        let compacted = r#"{"type": "message_stop", "usage": {"input_tokens": 2,
            "iterations": [{"input_tokens": 90}, {"input_tokens": 2}]}}"#;
        assert_eq!(usd(Wire::Chat, own_key), Some(10.5));
        let in_us =
            r#"{"type": "message_stop", "usage": {"input_tokens": 10, "inference_geo": "us"}}"#;
        assert_eq!(usd(Wire::Anthropic, in_us), Some(11.0));
        assert_eq!(usd(Wire::Anthropic, hour), Some(13.0));
        assert_eq!(usd(Wire::Anthropic, compacted), Some(92.0));
    }

    #[test]
    fn only_an_error_that_comes_first_is_free() {
        let error = r#"{"type": "error", "error": {"type": "overloaded_error"}}"#;
        assert_eq!(read(Wire::Anthropic, error).spend(None), Spend::default());
        let mut begun = read(Wire::Anthropic, r#"{"type": "content_block_start"}"#);
        begun.read(&serde_json::from_str(error).unwrap());
        assert_eq!((begun.spend(None).calls, begun.is_whole()), (1, false));
    }

    #[test]
    fn a_reply_that_the_provider_gave_up_on_is_no_answer() {
        for reason in ["error", "abort", "insufficient_system_resource"] {
            let meter =
                read(Wire::Chat, &format!(r#"{{"choices": [{{"finish_reason": "{reason}"}}]}}"#));
            assert!(meter.error.is_some() && !meter.complete);
        }
    }
}
