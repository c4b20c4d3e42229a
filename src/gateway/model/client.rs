//! One model call through the gateway, on any wire format.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, JsonSpec,
    MessageContent, ReasoningEffort, StopReason, StreamEnd, ToolCall, Usage,
};
use genai::resolver::AuthData;
use genai::{ModelIden, ServiceTarget};
use serde_json::{Value, json};

use super::call_pieces::CallPieces;
use super::failure::{self, Failure};
use super::{Answer, Effort, Endpoint, Question, Tokens, Wire, without_draft};
use crate::base::error::{Error, Result, with_causes};
use crate::base::json::items;
use crate::base::store::hash::Key;
use crate::base::store::lock::lock;

pub struct Client {
    client: genai::Client,
    endpoint: Endpoint,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Text,
    Reasoning,
}

pub struct Reply {
    pub text: String,
    pub reasoning: Option<String>,
    pub calls: Vec<ToolCall>,
    /// The reply as it must be sent back, thinking signatures included.
    pub message: ChatMessage,
    pub stop: StopReason,
    pub usage: Option<Usage>,
}

#[derive(Debug)]
pub struct CallError {
    pub failure: Failure,
    pub message: String,
    /// Whether the connection broke, as opposed to an answer that could not be used. Asking again may help.
    pub is_cut: bool,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        // The gateway is plain HTTP on loopback, so neither a proxy nor certificates are needed.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build();
        let http = http.map_err(|error| Error::fatal(with_causes(&error)))?;
        let client = genai::Client::builder().with_reqwest(http).build();
        Ok(Self { client: client.map_err(|error| Error::fatal(error.to_string()))?, endpoint })
    }

    /// Asks one question, at temperature zero and unstreamed.
    pub async fn ask(&self, question: &Question<'_>) -> Result<Answer, CallError> {
        let Endpoint { wire, provider, output_tokens, .. } = &self.endpoint;
        let limit = output_tokens.unwrap_or(u32::MAX).min(question.output_tokens);
        // Anthropic's thinking rules out a temperature, and Gemini's is on anyway.
        let is_openai_like = matches!(wire, Wire::Chat | Wire::Responses);
        let effort = question.effort.filter(|_| is_openai_like).unwrap_or(Effort::Off);
        let mut options = self
            .options(effort)
            .with_temperature(0.0)
            .with_max_tokens(limit)
            .with_capture_raw_body(true);
        let has_schemas = ["openai", "anthropic", "google"].contains(&provider.as_str());
        if let Some(schema) = question.schema.clone().filter(|_| has_schemas) {
            options = options.with_response_format(JsonSpec::new("verdict", schema));
        }
        if self.needs_cache_key() && !question.material.is_empty() {
            options = options.with_prompt_cache_key(Key::of([question.material]).finish());
        }
        let response =
            self.client.exec_chat(self.target(), question.request(*wire), Some(&options)).await?;
        if response.captured_raw_body.as_ref().is_some_and(was_filtered) {
            let message = "a content filter ended the reply".to_owned();
            return Err(CallError { failure: Failure::Refused, message, is_cut: false });
        }
        let text = response.content.joined_texts().map(|text| without_draft(&text));
        Ok(Answer {
            text: text.filter(|text| !text.trim().is_empty()),
            reasoning: response.reasoning_content,
            is_cut_off: matches!(response.stop_reason, Some(StopReason::MaxTokens(_))),
        })
    }

    /// Whether the model is one of OpenAI's newer ones, for which the library turns caching off without a key.
    fn needs_cache_key(&self) -> bool {
        self.endpoint.id.starts_with("gpt-") && !self.endpoint.id.starts_with("gpt-oss")
    }

    /// Streams a reply. `on_piece` gets each piece of it as it arrives.
    pub async fn stream(
        &self,
        mut request: ChatRequest,
        effort: Effort,
        on_piece: impl Fn(Part, &str),
    ) -> Result<Reply, CallError> {
        let wire = self.endpoint.wire;
        let frames = Arc::new(Mutex::new(Frames::default()));
        let seen = Arc::clone(&frames);
        let mut options = self
            .options(effort)
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(true)
            .with_raw_frame_fn(move |_, frame| lock(&seen).add(&frame.json().unwrap_or_default()));
        if self.needs_cache_key() {
            options = options.with_prompt_cache_key(Key::of([&self.endpoint.token]).finish());
        }
        match wire {
            // Anthropic caches only up to a mark, and each turn repeats all earlier ones.
            Wire::Anthropic => {
                if let Some(last) = request.messages.pop() {
                    request.messages.push(last.with_options(CacheControl::Ephemeral));
                }
            }
            // Asking for reasoning summaries, as the library would, needs a verified organisation.
            Wire::Responses => {
                let reasoning =
                    if effort == Effort::Off { json!({}) } else { json!({"effort": effort}) };
                // Tools are strict by default, which makes every argument required.
                request.tools.iter_mut().flatten().for_each(|tool| tool.strict = Some(false));
                options = options.with_extra_body(json!({"reasoning": reasoning}));
            }
            Wire::Chat | Wire::Gemini => {}
        }
        let mut stream =
            self.client.exec_chat_stream(self.target(), request, Some(&options)).await?.stream;
        while let Some(event) = stream.next().await {
            match event? {
                ChatStreamEvent::Chunk(chunk) if !chunk.content.is_empty() => {
                    on_piece(Part::Text, &chunk.content)
                }
                ChatStreamEvent::ReasoningChunk(chunk) if !chunk.content.is_empty() => {
                    on_piece(Part::Reasoning, &chunk.content)
                }
                ChatStreamEvent::End(end) => {
                    let mut frames = lock(&frames);
                    let mut reply = Reply::new(end, (wire == Wire::Chat).then(|| frames.calls()));
                    if frames.was_filtered {
                        reply.stop = StopReason::ContentFilter("content_filter".to_owned());
                    }
                    return Ok(reply);
                }
                _ => {}
            }
        }
        let message = "the model's reply was not a whole stream".to_owned();
        Err(CallError { failure: Failure::Unavailable, message, is_cut: false })
    }

    fn options(&self, effort: Effort) -> ChatOptions {
        // Some effort is always given, or the library reads one from a name such as `qwen3-max`.
        let effort = match (effort, self.endpoint.wire) {
            (Effort::Off, Wire::Chat | Wire::Responses) => ReasoningEffort::Budget(0),
            (Effort::Off, _) => ReasoningEffort::Zero,
            (Effort::Minimal, _) => ReasoningEffort::Minimal,
            (Effort::Low, _) => ReasoningEffort::Low,
            (Effort::Medium, _) => ReasoningEffort::Medium,
            (Effort::High, _) => ReasoningEffort::High,
            (Effort::Xhigh, _) => ReasoningEffort::XHigh,
            (Effort::Max, _) => ReasoningEffort::Max,
        };
        ChatOptions { max_tokens: self.endpoint.output_tokens, ..ChatOptions::default() }
            .with_reasoning_effort(effort)
    }

    fn target(&self) -> ServiceTarget {
        let adapter = match self.endpoint.wire {
            Wire::Chat => AdapterKind::OpenAI,
            Wire::Responses => AdapterKind::OpenAIResp,
            Wire::Anthropic => AdapterKind::Anthropic,
            Wire::Gemini => AdapterKind::Gemini,
        };
        let url = format!("{}/v1/", self.endpoint.origin);
        ServiceTarget {
            endpoint: genai::resolver::Endpoint::from_owned(url),
            auth: AuthData::from_single(&self.endpoint.token),
            model: ModelIden::new(adapter, self.endpoint.id.as_str()),
        }
    }
}

impl Reply {
    pub fn tokens(&self) -> Tokens {
        let count = |tokens: Option<i32>| u64::try_from(tokens.unwrap_or(0)).unwrap_or(0);
        let usage = self.usage.clone().unwrap_or_default();
        let input = usage.prompt_tokens_details.unwrap_or_default();
        Tokens {
            input: count(usage.prompt_tokens),
            cached: count(input.cached_tokens),
            cache_write: count(input.cache_creation_tokens),
            output: count(usage.completion_tokens),
            reasoning: count(usage.completion_tokens_details.unwrap_or_default().reasoning_tokens),
        }
    }

    fn new(end: StreamEnd, own_calls: Option<Vec<ToolCall>>) -> Self {
        let mut parts = end.captured_content.map(MessageContent::into_parts).unwrap_or_default();
        if let Some(calls) = own_calls {
            parts.retain(|part| !matches!(part, ContentPart::ToolCall(_)));
            parts.extend(calls.into_iter().map(ContentPart::ToolCall));
        }
        let mut content = MessageContent::from_parts(parts);
        let text = content.joined_texts().unwrap_or_default();
        let calls = content.clone().into_tool_calls();
        // Servers reject a history that holds arguments which are not an object.
        for call in calls_in(&mut content).filter(|call| !call.fn_arguments.is_object()) {
            call.fn_arguments = json!({});
        }
        let reasoning = end.captured_reasoning_content;
        let unsent = reasoning.clone().filter(|_| !content.contains_reasoning_content());
        Self {
            text,
            calls,
            message: ChatMessage::assistant(content).with_reasoning_content(unsent),
            reasoning,
            stop: end.captured_stop_reason.unwrap_or(StopReason::Other(String::new())),
            usage: end.captured_usage,
        }
    }
}

pub fn calls_in(content: &mut MessageContent) -> impl Iterator<Item = &mut ToolCall> {
    content.iter_mut().filter_map(|part| match part {
        ContentPart::ToolCall(call) => Some(call),
        _ => None,
    })
}

/// What the library does not read rightly from a stream's frames.
#[derive(Default)]
struct Frames {
    calls: CallPieces,
    was_filtered: bool,
}

impl Frames {
    fn add(&mut self, frame: &Value) {
        items(&frame["choices"][0]["delta"]["tool_calls"]).for_each(|piece| self.calls.add(piece));
        self.was_filtered |= was_filtered(&frame["response"]);
    }

    fn calls(&mut self) -> Vec<ToolCall> {
        let calls = self.calls.take().into_iter().map(|call| ToolCall {
            call_id: call.id,
            fn_name: call.name,
            fn_arguments: serde_json::from_str(&call.arguments)
                .unwrap_or_else(|_| call.arguments.into()),
            thought_signatures: None,
        });
        calls.collect()
    }
}

/// Whether a content filter ended a reply of the Responses API. The library takes that for the output limit.
fn was_filtered(response: &Value) -> bool {
    response["incomplete_details"]["reason"] == "content_filter"
}

impl From<genai::Error> for CallError {
    fn from(error: genai::Error) -> Self {
        let (status, body) = status_and_body(&error);
        let is_cut = status.is_none() && matches!(error, genai::Error::WebStream { .. });
        Self { failure: failure::classify(status, &body), message: failure::gist(&body), is_cut }
    }
}

fn status_and_body(error: &genai::Error) -> (Option<u16>, String) {
    use genai::webc::Error::ResponseFailedStatus;
    match error {
        genai::Error::HttpError { status, body, .. }
        | genai::Error::WebModelCall {
            webc_error: ResponseFailedStatus { status, body, .. },
            ..
        } => (Some(status.as_u16()), body.clone()),
        genai::Error::WebStream { error: inner, cause, .. } => {
            inner.downcast_ref().map_or_else(|| (None, cause.clone()), status_and_body)
        }
        genai::Error::ChatResponse { body, .. } => (None, body.to_string()),
        // This error's own message quotes the whole request, whose words must not decide the kind of failure.
        genai::Error::ChatResponseGeneration { cause, .. } => (None, cause.clone()),
        other => (None, other.to_string()),
    }
}
