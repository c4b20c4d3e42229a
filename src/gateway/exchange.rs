//! One request from a job: sent on, retried within bounds, and answered or declared a fault.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::account::Account;
use super::relay::{Call, read_body};
use super::upstream::Request;
use super::{Notice, Shared, lock};
use crate::error::{Error, Result, with_causes};
use crate::model::failure::{self, Failure};
use crate::model::{Credential, Model};
use crate::text;

const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// An attempt that brought no answer.
pub(super) struct Rebuff {
    status: Option<StatusCode>,
    pub body: String,
    retry_after: Option<Duration>,
    unreachable: bool,
}

impl Rebuff {
    pub fn new(body: impl Into<String>) -> Self {
        Self { status: None, body: body.into(), retry_after: None, unreachable: false }
    }

    pub fn redacted(self, model: &Model) -> Self {
        Self { body: model.redact(&self.body), ..self }
    }

    pub fn failure(&self) -> Failure {
        failure::classify(self.status.map(Into::into), &self.body)
    }

    pub fn describe(&self, model: &Model) -> String {
        let gist = failure::gist(&self.body);
        match self.status {
            Some(status) => format!("`{}` answered {}: {gist}", model.name, status.as_u16()),
            None if self.unreachable => {
                format!("cannot reach `{}` at {}: {gist}", model.name, model.address())
            }
            None => format!("`{}` broke off its answer: {gist}", model.name),
        }
    }
}

impl From<reqwest::Error> for Rebuff {
    fn from(error: reqwest::Error) -> Self {
        let unreachable = error.is_connect();
        let causes = with_causes(&error.without_url());
        Self { unreachable, ..Self::new(causes.rsplit(": ").next().unwrap_or_default()) }
    }
}

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let presented = ["authorization", "x-api-key", "x-goog-api-key"].into_iter();
    let mut tokens = presented.filter_map(|name| headers.get(name)?.to_str().ok());
    let account = tokens
        .find_map(|token| lock(&shared.accounts).get(token.trim_start_matches("Bearer ")).cloned());
    let Some(account) = account else {
        return refusal(StatusCode::UNAUTHORIZED, "this token belongs to no running job");
    };
    let Some(request) = Request::new(&account.model, &path, &headers, &body) else {
        return refusal(StatusCode::NOT_FOUND, "only calls to the job's model pass through here");
    };
    drop(body);
    match account.closed.run_until_cancelled(exchange(&shared, &account, request)).await {
        Some(Ok(response)) => return response,
        Some(Err(fault)) => account.fail(fault),
        None => {}
    }
    // A status that no client retries.
    refusal(StatusCode::FAILED_DEPENDENCY, "the job has ended")
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"error": {"type": "harness2", "message": message}}))).into_response()
}

async fn exchange(
    shared: &Arc<Shared>,
    account: &Arc<Account>,
    mut request: Request,
) -> Result<Response> {
    let model = &account.model;
    let mut failures = 0;
    loop {
        let started = Instant::now();
        account.ask();
        let sent = shared.upstream.prepare(account, &mut request).await?.send().await;
        let rebuff = match receive(shared, account, &request, sent).await {
            Ok(response) => return Ok(response),
            Err(rebuff) => rebuff.redacted(model),
        };
        let why = rebuff.describe(model);
        let failure = rebuff.failure();
        if failure == Failure::BadRequest
            && let Some((parameter, is_news)) =
                shared.upstream.drop_rejected(model, &mut request, &rebuff.body)
        {
            if is_news {
                (shared.observer)(
                    &account.job,
                    Notice::Dropped { model: model.name.clone(), parameter },
                );
            }
            continue;
        }
        let patience = match failure {
            Failure::Key => return Err(Error::fatal(why).hint(key_hint(model))),
            Failure::Quota => {
                return Err(Error::fatal(why)
                    .hint("add credit with the provider, then run the same command again"));
            }
            Failure::NotFound => {
                return Err(Error::fatal(why)
                    .hint(format!("check the model's name, and {}_BASE_URL", model.prefix)));
            }
            Failure::ContextFull | Failure::Refused | Failure::BadRequest => {
                if failure == Failure::BadRequest {
                    account.set_back(Error::transient(why));
                } else {
                    account.answered();
                }
                let status = rebuff
                    .status
                    .filter(StatusCode::is_client_error)
                    .unwrap_or(StatusCode::BAD_REQUEST);
                return Ok(
                    (status, [("content-type", "application/json")], rebuff.body).into_response()
                );
            }
            Failure::RateLimit => shared.retries.saturating_mul(2),
            Failure::Unavailable => shared.retries,
        };
        failures += 1;
        if failures > patience {
            let why = format!("{why} ({})", text::count(failures as usize, "attempt"));
            return Err(match rebuff.unreachable {
                true => Error::fatal(why)
                    .hint(format!("check that it is running, and {}_BASE_URL", model.prefix)),
                false => Error::failed(why),
            });
        }
        let delay = rebuff.retry_after.unwrap_or_default().max(backoff(failures));
        if delay > MAX_RETRY_AFTER {
            return Err(Error::fatal(why).hint(format!(
                "it asks for a pause of {}; run the same command again then",
                text::duration(delay)
            )));
        }
        account.refund(started, delay);
        (shared.observer)(&account.job, Notice::Waiting { delay, why });
        tokio::time::sleep(delay).await;
    }
}

async fn receive(
    shared: &Arc<Shared>,
    account: &Arc<Account>,
    request: &Request,
    sent: reqwest::Result<reqwest::Response>,
) -> Result<Response, Rebuff> {
    let response = sent?;
    let (status, headers) = (response.status(), response.headers().clone());
    if !status.is_success() {
        let body = text::decode(&read_body(response).await.unwrap_or_default());
        return Err(Rebuff {
            status: Some(status),
            retry_after: retry_after(&headers, &body),
            ..Rebuff::new(body)
        });
    }
    let kind = headers.get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if kind.starts_with("text/html") {
        return Err(Rebuff {
            status: Some(status),
            ..Rebuff::new("a web page, not a model's reply")
        });
    }
    let call = Call::open(shared, account);
    if request.streams && !kind.starts_with("application/json") {
        call.stream(response).await
    } else {
        call.whole(response).await
    }
}

fn key_hint(model: &Model) -> String {
    match model.credential {
        Credential::Google => {
            "check that your Google credentials may use Vertex AI in this project".to_owned()
        }
        Credential::None | Credential::Key(_) => {
            format!("set {}_API_KEY to a valid key", model.prefix)
        }
    }
}

/// Doubles from half a second. The jitter keeps jobs that failed together from returning together.
pub(super) fn backoff(failures: u32) -> Duration {
    let delay = Duration::from_millis(250).saturating_mul(1 << failures.min(16)).min(MAX_BACKOFF);
    delay.mul_f64(1.0 + fastrand::f64() / 4.0)
}

fn retry_after(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    // Google says it in the body.
    let in_body = || {
        let body: Value = serde_json::from_str(body).ok()?;
        let delay = body["error"]["details"]
            .as_array()?
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str())?;
        seconds(delay.trim_end_matches('s'))
    };
    (header("retry-after-ms").and_then(seconds).map(|millis| millis / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
        .or_else(in_body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requested_pause_is_read_in_each_form() {
        let pause = |name: &'static str, value: &str| {
            retry_after(
                &HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]),
                "",
            )
        };
        assert_eq!(pause("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(pause("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(pause("retry-after", "-1"), None);
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!(pause("retry-after", &later).unwrap() > MAX_RETRY_AFTER);
        let google = r#"{"error": {"details": [{}, {"retryDelay": "3.5s"}]}}"#;
        assert_eq!(retry_after(&HeaderMap::new(), google), Some(Duration::from_millis(3500)));
    }
}
