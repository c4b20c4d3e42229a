//! Passes a provider's answer to the job as it arrives, and bills it on the way.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::json;

use super::account::Account;
use super::meter::Meter;
use super::rebuff::{Rebuff, backoff};
use super::throttle::Turn;
use super::{Notice, Shared};
use crate::budget::Reservation;
use crate::error::Error;
use crate::model::Wire;
use crate::model::failure::Failure;

/// The most that is held in memory: a whole reply, or one line of a stream.
const MAX_HELD_BYTES: usize = 32 << 20;

pub(super) async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, Rebuff> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        hold(&mut body, &chunk)?;
    }
    Ok(body)
}

fn hold(held: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Rebuff> {
    held.extend_from_slice(chunk);
    if held.len() > MAX_HELD_BYTES { Err(Rebuff::new("the reply is too large")) } else { Ok(()) }
}

pub(super) struct Call {
    shared: Arc<Shared>,
    account: Arc<Account>,
    number: usize,
    turn: Arc<Turn>,
    meter: Meter,
    started: Instant,
    /// The start of a line whose end has not arrived.
    held: Vec<u8>,
}

impl Call {
    pub fn open(
        shared: &Arc<Shared>,
        account: &Arc<Account>,
        turn: &Arc<Turn>,
        reservation: Reservation,
    ) -> Self {
        Self {
            shared: Arc::clone(shared),
            account: Arc::clone(account),
            number: account.open_call(reservation),
            turn: Arc::clone(turn),
            meter: Meter::new(account.model.wire),
            started: Instant::now(),
            held: Vec::new(),
        }
    }

    pub async fn whole(mut self, response: reqwest::Response) -> Result<Response, Rebuff> {
        let body = read_body(response).await?;
        self.meter.read(
            &serde_json::from_slice(&body).map_err(|_| Rebuff::new("the reply is not JSON"))?,
        );
        self.meter.complete = self.meter.error.is_none();
        self.book()?;
        Ok(([("content-type", "application/json")], body).into_response())
    }

    /// Nothing is passed on before the first event, so that a failure up to there can be retried
    /// unseen. After it, a failure cuts the job's connection and the agent asks again.
    pub async fn stream(mut self, mut response: reqwest::Response) -> Result<Response, Rebuff> {
        let mut opening = Vec::new();
        while !self.meter.saw_event {
            hold(&mut opening, &self.next_lines(&mut response).await?.unwrap_or_default())?;
        }
        let rest = stream::unfold(Some((self, response)), async |state| {
            let (mut call, mut response) = state?;
            let closed = call.account.closed.clone();
            match closed.run_until_cancelled(call.next_lines(&mut response)).await? {
                Ok(lines) => Some((Ok(Bytes::from(lines?)), Some((call, response)))),
                Err(rebuff) => Some((call.broke_off(rebuff).await, None)),
            }
        });
        let body = Body::from_stream(stream::once(async { Ok(Bytes::from(opening)) }).chain(rest));
        Ok(([("content-type", "text/event-stream")], body).into_response())
    }

    /// The next whole lines, or `None` after the end of a complete stream.
    async fn next_lines(
        &mut self,
        response: &mut reqwest::Response,
    ) -> Result<Option<Vec<u8>>, Rebuff> {
        let lines = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    hold(&mut self.held, &chunk)?;
                    if let Some(end) = chunk.iter().rposition(|byte| *byte == b'\n') {
                        let rest = self.held.split_off(self.held.len() - (chunk.len() - end - 1));
                        break std::mem::replace(&mut self.held, rest);
                    }
                }
                Ok(None) if !self.held.is_empty() && self.ends_with_whole_event() => {
                    break [std::mem::take(&mut self.held), b"\n\n".to_vec()].concat();
                }
                // Clients wait for this marker, and some servers never send it.
                _ if self.meter.complete
                    && self.account.model.wire == Wire::Chat
                    && !self.meter.saw_done_marker =>
                {
                    break b"\ndata: [DONE]\n\n".to_vec();
                }
                _ if self.meter.complete => return Ok(None),
                Ok(None) => return Err(Rebuff::new("the stream ended early")),
                Err(error) => return Err(error.into()),
            }
        };
        self.meter.read_lines(&lines);
        self.book()?;
        Ok(Some(lines))
    }

    fn ends_with_whole_event(&self) -> bool {
        let data = self.held.strip_prefix(b"data:");
        data.is_some_and(|data| serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok())
    }

    /// Books what has been read before the job can see it, since the job may end right after.
    fn book(&mut self) -> Result<(), Rebuff> {
        let spend = self.meter.spend(self.account.model.price.as_ref());
        self.account.bill(self.number, spend, self.meter.is_whole());
        if let Some(error) = self.meter.error.take() {
            return Err(Rebuff::new(error));
        }
        if self.meter.was_cut_off {
            self.account.cut_off();
        }
        if self.meter.complete {
            self.account.answered();
        }
        Ok(())
    }

    async fn broke_off(&self, rebuff: Rebuff) -> io::Result<Bytes> {
        let (account, model) = (&self.account, &self.account.model);
        let rebuff = rebuff.redacted(model);
        let why = rebuff.describe(model);
        match rebuff.failure() {
            Failure::ContextFull | Failure::Refused => {
                account.answered();
                return Ok(error_event(model.wire, &rebuff.body));
            }
            Failure::Key | Failure::Quota => account.fail(Error::fatal(why)),
            _ => match account.set_back(Error::transient(why.clone())) {
                failures if failures > self.shared.options.retries => {
                    account.fail(Error::failed(why))
                }
                failures => {
                    let delay = backoff(failures);
                    account.refund(self.started, delay);
                    if rebuff.failure() == Failure::RateLimit {
                        self.shared.slow_down(account, &self.turn, delay);
                    }
                    self.shared.tell(account, Notice::Waiting { delay, why });
                    tokio::time::sleep(delay).await;
                }
            },
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

/// An error that is the agent's to deal with, in the form that its wire format has for one.
fn error_event(wire: Wire, message: &str) -> Bytes {
    let error = json!({"type": "invalid_request_error", "message": message});
    let (name, data) = match wire {
        Wire::Chat | Wire::Gemini => ("", json!({"error": error})),
        Wire::Anthropic => ("event: error\n", json!({"type": "error", "error": error})),
        Wire::Responses => (
            "event: response.failed\n",
            json!({"type": "response.failed", "response": {"id": "", "model": "", "status": "failed", "output": [], "error": error}}),
        ),
    };
    format!("\n{name}data: {data}\n\n").into()
}

impl Drop for Call {
    fn drop(&mut self) {
        let (account, model) = (&self.account, &self.account.model);
        account.settle(self.number);
        self.shared.tell(account, Notice::Spent(self.meter.spend(model.price.as_ref())));
        if self.meter.complete && self.turn.answered() {
            self.shared.tell(account, Notice::Recovered { model: model.name.clone() });
        }
    }
}
