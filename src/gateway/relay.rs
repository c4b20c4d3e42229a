//! Passes a provider's answer to the job as it arrives, and bills it on the way.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::account::{Account, Wait};
use super::chat_stream::{ChatStream, drop_nulls};
use super::meter::Meter;
use super::notice::Notice;
use super::output_limit::Lowered;
use super::state::GatewayState;
use super::throttle::Permit;
use super::upstream::{append_bounded, read_body};
use super::upstream_error::{MAX_RETRY_AFTER, UpstreamError, backoff};
use crate::base::error::Error;
use crate::gateway::budget::{Reservation, WorstCase};
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Model, Wire};

/// More tokens than Claude writes in a second.
const FASTEST_OUTPUT: f64 = 1_000.0;

/// What a request holds from the moment that it is sent.
pub(super) struct Sending {
    pub model: Arc<Model>,
    pub permit: Arc<Permit>,
    pub reservation: Reservation,
    pub wait: Wait,
    pub lowered: Option<Lowered>,
}

pub(super) struct Call {
    gateway: Arc<GatewayState>,
    account: Arc<Account>,
    model: Arc<Model>,
    lowered: Option<Lowered>,
    number: usize,
    permit: Arc<Permit>,
    meter: Meter,
    started: Instant,
    /// `None` once the job has all of the answer.
    wait: Option<Wait>,
    is_answered: bool,
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    chat: ChatStream,
    relayed_bytes: u64,
}

impl Call {
    pub fn open(gateway: &Arc<GatewayState>, account: &Arc<Account>, sending: Sending) -> Self {
        let Sending { model, permit, reservation, wait, lowered } = sending;
        Self {
            gateway: Arc::clone(gateway),
            account: Arc::clone(account),
            number: account.open_call(reservation),
            meter: Meter::new(model.wire),
            model,
            lowered,
            permit,
            chat: ChatStream::default(),
            relayed_bytes: 0,
            started: Instant::now(),
            wait: Some(wait),
            is_answered: false,
            partial_line: Vec::new(),
        }
    }

    pub async fn whole(mut self, response: reqwest::Response) -> Result<Response, UpstreamError> {
        let mut body = read_body(response).await?;
        let mut reply: Value = serde_json::from_slice(&body)
            .map_err(|_| UpstreamError::new("the reply is not JSON"))?;
        self.meter.read(&reply);
        self.account.remember_reply(&reply["choices"][0]["message"]);
        if self.model.wire == Wire::Chat && drop_nulls(&mut reply) {
            body = reply.to_string().into_bytes();
        }
        self.meter.complete = self.meter.error.is_none();
        self.bill()?;
        Ok(([("content-type", "application/json")], body).into_response())
    }

    /// Relays a stream. Nothing is passed on before the first event, so a failure up to there can be retried
    /// unseen. After it, a failure cuts the job's connection and the agent asks again.
    pub async fn stream(
        mut self,
        mut response: reqwest::Response,
    ) -> Result<Response, UpstreamError> {
        let mut opening = Vec::new();
        while !self.meter.saw_event {
            let lines = self.next_lines(&mut response).await?;
            append_bounded(&mut opening, &lines.unwrap_or_default())?;
        }
        let rest = stream::unfold(Some((self, response)), async |state| {
            let (mut call, mut response) = state?;
            let closed = call.account.closed.clone();
            match closed.run_until_cancelled(call.next_lines(&mut response)).await? {
                Ok(lines) => Some((Ok(Bytes::from(lines?)), Some((call, response)))),
                Err(error) => Some((call.handle_broken_stream(error).await, None)),
            }
        });
        let body = Body::from_stream(stream::once(async { Ok(Bytes::from(opening)) }).chain(rest));
        Ok(([("content-type", "text/event-stream")], body).into_response())
    }

    /// The next whole lines, or `None` after the end of a complete stream.
    async fn next_lines(
        &mut self,
        response: &mut reqwest::Response,
    ) -> Result<Option<Vec<u8>>, UpstreamError> {
        let lacks_marker = self.model.wire == Wire::Chat && !self.meter.saw_done_marker;
        let lines = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    append_bounded(&mut self.partial_line, &chunk)?;
                    if let Some(end) = chunk.iter().rposition(|byte| *byte == b'\n') {
                        let unfinished = chunk.len() - end - 1;
                        let rest =
                            self.partial_line.split_off(self.partial_line.len() - unfinished);
                        break std::mem::replace(&mut self.partial_line, rest);
                    }
                }
                Ok(None) if !self.partial_line.is_empty() && self.ends_with_whole_event() => {
                    break [std::mem::take(&mut self.partial_line), b"\n\n".to_vec()].concat();
                }
                // Clients wait for the `[DONE]` marker, and some servers never send it.
                _ if self.meter.complete && lacks_marker => break b"\ndata: [DONE]\n\n".to_vec(),
                _ if self.meter.complete => return Ok(None),
                Ok(None) => return Err(UpstreamError::new("the stream ended early")),
                Err(error) => return Err(error.into()),
            }
        };
        self.relayed_bytes += lines.len() as u64;
        self.meter.read_lines(&lines);
        let lines = if self.model.wire == Wire::Chat { self.chat.rewrite(&lines) } else { lines };
        self.bill()?;
        Ok(Some(lines))
    }

    fn ends_with_whole_event(&self) -> bool {
        let data = self.partial_line.strip_prefix(b"data:");
        data.is_some_and(|data| serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok())
    }

    /// Bills what has been read before the job can see it, since the job may end right after.
    fn bill(&mut self) -> Result<(), UpstreamError> {
        let spend = self.meter.spend(self.model.price.as_ref());
        self.account.bill(self.number, spend, self.meter.is_whole());
        if let Some(error) = self.meter.error.take() {
            return Err(error);
        }
        if std::mem::take(&mut self.meter.has_news) {
            self.account.heard();
        }
        if self.meter.was_cut_off {
            self.account.note_cutoff(self.lowered);
        }
        // A chat stream goes on after its last word, with the usage and the `[DONE]` marker.
        let is_over = self.meter.saw_done_marker || self.model.wire != Wire::Chat;
        if self.meter.complete {
            if !std::mem::replace(&mut self.is_answered, true) {
                self.account.answered();
            }
            if self.wait.take_if(|_| is_over).is_some() {
                self.account.remember_reply(&self.chat.message());
                self.meter.output.iter().for_each(|item| self.account.remember_reply(item));
            }
        }
        Ok(())
    }

    /// Anthropic gives a call's input at its start and stops when the stream breaks, so only the output is in doubt.
    fn bound_broken_call(&self) {
        let seen = self.meter.spend(None).tokens;
        if self.model.wire == Wire::Anthropic && seen.input > 0 {
            let unseen = (self.started.elapsed().as_secs_f64() + 1.0) * FASTEST_OUTPUT;
            let output = self.relayed_bytes + unseen as u64;
            self.account.bound(
                self.number,
                WorstCase::new(seen.input, output, self.model.price.as_ref()).amount(),
            );
        }
    }

    async fn handle_broken_stream(&mut self, error: UpstreamError) -> io::Result<Bytes> {
        self.wait = None;
        self.bound_broken_call();
        let (account, model) = (&self.account, &self.model);
        let error = error.redacted(model);
        let why = error.describe(model);
        match error.failure() {
            Failure::ContextFull | Failure::Refused => {
                account.answered();
                return Ok(error_event(model.wire, &error.body));
            }
            Failure::Key | Failure::Quota | Failure::Account => account.fail(Error::fatal(why)),
            failure => {
                let failures = account.note_failure(Error::transient(why.clone()));
                if failures > self.gateway.options.retries {
                    account.fail(Error::failed(why));
                } else {
                    let asked = error.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
                    let delay = asked.max(backoff(failures));
                    account.exclude_time(self.started, delay);
                    if failure == Failure::RateLimit {
                        self.gateway.slow_down(account, &self.permit, delay);
                    }
                    self.gateway.notify(account, Notice::Waiting { delay, why });
                    tokio::time::sleep(delay).await;
                }
            }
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
        let (account, model) = (&self.account, &self.model);
        account.settle(self.number);
        self.gateway.notify(account, Notice::Spent(self.meter.spend(model.price.as_ref())));
        if self.meter.complete && self.permit.answered() {
            self.gateway.notify(account, Notice::Recovered { model: model.name.clone() });
        }
    }
}
