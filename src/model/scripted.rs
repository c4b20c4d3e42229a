//! A model whose replies come from a function, served as chat completions on loopback.

use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::error::{At, Result};
use crate::json::items;

/// What a script sees of a request.
pub struct Conversation {
    /// The first message from the user.
    pub prompt: String,
    /// The tool results so far, in order.
    pub results: Vec<String>,
}

pub enum Move {
    Say(String),
    /// A tool's name and its arguments.
    Call(&'static str, Value),
}

/// Serves `script` for as long as the runtime lives, and gives its base URL.
pub async fn serve(script: fn(&Conversation) -> Move) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
    let url = format!("http://{}/v1", listener.local_addr().at("127.0.0.1")?);
    let reply = async move |Json(request): Json<Value>| {
        ([(CONTENT_TYPE, "text/event-stream")], stream(script, &request))
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/chat/completions", post(reply)))
            .into_future(),
    );
    Ok(url)
}

fn stream(script: fn(&Conversation) -> Move, request: &Value) -> String {
    let said_by = |role: &'static str| {
        let messages = items(&request["messages"]);
        messages
            .filter(move |message| message["role"] == role)
            .map(|message| message["content"].as_str().unwrap_or_default().to_owned())
    };
    let conversation = Conversation {
        prompt: said_by("user").next().unwrap_or_default(),
        results: said_by("tool").collect(),
    };
    let (delta, finish) = match script(&conversation) {
        Move::Say(text) => (json!({"content": text}), "stop"),
        Move::Call(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let id = format!("call_{}", conversation.results.len());
            (
                json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
    };
    format!(
        "data: {}\n\ndata: [DONE]\n\n",
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
    )
}
