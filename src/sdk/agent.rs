//! A conversation with the agent's process.

use std::collections::{HashMap, VecDeque};

use futures::future::BoxFuture;
use futures::{SinkExt, StreamExt};
use prost::Message as _;
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::types::{Call, Error, Event, Reply, Usage, call, process_failed};
use crate::agent::protocol::client_message::Message as Outbound;
use crate::agent::protocol::server_message::Message as Inbound;
use crate::agent::protocol::step_update::Step;
use crate::agent::protocol::{self, ClientMessage, MAX_MESSAGE_BYTES, ServerMessage, State};
use crate::base::text;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// A tool's result is cut to this, which fits a message and is far more than the model is shown.
const MAX_RESULT_CHARS: usize = MAX_MESSAGE_BYTES / 8;

type Handler<In, Out> = Box<dyn FnMut(In) -> BoxFuture<'static, Out> + Send>;

#[derive(Default)]
pub(super) struct Handlers {
    pub tools: HashMap<String, Handler<Value, Result<String, String>>>,
    pub approve: Option<Handler<Call, bool>>,
    pub answer: Option<Handler<(String, Vec<String>), String>>,
}

pub(super) struct Server(pub tokio::process::Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.terminate();
    }
}

impl Server {
    fn terminate(&self) {
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            rustix::process::kill_process(pid, Signal::TERM).ok();
        }
    }
}

/// One conversation. Your tools and approvals are served only while a [`Turn`] is being read.
pub struct Agent {
    socket: Socket,
    handlers: Handlers,
    id: String,
    usage: Usage,
    /// How many messages have been sent whose turns have not ended.
    unanswered: usize,
    /// A handler's future was dropped before it answered the agent, so the turn must be cancelled.
    is_stalled: bool,
    is_in_woken_turn: bool,
    /// Turns that background work started, and that went by while another was being read.
    missed: VecDeque<TurnProgress>,
    server: Server,
}

#[derive(Default)]
struct TurnProgress {
    events: VecDeque<Event>,
    end: Option<Result<Reply, Error>>,
}

/// A turn in progress. If it is dropped before its end, the next one cancels it.
#[must_use]
pub struct Turn<'a> {
    agent: &'a mut Agent,
    is_woken: bool,
    progress: TurnProgress,
}

impl Agent {
    pub(super) async fn open(
        server: Server,
        socket: Socket,
        init: protocol::Init,
        handlers: Handlers,
    ) -> Result<Self, Error> {
        let mut agent = Self {
            socket,
            handlers,
            id: String::new(),
            usage: Usage::default(),
            unanswered: 0,
            is_stalled: false,
            is_in_woken_turn: false,
            missed: VecDeque::new(),
            server,
        };
        agent.send(Outbound::Init(init)).await?;
        match agent.receive().await? {
            Inbound::InitResponse(response) => Ok(Self { id: response.conversation_id, ..agent }),
            _ => Err(process_failed("it did not answer the first message")),
        }
    }

    /// The conversation's id, for [`Builder::resume`](super::Builder::resume).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the conversation had spent when its last turn ended.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Sends a message, and waits for the end of its turn.
    pub async fn chat(&mut self, message: &str) -> Result<Reply, Error> {
        self.stream(message).await?.reply().await
    }

    /// Sends a message, and gives its turn to be read as it goes.
    pub async fn stream(&mut self, message: &str) -> Result<Turn<'_>, Error> {
        if message.trim().is_empty() || message.len() > MAX_MESSAGE_BYTES - 100 {
            let limit = MAX_MESSAGE_BYTES >> 20;
            let why = format!("a message must have some text, and at most {limit} MB");
            return Err(Error::Failed(why));
        }
        while self.unanswered > 0 {
            if let Err(error @ Error::Server(_)) = self.turn(false).cancel().await {
                return Err(error);
            }
        }
        self.unanswered += 1;
        self.send(Outbound::UserMessage(protocol::UserMessage { text: message.to_owned() }))
            .await?;
        Ok(self.turn(false))
    }

    /// The oldest unread turn that a timer, a subagent or a background command starts.
    pub fn listen(&mut self) -> Turn<'_> {
        self.turn(true)
    }

    /// Ends the agent's process as dropping does, but waits, so that the conversation can be resumed at once.
    pub async fn close(mut self) {
        self.server.terminate();
        self.server.0.wait().await.ok();
    }

    fn turn(&mut self, is_woken: bool) -> Turn<'_> {
        let progress = self.missed.pop_front_if(|_| is_woken).unwrap_or_default();
        Turn { agent: self, is_woken, progress }
    }

    async fn send(&mut self, message: Outbound) -> Result<(), Error> {
        let bytes = ClientMessage { message: Some(message) }.encode_to_vec();
        self.socket.send(Message::binary(bytes)).await.map_err(process_failed)
    }

    async fn receive(&mut self) -> Result<Inbound, Error> {
        if std::mem::take(&mut self.is_stalled) {
            self.send(Outbound::Cancel(protocol::Cancel {})).await?;
        }
        loop {
            let received =
                self.socket.next().await.ok_or_else(|| process_failed("it has ended"))?;
            let Message::Binary(bytes) = received.map_err(process_failed)? else { continue };
            match ServerMessage::decode(bytes).map_err(process_failed)?.message {
                Some(Inbound::Error(error)) => {
                    let text = format!("{}; {}", error.message, error.hint);
                    return Err(Error::Failed(text.trim_end_matches("; ").to_owned()));
                }
                Some(message) => return Ok(message),
                None => {}
            }
        }
    }

    /// Serves a request of the agent's, or gives the events of a step.
    async fn take(&mut self, update: protocol::StepUpdate) -> Result<Vec<Event>, Error> {
        let answer = match update.step {
            Some(Step::TextDelta(text)) if update.agent.is_empty() => {
                return Ok(vec![Event::Text(text)]);
            }
            Some(Step::ReasoningDelta(text)) if update.agent.is_empty() => {
                return Ok(vec![Event::Reasoning(text)]);
            }
            Some(Step::Reply(reply)) => {
                return Ok(reply.calls.into_iter().map(call).map(Event::Call).collect());
            }
            Some(Step::Notice(text)) => return Ok(vec![Event::Notice(text)]),
            Some(Step::ToolOutput(protocol::ToolOutput { call_id: id, content, is_error })) => {
                return Ok(vec![Event::Output { id, content, is_error }]);
            }
            Some(Step::ToolRequest(protocol::ToolRequest { request_id, call: asked })) => {
                let Call { tool, arguments, .. } = call(asked.unwrap_or_default());
                let result = match self.handlers.tools.get_mut(&tool) {
                    Some(run) => run(arguments).await,
                    None => Err("The host has no such tool.".to_owned()),
                };
                let (is_error, Ok(content) | Err(content)) = (result.is_err(), result);
                let content = text::cut(&content, MAX_RESULT_CHARS);
                Outbound::ToolResult(protocol::ToolResult { request_id, content, is_error })
            }
            Some(Step::PermissionRequest(request)) => {
                let protocol::PermissionRequest { request_id, call: asked, rules } = request;
                let objections = rules.into_iter().map(|rule| rule.reason).collect();
                let asked = Call { objections, ..call(asked.unwrap_or_default()) };
                let allow = match &mut self.handlers.approve {
                    Some(decide) => decide(asked).await,
                    None => false,
                };
                Outbound::PermissionResponse(protocol::PermissionResponse { request_id, allow })
            }
            Some(Step::Question(protocol::Question { request_id, question, options })) => {
                let answer = match &mut self.handlers.answer {
                    Some(answer) => answer((question, options)).await,
                    None => String::new(),
                };
                Outbound::QuestionResponse(protocol::QuestionResponse { request_id, answer })
            }
            _ => return Ok(Vec::new()),
        };
        self.send(answer).await.map(|()| Vec::new())
    }
}

impl Turn<'_> {
    /// The next event. Gives `None` at the end of the turn, when [`Self::reply`] says how it went.
    pub async fn next(&mut self) -> Option<Event> {
        while self.progress.events.is_empty() && self.progress.end.is_none() {
            if let Err(error) = self.advance(false).await {
                self.progress.end = Some(Err(error));
            }
        }
        self.progress.events.pop_front()
    }

    /// Waits for the end of the turn.
    pub async fn reply(mut self) -> Result<Reply, Error> {
        while self.next().await.is_some() {}
        self.progress.end.unwrap_or(Err(Error::Cancelled))
    }

    /// Ends the turn and its subagents. Gives [`Error::Cancelled`], unless it had just ended by itself.
    pub async fn cancel(mut self) -> Result<Reply, Error> {
        self.is_woken &= self.agent.unanswered == 0;
        if self.progress.end.is_none() {
            self.agent.send(Outbound::Cancel(protocol::Cancel {})).await?;
        }
        // A turn that is only listened for may not have begun.
        while self.progress.end.is_none() && !self.is_woken {
            self.advance(true).await?;
        }
        self.progress.end.unwrap_or(Err(Error::Cancelled))
    }

    async fn advance(&mut self, is_cancelled: bool) -> Result<(), Error> {
        let state = match self.agent.receive().await? {
            Inbound::TrajectoryState(state) => state,
            Inbound::StepUpdate(update) if !is_cancelled => {
                self.agent.is_stalled = true;
                let events = self.agent.take(update).await;
                self.agent.is_stalled = false;
                return events.map(|events| self.current().events.extend(events));
            }
            _ => return Ok(()),
        };
        let Some(usage) = state.usage else {
            self.agent.is_in_woken_turn = state.woken;
            // An earlier cancel may have ended a woken turn instead of this one, so it is sent again.
            if is_cancelled {
                self.agent.send(Outbound::Cancel(protocol::Cancel {})).await?;
            }
            return Ok(());
        };
        let protocol::Usage { input_tokens, output_tokens, usd, .. } = usage;
        self.agent.usage = Usage { input_tokens, output_tokens, usd };
        self.agent.unanswered = self.agent.unanswered.saturating_sub(usize::from(!state.woken));
        if state.woken || !self.is_woken {
            self.current().end = Some(match state.state() {
                State::Finished => Ok(Reply { text: state.text, is_waiting: state.waiting }),
                State::Cancelled => Err(Error::Cancelled),
                State::GaveUp => Err(Error::GaveUp(state.text)),
                State::OverBudget => Err(Error::OverBudget(state.text)),
                State::Failed | State::Running | State::Unspecified => {
                    Err(Error::Failed(state.text))
                }
            });
        }
        self.agent.is_in_woken_turn = false;
        Ok(())
    }

    /// The progress of the turn that the agent is in, which may be a woken turn that this one waits behind.
    fn current(&mut self) -> &mut TurnProgress {
        if self.is_woken || !self.agent.is_in_woken_turn {
            return &mut self.progress;
        }
        let missed = &mut self.agent.missed;
        let unfinished = missed.pop_back_if(|progress| progress.end.is_none());
        missed.push_back_mut(unfinished.unwrap_or_default())
    }
}
