//! Serves one model as a Responses API, for a Codex that harness2 does not start.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::json;

use super::budget::Role;
use super::model::client::CallError;
use super::model::failure::Failure;
use super::model::{Model, Wire};
use super::translate::{self, Memory};
use super::{Gateway, MAX_REQUEST_BYTES, presents};
use crate::base::console;

struct Bridge {
    gateway: Gateway,
    model: Model,
    key: String,
    memory: Arc<Memory>,
}

/// The bridge's routes. A request must present `key` as its bearer token.
pub fn routes(gateway: Gateway, model: Model, key: String) -> Router {
    let bridge = Arc::new(Bridge { gateway, model, key, memory: Arc::default() });
    let answer = async move |headers: HeaderMap, body: Bytes| bridge.answer(&headers, &body).await;
    let limit = DefaultBodyLimit::max(MAX_REQUEST_BYTES);
    Router::new().route("/v1/responses", post(answer)).layer(limit)
}

impl Bridge {
    async fn answer(&self, headers: &HeaderMap, body: &[u8]) -> Response {
        let refuse = |status, message: &str| {
            (status, axum::Json(json!({"error": {"message": message}}))).into_response()
        };
        if !presents(headers, &self.key) {
            return refuse(StatusCode::UNAUTHORIZED, "use the key that the bridge printed");
        }
        let lease = match self.gateway.lease("bridge", Role::Solver, &self.model) {
            Ok(lease) => lease,
            Err(error) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, &error.message),
        };
        let endpoint = lease.endpoint.clone();
        let explain = move |error: CallError| match lease.fault() {
            Some(fault) => {
                console::error(&fault);
                let failure = if fault.ends_run() { Failure::BadRequest } else { error.failure };
                CallError { failure, message: fault.with_hint(), ..error }
            }
            None => error,
        };
        translate::respond(Wire::Responses, body, endpoint, Arc::clone(&self.memory), explain).await
    }
}
