//! One request from a job: sent on, retried within bounds, and answered or declared a fault.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::account::{Account, Wait};
use super::bounds::OwnLimit;
use super::notice::Notice;
use super::relay::Call;
use super::request::Request;
use super::state::GatewayState;
use super::throttle::Permit;
use super::upstream::read_body;
use super::upstream_error::{UpstreamError, backoff};
use super::{translate, watchdog};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::gateway::budget::Reservation;
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Credential, likely_model};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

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
    let (Some(account), Some(search)) = (gateway.account(&headers), search) else {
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
    let model = &account.model;
    let is_capped = gateway.budget.caps.limits_spend();
    if (is_capped || gateway.options.is_closed) && request.remove_extras(model) {
        gateway.notify(account, Notice::RemovedExtras);
    }
    let asked = request.output_limit(model.wire);
    let learned = gateway.upstream.learned_limit(model);
    let mut own_limit = match asked {
        Some(asked) => learned.map(|learned| learned.at_most(asked)),
        None => is_capped.then(|| learned.unwrap_or(OwnLimit::first_for(model))),
    };
    let mut failures = 0;
    loop {
        if let Some(limit) = own_limit {
            request.limit_output(model.wire, limit);
        }
        let own_tokens = own_limit.map(|limit| limit.tokens);
        account.note_own_limit(own_tokens.filter(|tokens| Some(*tokens) != asked));
        request.fit_thinking();
        let started = Instant::now();
        let prepared = gateway.upstream.build(account, &mut request).await?;
        let reserving = gateway.budget.reserve(&account.payer, request.worst_case(model));
        let mut reservation = account.without_counting(reserving).await?;
        let throttle = gateway.upstream.throttle(model);
        let permit = Arc::new(account.without_counting(throttle.permit()).await);
        reservation.sending();
        let wait = account.begin_wait();
        let sent = prepared.send().await;
        let error =
            match receive(gateway, account, &request, sent, &permit, (reservation, wait)).await {
                Ok(response) => return Ok(response),
                Err(error) => error.redacted(model),
            };
        let (why, failure) = (error.describe(model), error.failure());
        let sent_limit = own_limit.or(asked.map(OwnLimit::new));
        if matches!(failure, Failure::BadRequest | Failure::ContextFull)
            && let Some(next) = sent_limit.and_then(|limit| limit.after(&error.body))
        {
            // A limit that fits the context depends on the request, and so is not kept for others.
            if failure == Failure::BadRequest {
                gateway.upstream.remember_limit(model, next);
            }
            own_limit = Some(next);
            continue;
        }
        if failure == Failure::BadRequest
            && let Some((parameter, is_first_time)) =
                gateway.upstream.drop_rejected(model, &mut request, &error.body)
        {
            if is_first_time {
                gateway.notify(account, Notice::Dropped { model: model.name.clone(), parameter });
            }
            continue;
        }
        let max_retries = match failure {
            Failure::Key if matches!(model.credential, Credential::Google) => {
                let hint = "check that your Google credentials may use Vertex AI in this project";
                return Err(Error::fatal(why).hint(hint));
            }
            Failure::Key => {
                let hint = format!("set {}_API_KEY to a valid key", model.prefix);
                return Err(Error::fatal(why).hint(hint));
            }
            Failure::Quota => {
                let hint = "add credit with the provider, then run the same command again";
                return Err(Error::fatal(why).hint(hint));
            }
            Failure::Account => {
                let hint = "settle this with the provider, then run the same command again";
                return Err(Error::fatal(why).hint(hint));
            }
            Failure::NotFound => {
                let likely = text::did_you_mean(likely_model(&model.name));
                let hint = format!("{likely}check the model's name, and {}_BASE_URL", model.prefix);
                return Err(Error::fatal(why).hint(hint));
            }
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
            Failure::Unavailable => gateway.options.retries,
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

async fn receive(
    gateway: &Arc<GatewayState>,
    account: &Arc<Account>,
    request: &Request,
    sent: reqwest::Result<reqwest::Response>,
    permit: &Arc<Permit>,
    (reservation, wait): (Reservation, Wait),
) -> Result<Response, UpstreamError> {
    let response = match sent {
        Err(error) if error.is_connect() => {
            reservation.release();
            return Err(error.into());
        }
        // The provider may have received a request that failed later, so it stays on the bill.
        sent => sent?,
    };
    let (status, headers) = (response.status(), response.headers().clone());
    let kind = headers.get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if !status.is_success() || kind.starts_with("text/html") {
        reservation.release();
        let body = match status.is_success() {
            true => "a web page, not a model's reply".to_owned(),
            false => text::decode(&read_body(response).await.unwrap_or_default()),
        };
        return Err(UpstreamError::of_response(status, &headers, body));
    }
    let call = Call::open(gateway, account, permit, reservation, wait);
    if request.streams && !kind.starts_with("application/json") {
        call.stream(response).await
    } else {
        call.whole(response).await
    }
}
