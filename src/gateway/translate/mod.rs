//! Lets a program that speaks one wire format use a model that speaks another. The call itself goes
//! through the gateway like any other, so it is retried, metered and capped there.

mod anthropic;
mod chat;
mod dialogue;
mod responses;
mod server_format;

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
use self::server_format::ServerFormat;
use crate::gateway::model::client::{CallError, Client, Part, Reply};
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Effort, Endpoint, Wire};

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
    let mut server: Box<dyn ServerFormat> = match wire {
        Wire::Responses => Box::<responses::Responses>::default(),
        Wire::Anthropic => Box::<anthropic::Messages>::default(),
        Wire::Chat | Wire::Gemini => Box::new(chat::Chat),
    };
    let mut dialogue = Dialogue::default();
    let body = serde_json::from_slice(body).unwrap_or(Value::Null);
    let read = match body {
        Value::Object(_) => server.read(&body, &mut dialogue),
        _ => Err("the request is no JSON object".to_owned()),
    };
    let limit_names = ["max_output_tokens", "max_completion_tokens", "max_tokens"];
    let asked_limit = limit_names.iter().find_map(|name| body[*name].as_u64());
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
            if streams && part == Part::Text {
                sender.send(Piece::Text(piece.to_owned())).ok();
            }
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
        let reply = reply.map(|reply| memory.keep(reply)).map_err(&explain);
        sender.send(Piece::End(Box::new(reply))).ok();
    });
    // The status is sent only after the first piece, so that an early failure gets an error status.
    let first = pieces.recv().await;
    if let Some(Piece::End(end)) = &first {
        match &**end {
            Ok(reply) if !streams => return Json(server.finish(reply).1).into_response(),
            Err(error) if !streams || failure_event(&*server, error).is_none() => {
                return refusal(error);
            }
            _ => {}
        }
    }
    let pieces =
        stream::iter(first).chain(stream::poll_fn(move |context| pieces.poll_recv(context)));
    let chunks = pieces.map(move |piece| match piece {
        Piece::Text(text) => Ok(encode(&server.text(&text))),
        Piece::End(end) => match *end {
            Ok(reply) => Ok(encode(&server.finish(&reply).0)),
            // Other failures break the connection, after which every client tries again.
            Err(error) => {
                failure_event(&*server, &error).map(|event| encode(&[event])).ok_or(error.message)
            }
        },
    });
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}

fn effort_of(body: &Value) -> Effort {
    let places = ["/reasoning_effort", "/reasoning/effort", "/output_config/effort"];
    let named = places.iter().find_map(|place| body.pointer(place)?.as_str()?.parse().ok());
    let has_budget = body["thinking"]["budget_tokens"].is_u64();
    named.unwrap_or(if has_budget { Effort::High } else { Effort::Off })
}

fn encode(events: &[Value]) -> String {
    let encoded = events.iter().map(|event| match (event["type"].as_str(), event.as_str()) {
        (Some(name), _) => format!("event: {name}\ndata: {event}\n\n"),
        (None, Some(marker)) => format!("data: {marker}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    });
    encoded.collect()
}

/// An error as JSON. A full context gets the words by which agent programs recognize it, and then compact.
fn error_object(error: &CallError) -> Value {
    let is_full = error.failure == Failure::ContextFull;
    let code = is_full.then_some("context_length_exceeded");
    let opening = if is_full { "prompt is too long for the context window: " } else { "" };
    let message = format!("{opening}{}", error.message);
    json!({"type": "invalid_request_error", "code": code, "message": message})
}

fn failure_event(server: &dyn ServerFormat, error: &CallError) -> Option<Value> {
    server.failure_event(&error_object(error)).filter(|_| error.failure == Failure::ContextFull)
}

fn refusal(error: &CallError) -> Response {
    let status = match error.failure {
        Failure::Key => StatusCode::UNAUTHORIZED,
        Failure::Quota => StatusCode::PAYMENT_REQUIRED,
        Failure::Account => StatusCode::FORBIDDEN,
        Failure::NotFound => StatusCode::NOT_FOUND,
        Failure::RateLimit => StatusCode::TOO_MANY_REQUESTS,
        Failure::Unavailable => StatusCode::BAD_GATEWAY,
        Failure::ContextFull | Failure::Refused | Failure::BadRequest => StatusCode::BAD_REQUEST,
    };
    (status, Json(json!({"type": "error", "error": error_object(error)}))).into_response()
}
