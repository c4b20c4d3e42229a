//! Changes to a request that answer a server's refusal of one part of it.

use serde_json::{Value, json};

use super::request::Request;
use crate::base::json::string;
use crate::base::text::pattern;

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pattern!(
    REFUSAL,
    r"(?i)not (be )?support|n't support|unsupported|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)|extra_forbidden|deprecated|only the default"
);

pub(super) struct Amendment {
    /// What is done, in words that follow "requests go".
    pub name: &'static str,
    /// Whether an error, in lower case, asks for this.
    answers: fn(&str) -> bool,
    /// Changes a request, and says whether there was anything to change.
    pub apply: fn(&mut Request) -> bool,
    /// Whether it suits all of the model's requests, and not just this one.
    pub is_lasting: bool,
}

fn refuses(error: &str, words: &[&str]) -> bool {
    REFUSAL.is_match(error) && words.iter().any(|word| error.contains(word))
}

fn is_about_signature(error: &str) -> bool {
    error.contains("signature") && error.contains("thinking")
}

const fn lasting(
    name: &'static str,
    answers: fn(&str) -> bool,
    apply: fn(&mut Request) -> bool,
) -> Amendment {
    Amendment { name, answers, apply, is_lasting: true }
}

/// In the order in which they are tried and applied: those that keep more of a request come first.
pub(super) static AMENDMENTS: [Amendment; 16] = [
    lasting(
        "with thinking between tools, where it would be off",
        |error| error.contains("between_tools"),
        think_between_tools,
    ),
    lasting(
        "with leave to drop thinking that an edit of the history has outdated",
        is_about_signature,
        unbind_thinking,
    ),
    lasting(
        "without `block_binding`",
        |error| refuses(error, &["block_binding", BINDING_BETA]),
        |request| {
            request.remove_beta(BINDING_BETA) | request.remove_at(&["/thinking/block_binding"])
        },
    ),
    Amendment {
        name: "without earlier thinking",
        answers: is_about_signature,
        apply: drop_thinking,
        is_lasting: false,
    },
    lasting(
        "with `reasoning_content` on each earlier reply",
        |error| {
            error.contains("reasoning_content")
                && ["must be passed", "missing"].iter().any(|it| error.contains(it))
        },
        Request::fill_reasoning_content,
    ),
    lasting(
        "without `reasoning_content`",
        |error| refuses(error, &["reasoning_content"]),
        |request| request.remove_from_messages("reasoning_content"),
    ),
    lasting(
        "without `reasoning_details`",
        |error| refuses(error, &["reasoning_details"]),
        |request| request.remove_from_messages("reasoning_details"),
    ),
    lasting(
        "without `extra_content`",
        |error| refuses(error, &["extra_content"]),
        |request| request.remove_from_messages("extra_content"),
    ),
    lasting(
        "without `phase`",
        |error| refuses(error, &["phase"]),
        |request| request.remove_from_messages("phase"),
    ),
    lasting(
        "without marks for the cache",
        |error| refuses(error, &["cache_control"]),
        |request| request.remove_from_messages("cache_control"),
    ),
    lasting(
        "without a key for the cache",
        |error| refuses(error, &["prompt_cache_"]),
        |request| {
            request.remove(&["prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"])
        },
    ),
    lasting(
        "without a reply's schema",
        |error| {
            refuses(
                error,
                &["json_schema", "response_format", "output_config.format", "output format"],
            )
        },
        |request| request.remove_at(&["/response_format", "/text/format", "/output_config/format"]),
    ),
    lasting(
        "without a temperature",
        |error| refuses(error, &["temperature"]),
        |request| request.remove(&["temperature"]),
    ),
    lasting(
        "without a reasoning effort",
        |error| {
            let words = [
                "reasoning_effort",
                "reasoning.effort",
                "reasoning effort",
                "effort parameter",
                "output_config.effort",
                "thinking",
                "'reasoning'",
                "encrypted content",
            ];
            refuses(error, &words)
        },
        |request| {
            let keys = ["reasoning_effort", "reasoning", "include", "thinking", "thinkingConfig"];
            request.remove(&keys) | request.remove_at(&["/output_config/effort"])
        },
    ),
    lasting(
        "without `stream_options`",
        |error| refuses(error, &["stream_options"]),
        |request| request.remove(&["stream_options"]),
    ),
    lasting(
        "without `store`",
        |error| refuses(error, &["store"]),
        |request| request.remove(&["store"]),
    ),
];

/// Applies the first amendment that answers `error` and is not among `tried`. Gives its position.
pub(super) fn amend(request: &mut Request, error: &str, tried: &[usize]) -> Option<usize> {
    let error = error.to_lowercase();
    (0..AMENDMENTS.len()).filter(|position| !tried.contains(position)).find(|&position| {
        let Amendment { answers, apply, .. } = AMENDMENTS[position];
        answers(&error) && apply(request)
    })
}

fn thinking_type(request: &Request) -> &str {
    request.body.get("thinking").map_or("", |thinking| string(&thinking["type"]))
}

fn think_between_tools(request: &mut Request) -> bool {
    let is_off = thinking_type(request) == "disabled";
    if is_off {
        request.body.insert("thinking".to_owned(), json!({"type": "between_tools"}));
    }
    is_off
}

/// Newer Claude models bind each signature to all that came before it, and refuse a history that was edited.
fn unbind_thinking(request: &mut Request) -> bool {
    let can_unbind = matches!(thinking_type(request), "adaptive" | "enabled");
    if can_unbind {
        request.body["thinking"]["block_binding"] =
            json!({"prefix_mismatch_behavior": "drop_block"});
        request.add_beta(BINDING_BETA);
    }
    can_unbind
}

fn drop_thinking(request: &mut Request) -> bool {
    let is_thinking = |block: &Value| string(&block["type"]).ends_with("thinking");
    let mut had_any = request.remove_from_messages("reasoning_details");
    for blocks in request.messages_mut().filter_map(|it| it.get_mut("content")?.as_array_mut()) {
        had_any |= blocks.iter().any(is_thinking);
        blocks.retain(|block| !is_thinking(block));
    }
    if let Some(Value::Array(messages)) = request.body.get_mut("messages") {
        messages.retain(|message| message["content"] != json!([]));
    }
    had_any
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gateway::request::tests::request;

    /// The request after a refusal with each of `errors` in turn.
    fn amended(body: Value, errors: &[&str]) -> Request {
        let (mut request, mut tried) =
            (request("vertex/claude-x", "messages", body).unwrap(), Vec::new());
        for error in errors {
            tried.push(amend(&mut request, error, &tried).expect(error));
        }
        request
    }

    #[test]
    fn only_the_part_that_was_refused_goes() {
        let body = json!({"output_config": {"effort": "high", "format": {}}, "thinking": {"type": "disabled"}});
        let without_schema = amended(body.clone(), &["output_config.format: not supported"]).body;
        assert_eq!(without_schema["output_config"], json!({"effort": "high"}));
        let without_effort =
            amended(body.clone(), &["This model does not support the effort parameter"]).body;
        assert_eq!(without_effort["output_config"], json!({"format": {}}));
        let asked = r#""thinking.type.disabled" is not supported. Use {"type": "between_tools"}"#;
        assert_eq!(amended(body, &[asked]).body["thinking"], json!({"type": "between_tools"}));
    }

    #[test]
    fn an_outdated_signature_is_unbound_and_else_left_out() {
        let said = json!({"type": "text", "text": "So."});
        let reply =
            json!({"role": "assistant", "content": [{"type": "thinking", "signature": "s"}, said]});
        let body = json!({"thinking": {"type": "adaptive"}, "messages": [reply]});
        let outdated = "messages.1.content.0: Invalid `signature` in `thinking` block";
        let unbound = amended(body.clone(), &[outdated]);
        assert_eq!(
            unbound.body["thinking"]["block_binding"]["prefix_mismatch_behavior"],
            "drop_block"
        );
        assert_eq!(unbound.headers["anthropic-beta"], BINDING_BETA);
        assert_eq!(unbound.body["messages"][0], reply);
        let old_server = "thinking.adaptive.block_binding: Extra inputs are not permitted";
        let without = amended(body.clone(), &[outdated, old_server, outdated]);
        assert_eq!(
            (&without.body["thinking"], without.headers.get("anthropic-beta")),
            (&body["thinking"], None)
        );
        assert_eq!(without.body["messages"][0]["content"], json!([said]));
    }

    #[test]
    fn reasoning_content_is_added_or_taken_out_as_a_server_asks() {
        let with = json!({"role": "assistant", "reasoning_content": ""});
        let without = json!({"role": "assistant"});
        let wanted = "The `reasoning_content` in the thinking mode must be passed back to the API.";
        assert_eq!(amended(json!({"messages": [without]}), &[wanted]).body["messages"][0], with);
        let refused = "'messages.2' : property 'reasoning_content' is unsupported";
        assert_eq!(amended(json!({"messages": [with]}), &[refused]).body["messages"][0], without);
    }
}
