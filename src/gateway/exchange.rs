//! One request from a job: sent on, retried within bounds, and answered or declared a fault.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::account::Account;
use super::fitting::Fitting;
use super::notice::Notice;
use super::relay::{Call, Sending};
use super::request::Request;
use super::state::GatewayState;

use super::upstream::read_body;
use super::upstream_error::{MAX_RETRY_AFTER, UpstreamError, backoff};
use super::{translate, watchdog};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::gateway::budget::Payer;
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Model, likely_model};

const TO_MAIN_MODEL: &str = "to the main model, where the agent asked for Haiku";

pub(super) async fn handle_call(
    State(gateway): State<Arc<GatewayState>>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(account) = gateway.account(&headers) else {
        return refusal(StatusCode::UNAUTHORIZED, "this token belongs to no running job");
    };
    if let Some(wire) = translate::wire_of(&path).filter(|wire| *wire != account.model.wire) {
        let (endpoint, memory) = (account.endpoint.clone(), Arc::clone(&account.memory));
        return translate::respond(wire, &body, endpoint, memory, |error| error).await;
    }
    let Some(request) = Request::new(&account.model, &path, &headers, &body) else {
        return refusal(StatusCode::NOT_FOUND, "only calls to the job's model pass through here");
    };
    drop(body);
    account.watch(watchdog::latest_turn(request.conversation()));
    match account.closed.run_until_cancelled(exchange(&gateway, &account, request)).await {
        Some(Ok(response)) => return response,
        Some(Err(fault)) => account.fail(fault),
        None => {}
    }
    // No client retries after the status 424.
    refusal(StatusCode::FAILED_DEPENDENCY, "the job has ended")
}

/// Answers a web search. The request's body is the query, and the answer is text for a model.
pub(super) async fn handle_search(
    State(gateway): State<Arc<GatewayState>>,
    headers: HeaderMap,
    query: String,
) -> (StatusCode, String) {
    let search = gateway.options.search.as_ref().filter(|_| !query.trim().is_empty());
    let account = gateway.account(&headers).filter(|account| !account.is_offline());
    let (Some(account), Some(search)) = (account, search) else {
        return (StatusCode::FORBIDDEN, "There is no query, or no search engine.".to_owned());
    };
    search.answer(&account, &gateway.upstream, &query).await
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({"error": {"type": "harness2", "message": message}}))).into_response()
}

async fn exchange(
    gateway: &Arc<GatewayState>,
    account: &Arc<Account>,
    mut request: Request,
) -> Result<Response> {
    let mut model = small_model(account, &request).unwrap_or_else(|| Arc::clone(&account.model));
    let is_capped = gateway.budget.caps.limits_spend();
    let is_closed = gateway.options.is_closed || account.is_offline();
    if (is_capped || is_closed) && request.remove_extras(&model) {
        gateway.notify(account, Notice::RemovedExtras);
    }
    account.note_request(&request);
    account.restore_opaque_fields(&mut request);
    request.adapt_to(&model);
    let mut fitting = Fitting::start(&mut request, &model, &gateway.needs, is_capped);
    let mut failures = 0;
    loop {
        request.body.entry("model").and_modify(|name| *name = json!(model.id));
        let lowered = fitting.limit_output(&mut request, &model, &gateway.budget);
        request.fit_thinking();
        let started = Instant::now();
        let prepared = gateway.upstream.build(account, &request).await?;
        let payer = Payer { model: model.name.clone(), ..account.payer.clone() };
        let reserving = gateway.budget.reserve(&payer, request.worst_case(&model));
        let mut reservation = account.without_counting(reserving).await?;
        let throttle = gateway.upstream.throttle(&model);
        let permit = Arc::new(account.without_counting(throttle.permit()).await);
        reservation.sending();
        let wait = account.begin_wait();
        let sending = Sending {
            model: Arc::clone(&model),
            permit: Arc::clone(&permit),
            reservation,
            wait,
            lowered,
        };
        let error = match receive(gateway, account, &request, prepared.send().await, sending).await
        {
            Ok(response) => {
                for change in fitting.keep(&model, &gateway.needs, account) {
                    gateway.notify(account, Notice::Amended { model: model.name.clone(), change });
                }
                return Ok(response);
            }
            Err(error) => error.redacted(&model),
        };
        let (why, failure) = (error.describe(&model), error.failure());
        if fitting.answer(&mut request, &model, failure, &error.body) {
            continue;
        }
        if model.id != account.model.id
            && matches!(failure, Failure::NotFound | Failure::Key | Failure::BadRequest)
        {
            account.note_change(TO_MAIN_MODEL.to_owned());
            model = Arc::clone(&account.model);
            continue;
        }
        if let Some(hint) = remedy(failure, &model) {
            return Err(Error::fatal(why).hint(hint));
        }
        let max_retries = match failure {
            Failure::ContextFull | Failure::Refused | Failure::BadRequest => {
                if failure == Failure::BadRequest {
                    account.note_failure(Error::transient(why));
                } else {
                    account.answered();
                }
                let status = error.status.filter(StatusCode::is_client_error);
                let status = status.unwrap_or(StatusCode::BAD_REQUEST);
                let headers = [("content-type", "application/json")];
                return Ok((status, headers, error.body).into_response());
            }
            Failure::RateLimit => gateway.options.retries.saturating_mul(2),
            _ => gateway.options.retries,
        };
        failures += 1;
        if failures > max_retries {
            let why = format!("{why} ({})", text::count(failures as usize, "attempt"));
            let hint = format!("check that it is running, and {}_BASE_URL", model.prefix);
            return Err(match error.unreachable {
                true => Error::fatal(why).hint(hint),
                false => Error::failed(why),
            });
        }
        let delay = error.retry_after.unwrap_or_default().max(backoff(failures));
        if delay > MAX_RETRY_AFTER {
            let pause = text::duration(delay);
            let hint = format!("it asks for a pause of {pause}; run the same command again then");
            return Err(Error::fatal(why).hint(hint));
        }
        account.exclude_time(started, delay);
        if failure == Failure::RateLimit {
            gateway.slow_down(account, &permit, delay);
        }
        drop(permit);
        gateway.notify(account, Notice::Waiting { delay, why });
        tokio::time::sleep(delay).await;
    }
}

/// Claude Code asks Haiku for its small chores. That model is kept, if its price is known.
fn small_model(account: &Account, request: &Request) -> Option<Arc<Model>> {
    let (main, asked) = (&account.model, &request.asked_model);
    if !asked.starts_with("claude-haiku") || *asked == main.id {
        return None;
    }
    let small = (main.provider == "anthropic").then(|| main.sibling(asked)).flatten();
    if small.is_none() {
        account.note_change(TO_MAIN_MODEL.to_owned());
    }
    small.map(Arc::new)
}

/// What the user must do about a failure that no job can get past.
fn remedy(failure: Failure, model: &Model) -> Option<String> {
    Some(match failure {
        Failure::Key => model.credential.remedy(&model.prefix),
        Failure::Quota => {
            "add credit with the provider, then run the same command again".to_owned()
        }
        Failure::Account => {
            "settle this with the provider, then run the same command again".to_owned()
        }
        Failure::NotFound => {
            let likely = text::did_you_mean(likely_model(&model.name));
            format!("{likely}check the model's name, and {}_BASE_URL", model.prefix)
        }
        _ => return None,
    })
}

async fn receive(
    gateway: &Arc<GatewayState>,
    account: &Arc<Account>,
    request: &Request,
    sent: reqwest::Result<reqwest::Response>,
    sending: Sending,
) -> Result<Response, UpstreamError> {
    let response = match sent {
        Err(error) if error.is_connect() => {
            sending.reservation.release();
            return Err(error.into());
        }
        // The provider may have received a request that failed later, so it stays on the bill.
        sent => sent?,
    };
    let (status, headers) = (response.status(), response.headers().clone());
    let kind = headers.get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if !status.is_success() || kind.starts_with("text/html") {
        sending.reservation.release();
        let body = match status.is_success() {
            true => "a web page, not a model's reply".to_owned(),
            false => text::decode(&read_body(response).await.unwrap_or_default()),
        };
        return Err(UpstreamError::of_response(status, &headers, body));
    }
    let call = Call::open(gateway, account, sending);
    if request.streams && !kind.starts_with("application/json") {
        call.stream(response).await
    } else {
        call.whole(response).await
    }
}
