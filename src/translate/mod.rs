//! Lets a program that speaks one wire format use a model that speaks another. The call itself goes
//! through the gateway like any other, so it is retried, metered and capped there.

mod anthropic;
mod chat;
mod dialogue;
mod responses;

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::dialogue::Dialogue;
pub use self::dialogue::Memory;
use crate::model::client::{CallError, Client, Part, Reply};
use crate::model::failure::Failure;
use crate::model::{Effort, Endpoint, Wire};

/// A wire format as a server speaks it. One value serves one request.
trait Front: Send {
    /// Adds the request's messages and tools. An error says what cannot be translated.
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String>;

    /// The events for the next piece of the reply's text.
    fn text(&mut self, piece: &str) -> Vec<Value>;

    /// The last events of the stream, and the reply as it looks unstreamed.
    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value);

    /// An event for a failure, where the format's clients look for it in the stream.
    fn failure_event(&self, _error: &Value) -> Option<Value> {
        None
    }
}

enum Piece {
    Text(String),
    End(Box<Result<Reply, CallError>>),
}

/// The wire format that a path belongs to, if it is one that can be translated from.
pub fn wire_of(path: &str) -> Option<Wire> {
    match path {
        "chat/completions" => Some(Wire::Chat),
        "responses" => Some(Wire::Responses),
        "messages" => Some(Wire::Anthropic),
        _ => None,
    }
}

/// Answers a request in the format `wire`. `explain` may put an error in better words, and is kept
/// for as long as the call lasts.
pub async fn respond(
    wire: Wire,
    body: &[u8],
    mut endpoint: Endpoint,
    memory: Arc<Memory>,
    explain: impl Fn(CallError) -> CallError + Send + 'static,
) -> Response {
    let mut front: Box<dyn Front> = match wire {
        Wire::Responses => Box::<responses::Responses>::default(),
        Wire::Anthropic => Box::<anthropic::Messages>::default(),
        Wire::Chat | Wire::Gemini => Box::new(chat::Chat),
    };
    let (mut dialogue, body) =
        (Dialogue::default(), serde_json::from_slice(body).unwrap_or(Value::Null));
    let read = if body.is_object() {
        front.read(&body, &mut dialogue)
    } else {
        Err("the request is no JSON object".to_owned())
    };
    let asked_limit = ["max_output_tokens", "max_completion_tokens", "max_tokens"]
        .iter()
        .find_map(|name| body[*name].as_u64());
    // Anthropic's format must state a limit, which need not suit another maker's model.
    let asked_limit =
        asked_limit.filter(|_| wire != Wire::Anthropic).and_then(|limit| u32::try_from(limit).ok());
    endpoint.output_tokens = asked_limit.into_iter().chain(endpoint.output_tokens).min();
    let client = match read.and_then(|()| Client::new(endpoint).map_err(|error| error.message)) {
        Ok(client) => client,
        Err(message) => {
            return refusal(&CallError { failure: Failure::BadRequest, message, is_cut: false });
        }
    };
    let (request, effort, streams) =
        (dialogue.into_request(&memory), effort_of(&body), body["stream"] == true);

    let (sender, mut pieces) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let on_text = |part, piece: &str| {
            drop(
                (streams && part == Part::Text).then(|| sender.send(Piece::Text(piece.to_owned()))),
            )
        };
        let asking = async {
            let plain = dialogue::without_files(&request);
            match (client.stream(request, effort, on_text).await, plain) {
                (Err(CallError { failure: Failure::BadRequest, .. }), Some(plain)) => {
                    client.stream(plain, effort, on_text).await
                }
                (reply, _) => reply,
            }
        };
        let reply = tokio::select! {
            reply = asking => reply,
            () = sender.closed() => return,
        };
        sender
            .send(Piece::End(Box::new(reply.map(|reply| memory.keep(reply)).map_err(&explain))))
            .ok();
    });
    // The status waits for the first piece, so that a refusal can still be one.
    let first = pieces.recv().await;
    if let Some(Piece::End(end)) = &first {
        match &**end {
            Ok(reply) if !streams => return Json(front.finish(reply).1).into_response(),
            Err(error) if !streams || failure_event(&*front, error).is_none() => {
                return refusal(error);
            }
            _ => {}
        }
    }
    let pieces =
        stream::iter(first).chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
    let chunks = pieces.map(move |piece| match piece {
        Piece::Text(text) => Ok(encode(&front.text(&text))),
        Piece::End(end) => match *end {
            Ok(reply) => Ok(encode(&front.finish(&reply).0)),
            // A broken connection is what every client retries.
            Err(error) => {
                failure_event(&*front, &error).map(|event| encode(&[event])).ok_or(error.message)
            }
        },
    });
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}

fn effort_of(body: &Value) -> Effort {
    let places = ["/reasoning_effort", "/reasoning/effort", "/output_config/effort"];
    let named = places.iter().find_map(|place| body.pointer(place)?.as_str()?.parse().ok());
    named.unwrap_or(if body["thinking"]["budget_tokens"].is_u64() {
        Effort::High
    } else {
        Effort::Off
    })
}

fn encode(events: &[Value]) -> String {
    let encoded = events.iter().map(|event| match (event["type"].as_str(), event.as_str()) {
        (Some(name), _) => format!("event: {name}\ndata: {event}\n\n"),
        (None, Some(marker)) => format!("data: {marker}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    });
    encoded.collect()
}

/// In the words by which agent programs know a full context, and then compact it.
fn error_object(error: &CallError) -> Value {
    let (code, message) = match error.failure {
        Failure::ContextFull => (
            Some("context_length_exceeded"),
            format!("prompt is too long for the context window: {}", error.message),
        ),
        _ => (None, error.message.clone()),
    };
    json!({"type": "invalid_request_error", "code": code, "message": message})
}

fn failure_event(front: &dyn Front, error: &CallError) -> Option<Value> {
    front.failure_event(&error_object(error)).filter(|_| error.failure == Failure::ContextFull)
}

fn refusal(error: &CallError) -> Response {
    let status = match error.failure {
        Failure::Key => StatusCode::UNAUTHORIZED,
        Failure::Quota => StatusCode::PAYMENT_REQUIRED,
        Failure::NotFound => StatusCode::NOT_FOUND,
        Failure::RateLimit => StatusCode::TOO_MANY_REQUESTS,
        Failure::Unavailable => StatusCode::BAD_GATEWAY,
        Failure::ContextFull | Failure::Refused | Failure::BadRequest => StatusCode::BAD_REQUEST,
    };
    (status, Json(json!({"type": "error", "error": error_object(error)}))).into_response()
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:024x}", fastrand::u128(..1 << 96))
}

/// As the model wrote them, also if they are no JSON: the agent is the one to tell it so.
fn arguments_of(call: &genai::chat::ToolCall) -> String {
    call.fn_arguments.as_str().map_or_else(|| call.fn_arguments.to_string(), str::to_owned)
}
