//! One client and its conversation.

use std::collections::HashMap;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use prost::Message as _;
use tokio::sync::oneshot::Sender;
use tokio_util::sync::CancellationToken;

use super::messages;
use crate::agent::event::{Inquiry, Question, Signal};
use crate::agent::protocol::client_message::Message as Inbound;
use crate::agent::protocol::server_message::Message as Outbound;
use crate::agent::protocol::step_update::Step;
use crate::agent::protocol::{self, ClientMessage, MAX_MESSAGE_BYTES, ServerMessage};
use crate::agent::session::{Session, Setup};
use crate::base::error::{Error, Result};

/// A request that the client has yet to answer.
enum PendingRequest {
    Tool(Sender<Result<String, String>>),
    Permission(Sender<bool>),
    Question(Sender<String>),
}

struct Connection<'a> {
    setup: &'a Setup,
    session: Option<Session>,
    pending: HashMap<u64, PendingRequest>,
    requests: u64,
    is_woken: bool,
}

pub async fn serve(mut socket: WebSocket, setup: &Setup, shutdown: &CancellationToken) {
    let pending = HashMap::new();
    let mut connection = Connection { setup, session: None, pending, requests: 0, is_woken: false };
    let frame = shutdown.run_until_cancelled(connection.exchange(&mut socket)).await.flatten();
    if let Some(session) = connection.session {
        session.close().await;
    }
    // The socket is closed last, so that a client that sees it close can resume the conversation at once.
    shutdown.run_until_cancelled(socket.send(Message::Close(frame))).await;
}

impl Connection<'_> {
    /// Gives the reason for closing, if the client is to blame.
    async fn exchange(&mut self, socket: &mut WebSocket) -> Option<CloseFrame> {
        loop {
            let signal = async {
                match &mut self.session {
                    Some(session) => session.signals.recv().await,
                    None => std::future::pending().await,
                }
            };
            let outbound = tokio::select! {
                signal = signal => self.translate(signal?),
                inbound = socket.recv() => match inbound? {
                    Ok(Message::Binary(bytes)) => self.act_on(&bytes).await.unwrap_or_else(|error| Some(messages::error(error))),
                    Ok(Message::Text(_)) => Some(messages::error(Error::failed("messages are binary Protobuf, not text"))),
                    Ok(Message::Ping(_) | Message::Pong(_)) => None,
                    Ok(Message::Close(_)) => return None,
                    Err(error) if error.to_string().contains("too long") => {
                        let reason = format!("a message may hold {} MB", MAX_MESSAGE_BYTES >> 20).into();
                        return Some(CloseFrame { code: close_code::SIZE, reason });
                    }
                    Err(_) => return Some(CloseFrame { code: close_code::PROTOCOL, reason: "".into() }),
                },
            };
            if outbound.is_some() {
                let bytes = ServerMessage { message: outbound }.encode_to_vec();
                socket.send(Message::binary(bytes)).await.ok()?;
            }
        }
    }

    async fn act_on(&mut self, bytes: &[u8]) -> Result<Option<Outbound>> {
        let inbound = ClientMessage::decode(bytes).ok().and_then(|inbound| inbound.message);
        let unknown = || Error::failed("this is no ClientMessage that this version knows");
        match (inbound.ok_or_else(unknown)?, &self.session) {
            (Inbound::Init(init), None) => {
                let session =
                    self.session.insert(Session::open(self.setup, messages::host(init)?).await?);
                return Ok(Some(Outbound::InitResponse(protocol::InitResponse {
                    conversation_id: session.id.clone(),
                    model: self.setup.model.name.clone(),
                    tools: session.tools.clone(),
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                })));
            }
            (_, None) | (Inbound::Init(_), Some(_)) => {
                return Err(Error::failed("Init must come first, and once"));
            }
            (Inbound::UserMessage(message), _) if message.text.trim().is_empty() => {
                return Err(Error::failed("the message is empty"));
            }
            (Inbound::UserMessage(message), Some(session)) => session.say(message.text),
            (Inbound::Cancel(_), Some(session)) => session.cancel(),
            (answer, Some(_)) => self.take_answer(answer)?,
        }
        Ok(None)
    }

    /// An answer that arrives after its turn was cancelled is dropped without an error.
    fn take_answer(&mut self, answer: Inbound) -> Result<()> {
        let id = match &answer {
            Inbound::ToolResult(result) => result.request_id,
            Inbound::PermissionResponse(response) => response.request_id,
            Inbound::QuestionResponse(response) => response.request_id,
            _ => 0,
        };
        match (self.pending.remove(&id), answer) {
            (Some(PendingRequest::Tool(reply)), Inbound::ToolResult(result)) => {
                let output = if result.is_error { Err(result.content) } else { Ok(result.content) };
                reply.send(output).ok();
            }
            (Some(PendingRequest::Permission(reply)), Inbound::PermissionResponse(response)) => {
                reply.send(response.allow).ok();
            }
            (Some(PendingRequest::Question(reply)), Inbound::QuestionResponse(response)) => {
                reply.send(response.answer).ok();
            }
            (other, _) => {
                self.pending.extend(other.map(|pending| (id, pending)));
                return Err(Error::failed(format!("no request of that kind has the id {id}")));
            }
        }
        Ok(())
    }

    fn register(&mut self, pending: PendingRequest) -> u64 {
        self.requests += 1;
        self.pending.insert(self.requests, pending);
        self.requests
    }

    fn translate(&mut self, signal: Signal) -> Option<Outbound> {
        let (agent, step) = match signal {
            Signal::TurnStarted { is_woken } => {
                self.is_woken = is_woken;
                return Some(messages::state(None, is_woken));
            }
            Signal::TurnEnded(end) => return Some(messages::state(Some(end), self.is_woken)),
            Signal::Event { agent, event } => (agent, messages::step(event)?),
            Signal::ProviderNotice(words) => (None, Step::Notice(words)),
            Signal::HostCall(call, reply) => {
                let request_id = self.register(PendingRequest::Tool(reply));
                let call = Some(messages::call(call));
                (None, Step::ToolRequest(protocol::ToolRequest { request_id, call }))
            }
            Signal::Ask(Inquiry::Permission(permission, reply)) => {
                let rules = permission.findings.into_iter().map(|finding| protocol::BrokenRule {
                    category: finding.category,
                    reason: finding.reason,
                });
                let request_id = self.register(PendingRequest::Permission(reply));
                let call = Some(messages::call(permission.call));
                let request =
                    protocol::PermissionRequest { request_id, call, rules: rules.collect() };
                (permission.agent, Step::PermissionRequest(request))
            }
            Signal::Ask(Inquiry::Question(Question { question, options }, reply)) => {
                let request_id = self.register(PendingRequest::Question(reply));
                (None, Step::Question(protocol::Question { request_id, question, options }))
            }
        };
        let agent = agent.unwrap_or_default();
        Some(Outbound::StepUpdate(protocol::StepUpdate { agent, step: Some(step) }))
    }
}
