//! The four wire formats, from the server's side. Every reply reports 100 tokens of input, 40 of
//! them cached, and 10 of output.

use serde_json::{Value, json};

use super::{Reply, Request};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

enum Content {
    Text(String),
    Call { id: String, name: String, arguments: String },
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text).collect(),
        Value::Object(part) => {
            let fields = ["text", "content", "parts", "output", "response", "error"];
            fields.iter().find_map(|field| part.get(*field)).map(text).unwrap_or_default()
        }
        _ => String::new(),
    }
}

impl Wire {
    pub fn of(path: &str) -> Self {
        match path.trim_end_matches("?beta=true").rsplit('/').next().unwrap_or_default() {
            "completions" => Self::Chat,
            "responses" => Self::Responses,
            "messages" => Self::Anthropic,
            last if last.ends_with("awPredict") => Self::Anthropic,
            _ => Self::Gemini,
        }
    }

    /// The system prompt, the user's first message, the tool results and the tools' names.
    pub fn decode(self, body: &Value) -> (String, String, Vec<String>, Vec<String>) {
        let messages: Vec<_> =
            ["messages", "input", "contents"].iter().flat_map(|key| items(&body[key])).collect();
        let by = |role: &'static str| messages.iter().copied().filter(move |m| m["role"] == role);
        let beside = ["system", "instructions", "systemInstruction"].map(|key| &body[key]);
        let system: String = by("system").chain(by("developer")).chain(beside).map(text).collect();
        // Some programs send their harness as the user's words, before or after the assignment.
        let from_user = by("user").flat_map(|m| match m.get("content").unwrap_or(&m["parts"]) {
            Value::Array(parts) => parts.iter().map(text).collect(),
            whole => vec![text(whole)],
        });
        // Translation joins them with it.
        let from_user = from_user.flat_map(|words: String| {
            let ends = ["</system-reminder>", "</environment_context>"]
                .map(|end| words.rfind(end).map(|at| at + end.len()));
            let (before, after) = words.split_at(ends.into_iter().flatten().max().unwrap_or(0));
            let after = if before.is_empty() { after } else { after.trim_start() };
            [before, after].map(str::to_owned).into_iter().filter(|part| !part.is_empty())
        });
        let injected = ["<system-reminder>", "# AGENTS.md instructions", "<environment_context>"];
        let (harness, prompts): (Vec<_>, Vec<_>) =
            from_user.partition(|words| injected.iter().any(|start| words.starts_with(start)));
        let parts = || messages.iter().flat_map(|m| items(&m["content"]).chain(items(&m["parts"])));
        let results: Vec<_> = match self {
            Self::Chat => by("tool").collect(),
            Self::Responses => {
                messages.iter().copied().filter(|m| m["type"] == "function_call_output").collect()
            }
            Self::Anthropic => parts().filter(|part| part["type"] == "tool_result").collect(),
            Self::Gemini => parts().filter_map(|part| part.get("functionResponse")).collect(),
        };
        let tools = items(&body["tools"])
            .flat_map(|tool| [tool].into_iter().chain(items(&tool["functionDeclarations"])));
        let names = tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str());
        (
            system + &harness.concat(),
            prompts.into_iter().next().unwrap_or_default(),
            results.into_iter().map(text).collect(),
            names.map(str::to_owned).collect(),
        )
    }

    pub fn encode(self, request: &Request, reply: Reply) -> String {
        let (reply, at_limit, is_cut) = match reply {
            Reply::AtLimit(reply) => (*reply, true, false),
            Reply::Cut(reply) => (*reply, false, true),
            Reply::Costing(tokens, reply) => {
                let billed = format!("\"completion_tokens\":{tokens}");
                return self.encode(request, *reply).replace("\"completion_tokens\":10", &billed);
            }
            reply => (reply, false, false),
        };
        let id = format!("call_{}", request.results.len());
        let content = match reply {
            Reply::Say(text) => Content::Text(text),
            Reply::Call(name, arguments) => Content::Call { id, name: name.into(), arguments },
            Reply::Shell(command) => {
                let (name, arguments) = request.shell_call(&command);
                Content::Call { id, name, arguments }
            }
            _ => unreachable!("these have no body"),
        };
        let mut events = match self {
            Self::Chat => chat(&content, at_limit),
            Self::Responses => responses(&content, at_limit),
            Self::Anthropic => anthropic(&content, at_limit, request.number),
            Self::Gemini => gemini(&content, at_limit),
        };
        if self == Self::Chat && request.body["stream"] != true {
            let message = &events[0]["choices"][0]["delta"];
            let choice = json!({"index": 0, "message": message, "finish_reason": events[1]["choices"][0]["finish_reason"]});
            let whole = json!({"choices": [choice], "usage": events[2]["usage"]}).to_string();
            return if is_cut { whole[..whole.len() / 2].to_owned() } else { whole };
        }
        if let (Self::Anthropic, Content::Text(text), false) =
            (self, &content, request.body["stream"] == true)
        {
            let mut message = events[0]["message"].take();
            message["content"] = json!([{"type": "text", "text": text}]);
            message["stop_reason"] = events[4]["delta"]["stop_reason"].take();
            message["usage"]["output_tokens"] = json!(10);
            return message.to_string();
        }
        if self == Self::Responses && request.body["stream"] != true {
            return events.last().unwrap()["response"].to_string();
        }
        if request.path.ends_with(":generateContent") {
            events[1]["candidates"][0]["content"] = events[0]["candidates"][0]["content"].take();
            return events[1].to_string();
        }
        if is_cut {
            events.truncate(events.len() / 2);
        }
        let lines = events.iter().map(|event| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        });
        let end = (self == Self::Chat && !is_cut).then(|| "data: [DONE]\n\n".to_owned());
        lines.chain(end).collect()
    }
}

fn chat(content: &Content, at_limit: bool) -> Vec<Value> {
    let (delta, reason) = match content {
        Content::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Content::Call { id, name, arguments } => {
            let function = json!({"name": name, "arguments": arguments});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let reason = if at_limit { "length" } else { reason };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110,
        "prompt_tokens_details": {"cached_tokens": 40}});
    let chunk = |choices: Value, usage: Value| json!({"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, "usage": usage});
    vec![
        chunk(json!([{"index": 0, "delta": delta}]), Value::Null),
        chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}]), Value::Null),
        chunk(json!([]), usage),
    ]
}

fn responses(content: &Content, at_limit: bool) -> Vec<Value> {
    let (opened, kind, delta, item) = match content {
        Content::Text(text) => {
            let opened =
                json!({"type": "message", "id": "msg_1", "role": "assistant", "content": []});
            let mut item = opened.clone();
            item["content"] = json!([{"type": "output_text", "text": text, "annotations": []}]);
            (opened, "response.output_text.delta", text, item)
        }
        Content::Call { id, name, arguments } => {
            let opened = json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": ""});
            let mut item = opened.clone();
            item["arguments"] = json!(arguments);
            (opened, "response.function_call_arguments.delta", arguments, item)
        }
    };
    let status = if at_limit { "incomplete" } else { "completed" };
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 40}});
    let response = json!({"id": "resp_1", "model": "m", "status": status, "output": [item], "usage": usage,
        "incomplete_details": at_limit.then(|| json!({"reason": "max_output_tokens"}))});
    let part = json!({"type": "output_text", "text": "", "annotations": []});
    let part = matches!(content, Content::Text(_)).then(|| json!({"type": "response.content_part.added", "output_index": 0, "content_index": 0, "item_id": item["id"], "part": part}));
    let opening = [
        json!({"type": "response.created", "response": {"id": "resp_1", "model": "m", "status": "in_progress", "output": []}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": opened}),
    ];
    let rest = [
        json!({"type": kind, "output_index": 0, "content_index": 0, "item_id": item["id"], "delta": delta}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": format!("response.{status}"), "response": response}),
    ];
    opening.into_iter().chain(part).chain(rest).collect()
}

/// Claude Code joins replies that have the same id, so each has its `number`.
fn anthropic(content: &Content, at_limit: bool, number: usize) -> Vec<Value> {
    let (block, delta, reason) = match content {
        Content::Text(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Content::Call { id, name, arguments } => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": arguments}),
            "tool_use",
        ),
    };
    let reason = if at_limit { "max_tokens" } else { reason };
    let usage = json!({"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}),
        json!({"type": "message_stop"}),
    ]
}

fn gemini(content: &Content, at_limit: bool) -> Vec<Value> {
    let part = match content {
        Content::Text(text) => json!({"text": text}),
        Content::Call { name, arguments, .. } => {
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
            json!({"functionCall": {"name": name, "args": arguments}})
        }
    };
    let reason = if at_limit { "MAX_TOKENS" } else { "STOP" };
    let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 10, "totalTokenCount": 110});
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}}], "usageMetadata": {"promptTokenCount": 100}}),
        json!({"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": reason}], "usageMetadata": usage}),
    ]
}
