//! One request from a job: sent on, retried within bounds, and answered or declared a fault.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::account::Account;
use super::bounds::OwnLimit;
use super::rebuff::{Rebuff, backoff};
use super::relay::{Call, read_body};
use super::request::Request;
use super::throttle::Turn;
use super::{Notice, Shared, watchdog};
use crate::budget::Reservation;
use crate::error::{Error, Result};
use crate::model::failure::Failure;
use crate::model::{Credential, Model, likely_model};

use crate::{text, translate};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(account) = shared.account(&headers) else {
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
    let is_capped = shared.budget.caps.limits_spend();
    if (is_capped || shared.options.is_closed) && request.remove_extras(model) {
        shared.tell(account, Notice::RemovedExtras);
    }
    let (asked, learned) = (request.output_limit(model.wire), shared.upstream.learned_limit(model));
    let mut own_limit = match asked {
        Some(asked) => learned.map(|learned| learned.at_most(asked)),
        None => is_capped.then(|| learned.unwrap_or(OwnLimit::first_for(model))),
    };
    let mut failures = 0;
    loop {
        if let Some(limit) = own_limit {
            request.limit_output(model.wire, limit);
        }
        account.limited_to(
            own_limit.map(|limit| limit.tokens).filter(|tokens| Some(*tokens) != asked),
        );
        request.fit_thinking();
        let started = Instant::now();
        let prepared = shared.upstream.prepare(account, &mut request).await?;
        let reserving = shared.budget.reserve(&account.payer, request.worst_case(model));
        let mut reservation = account.uncharged(reserving).await?;
        let turn = Arc::new(account.uncharged(shared.upstream.throttle(model).turn()).await);
        reservation.sending();
        account.ask();
        let sent = prepared.send().await;
        let rebuff = match receive(shared, account, &request, sent, &turn, reservation).await {
            Ok(response) => return Ok(response),
            Err(rebuff) => rebuff.redacted(model),
        };
        let (why, failure) = (rebuff.describe(model), rebuff.failure());
        if matches!(failure, Failure::BadRequest | Failure::ContextFull)
            && let Some(next) = own_limit
                .or(asked.map(OwnLimit::as_asked))
                .and_then(|limit| limit.after(&rebuff.body))
        {
            // What fits the context depends on the request, and so is no lesson for others.
            if failure == Failure::BadRequest {
                shared.upstream.remember_limit(model, next);
            }
            own_limit = Some(next);
            continue;
        }
        if failure == Failure::BadRequest
            && let Some((parameter, is_news)) =
                shared.upstream.drop_rejected(model, &mut request, &rebuff.body)
        {
            if is_news {
                shared.tell(account, Notice::Dropped { model: model.name.clone(), parameter });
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
                let likely = text::did_you_mean(likely_model(&model.name));
                return Err(Error::fatal(why).hint(format!(
                    "{likely}check the model's name, and {}_BASE_URL",
                    model.prefix
                )));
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
            Failure::RateLimit => shared.options.retries.saturating_mul(2),
            Failure::Unavailable => shared.options.retries,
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
        if failure == Failure::RateLimit {
            shared.slow_down(account, &turn, delay);
        }
        drop(turn);
        shared.tell(account, Notice::Waiting { delay, why });
        tokio::time::sleep(delay).await;
    }
}

async fn receive(
    shared: &Arc<Shared>,
    account: &Arc<Account>,
    request: &Request,
    sent: reqwest::Result<reqwest::Response>,
    turn: &Arc<Turn>,
    reservation: Reservation,
) -> Result<Response, Rebuff> {
    let response = match sent {
        Err(error) if error.is_connect() => {
            reservation.release();
            return Err(error.into());
        }
        // The provider may have got this one, so it stays on the bill.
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
        return Err(Rebuff::of_response(status, &headers, body));
    }
    let call = Call::open(shared, account, turn, reservation);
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
