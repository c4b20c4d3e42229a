//! Reads a response as it passes: the tokens used, whether it came to its end, and any error in it.

use serde_json::Value;

use crate::model::{Price, Spend, Tokens, Wire};

pub(super) struct Meter {
    wire: Wire,
    /// The latest value of each usage field. Providers repeat running totals, so none is added up.
    usage: serde_json::Map<String, Value>,
    /// The model has said why it stopped.
    pub complete: bool,
    pub saw_done_marker: bool,
    pub saw_event: bool,
    pub error: Option<String>,
}

impl Meter {
    pub fn new(wire: Wire) -> Self {
        Self {
            wire,
            usage: Default::default(),
            complete: false,
            saw_done_marker: false,
            saw_event: false,
            error: None,
        }
    }

    /// Takes whole lines of a stream of server-sent events.
    pub fn read_lines(&mut self, lines: &[u8]) {
        for data in
            lines.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"))
        {
            if data.trim_ascii() == b"[DONE]" {
                (self.complete, self.saw_done_marker, self.saw_event) = (true, true, true);
            } else if let Ok(event) = serde_json::from_slice(data) {
                self.read(&event);
            }
        }
    }

    pub fn read(&mut self, event: &Value) {
        self.saw_event = true;
        let kind = event["type"].as_str().unwrap_or_default();
        if !event["error"].is_null() || matches!(kind, "error" | "response.failed") {
            let error = [&event["error"], &event["response"]["error"], event]
                .into_iter()
                .find(|error| !error.is_null());
            self.error = error.map(Value::to_string);
        }
        let places = [
            &event["usage"],
            &event["message"]["usage"],
            &event["response"]["usage"],
            &event["usageMetadata"],
        ];
        let fields = places.into_iter().filter_map(Value::as_object).flatten();
        self.usage.extend(
            fields
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        let is_given = |reason: &Value| reason.as_str().is_some_and(|reason| !reason.is_empty());
        self.complete |= match self.wire {
            Wire::Chat => is_given(&event["choices"][0]["finish_reason"]),
            Wire::Responses => matches!(kind, "response.completed" | "response.incomplete"),
            Wire::Anthropic => kind == "message_stop",
            Wire::Gemini => {
                is_given(&event["candidates"][0]["finishReason"])
                    || is_given(&event["promptFeedback"]["blockReason"])
            }
        };
    }

    /// The cost is known only once the call is complete and has reported its usage.
    pub fn spend(&self, price: Option<&Price>) -> Spend {
        let tokens = self.tokens();
        let usd =
            self.usage.get("cost").and_then(Value::as_f64).or_else(|| Some(price?.of(&tokens)));
        Spend::of_call(tokens, usd.filter(|_| self.complete && !self.usage.is_empty()))
    }

    fn tokens(&self) -> Tokens {
        let count = |path: &str| {
            let value = match path.split_once('.') {
                Some((object, field)) => self.usage.get(object).map(|object| &object[field]),
                None => self.usage.get(path),
            };
            value.and_then(Value::as_u64).unwrap_or(0).min(u32::MAX.into())
        };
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
        let price: Price = toml::from_str("input = 1e6\noutput = 1e6").unwrap();
        assert_eq!(
            meter.spend(Some(&price)).usd(),
            None,
            "a call that has not ended has no known cost"
        );
        meter.read_lines(b"data: {\"type\":\"message_stop\"}\r\n");
        let spend = meter.spend(Some(&price));
        assert_eq!(
            (spend.tokens.input, spend.tokens.cached, spend.tokens.output, spend.usd()),
            (100, 90, 30, Some(130.0))
        );
    }
}
