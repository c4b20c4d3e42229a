//! A model whose replies come from a function, served as chat completions on loopback.

use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::base::error::{At, Result};
use crate::base::json::{items, string};

/// What a script sees of a request.
pub struct Conversation {
    /// The first message from the user.
    pub prompt: String,
    /// The tool results so far, in order.
    pub results: Vec<String>,
}

pub enum Reply {
    Say(String),
    /// A tool's name and its arguments.
    Call(&'static str, Value),
}

/// Serves `script` for as long as the runtime lives, and gives its base URL.
pub async fn serve(script: fn(&Conversation) -> Reply) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
    let url = format!("http://{}/v1", listener.local_addr().at("127.0.0.1")?);
    let reply = async move |Json(request): Json<Value>| {
        ([(CONTENT_TYPE, "text/event-stream")], stream(script, &request))
    };
    let routes = Router::new().route("/v1/chat/completions", post(reply));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

fn stream(script: fn(&Conversation) -> Reply, request: &Value) -> String {
    let said_by = |role: &'static str| {
        let messages = items(&request["messages"]).filter(move |message| message["role"] == role);
        messages.map(|message| string(&message["content"]).to_owned())
    };
    let conversation = Conversation {
        prompt: said_by("user").next().unwrap_or_default(),
        results: said_by("tool").collect(),
    };
    let (delta, finish) = match script(&conversation) {
        Reply::Say(text) => (json!({"content": text}), "stop"),
        Reply::Call(name, arguments) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let id = format!("call_{}", conversation.results.len());
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"tool_calls": [call]}), "tool_calls")
        }
    };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}
