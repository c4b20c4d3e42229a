//! The page on loopback, read anew from the runs folder while a run goes on. No request names a file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Page, file, rollout};
use crate::base::error::Result;
use crate::base::store::blocking;
use crate::base::store::lock::lock;
use crate::base::text::pattern;
use crate::gateway::is_token;
use crate::runtime::Decision;
use crate::runtime::status::Snapshot;

const TASK_CHARS: usize = 20_000_000;
const ROLLOUT_CHARS: usize = 10_000_000;
const DECISIONS: usize = 20;

// Any port, since a tunnel may lead here from another.
pattern!(OWN_HOST, r"(?i)^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$");

struct Viewer {
    /// The records of the run, evaluation or plan.
    dir: PathBuf,
    load: Box<dyn Fn() -> Result<Page> + Send + Sync>,
    page: Mutex<Arc<Page>>,
}

/// Every route lies under `/<token>/`, since other programs on this machine reach loopback too.
pub fn routes(
    dir: PathBuf,
    token: String,
    load: impl Fn() -> Result<Page> + Send + Sync + 'static,
) -> Result<Router> {
    let viewer = Viewer { dir, page: Mutex::new(Arc::new(load()?)), load: Box::new(load) };
    let routes = Router::new()
        .route("/{token}/", get(async || Html(file::html(None))))
        .route("/{token}/data/{*name}", get(data))
        .layer(middleware::from_fn_with_state(token, guard));
    Ok(routes.with_state(Arc::new(viewer)))
}

/// A web page can point its own name at loopback, and would then be allowed to read the answers.
async fn guard(State(token): State<String>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    if !host.is_some_and(|host| OWN_HOST.is_match(host)) {
        return (StatusCode::FORBIDDEN, "open this page as http://127.0.0.1").into_response();
    }
    let presented = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !is_token(presented.as_bytes(), &token) {
        let advice = "open the whole address that `harness2 view` has printed";
        return (StatusCode::FORBIDDEN, advice).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn data(
    State(viewer): State<Arc<Viewer>>,
    Path((_, name)): Path<(String, String)>,
) -> Response {
    match blocking(move || viewer.answer(&name)).await {
        Ok(Some(data)) => Json(data).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "This run has no such task.").into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.with_hint()).into_response(),
    }
}

impl Viewer {
    fn answer(&self, name: &str) -> Result<Option<Value>> {
        if name == "overview" {
            *lock(&self.page) = Arc::new((self.load)()?);
        }
        let page = Arc::clone(&lock(&self.page));
        Ok(match name.split_once('/') {
            None if name == "overview" => Some(page.overview()),
            None if name == "queue" => {
                let snapshot =
                    Snapshot::latest(std::slice::from_ref(&self.dir)).map(|(_, snapshot)| snapshot);
                Some(
                    json!({"status": snapshot, "decisions": Decision::latest(&self.dir, DECISIONS)}),
                )
            }
            None => page.row(name).map(|row| page.task(row, TASK_CHARS).0),
            Some((key, place)) => {
                let dir = page
                    .row(key)
                    .zip(place.parse().ok())
                    .and_then(|(row, place)| page.task(row, 0).1.into_iter().nth(place));
                dir.map(|dir| json!(rollout::of(&page.records, &dir, ROLLOUT_CHARS)))
            }
        })
    }
}
