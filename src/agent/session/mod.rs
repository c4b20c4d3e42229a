//! A conversation with a user or a host. It takes one request at a time, and is woken by its own background work.

mod folders;
mod setup;
mod trusted_settings;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

pub use self::folders::{FolderFlags, Folders};
pub use self::setup::{Host, Setup};
pub use self::trusted_settings::trusted_settings;
use super::conversation::Conversation;
use super::event::{Ending, Signal, TurnEnd};
use super::state::SharedState;
pub use super::state::journal;
use super::state::tasks::TaskKind;
use super::turn;
use crate::base::error::{Error, Kind, Result};
use crate::gateway::budget::Budget;

enum HostCommand {
    Say(String),
    Cancel,
}

pub struct Session {
    pub id: String,
    pub tools: Vec<String>,
    /// Closes when the session ends. By itself, a session ends only at the cap on time.
    pub signals: UnboundedReceiver<Signal>,
    commands: UnboundedSender<HostCommand>,
    task: JoinHandle<()>,
}

impl Session {
    /// Needs a single-threaded Tokio runtime, or a subagent could end with an unread message in its inbox.
    pub async fn open(setup: &Setup, host: Host) -> Result<Self> {
        let ((commands, inbound), (outbound, signals)) = (unbounded_channel(), unbounded_channel());
        let (shared, history, budget) = setup.start(host, outbound).await?;
        let id = shared.session.iter().map(|session| session.journal.id.clone()).collect();
        let tools = shared.tools.names(false).into_iter().map(str::to_owned).collect();
        let inbox = Arc::clone(&shared.main_inbox);
        let session_loop = SessionLoop {
            shared: Arc::new(shared),
            conversation: Conversation { inbox, history, ..Conversation::default() },
            budget,
            commands: inbound,
            waiting: VecDeque::new(),
        };
        let task = tokio::spawn(session_loop.run(setup.caps.time()));
        Ok(Self { id, tools, signals, commands, task })
    }

    /// Each request gets a turn of its own, after those before it.
    pub fn say(&self, request: String) {
        self.commands.send(HostCommand::Say(request)).ok();
    }

    /// Ends the turn, and the subagents, which would go on spending.
    pub fn cancel(&self) {
        self.commands.send(HostCommand::Cancel).ok();
    }

    /// Ends the session. Nothing that it started is alive on return.
    pub async fn close(self) {
        drop(self.commands);
        self.task.await.ok();
    }
}

struct SessionLoop {
    shared: Arc<SharedState>,
    conversation: Conversation,
    budget: Arc<Budget>,
    commands: UnboundedReceiver<HostCommand>,
    waiting: VecDeque<String>,
}

impl SessionLoop {
    async fn run(mut self, time: Option<Duration>) {
        let is_out_of_time =
            tokio::time::timeout(time.unwrap_or(Duration::MAX), self.take_turns()).await.is_err();
        let shared = Arc::clone(&self.shared);
        shared.tasks.stop(|_| true).await;
        tokio::join!(shared.executor.close(), shared.tools.servers.close());
        if is_out_of_time {
            let cap = Error::new(Kind::OutOfTime, "--max-time is up").hint("give it more time");
            self.report_end(Err(cap));
        }
    }

    async fn take_turns(&mut self) {
        while let Some(request) = self.next_request().await {
            (self.shared.sink)(Signal::TurnStarted { is_woken: request.is_none() });
            let (commands, waiting) = (&mut self.commands, &mut self.waiting);
            let cancelled = async {
                while let Some(HostCommand::Say(request)) = commands.recv().await {
                    waiting.push_back(request);
                }
            };
            let ending = tokio::select! {
                ending = turn::run(&self.shared, &mut self.conversation, request) => ending.map(Some),
                () = cancelled => Ok(None),
            };
            if ending.as_ref().map_or_else(Error::is_capped, Option::is_none) {
                self.stop_subagents().await;
                // A message that is left in the inbox would start the work again at once.
                self.shared.deliver_messages(&mut self.conversation);
            }
            let saved = self.shared.save(&self.conversation);
            self.report_end(ending.and_then(|ending| saved.map(|()| ending)));
            if self.commands.is_closed() {
                return;
            }
        }
    }

    /// Gives `None` once the session is closed, and `Some(None)` for a turn on what the inbox holds.
    async fn next_request(&mut self) -> Option<Option<String>> {
        while self.waiting.is_empty() {
            tokio::select! {
                biased;
                command = self.commands.recv() => match command? {
                    HostCommand::Say(request) => self.waiting.push_back(request),
                    HostCommand::Cancel => self.stop_subagents().await,
                },
                () = self.shared.main_inbox.wait_for_message() => break,
            }
        }
        Some(self.waiting.pop_front())
    }

    async fn stop_subagents(&mut self) {
        let stopped = self.shared.tasks.stop(|kind| matches!(kind, TaskKind::Subagent)).await;
        if !stopped.is_empty() {
            let ids = stopped.join(", ");
            let words = format!("These subagents were stopped, and will not report: {ids}.");
            self.shared.add_notice(&mut self.conversation, words);
        }
    }

    fn report_end(&self, ending: Result<Option<Ending>>) {
        let pending =
            self.shared.tasks.count(|kind| matches!(kind, TaskKind::Subagent | TaskKind::Timer));
        let is_waiting = pending > 0 || !self.shared.main_inbox.is_empty();
        let spend = self.budget.bill().total;
        (self.shared.sink)(Signal::TurnEnded(TurnEnd { ending, spend, is_waiting }));
    }
}
