//! A conversation with somebody: it takes requests one at a time, and is woken by its own background work.

pub mod journal;
mod setup;
mod site;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

pub use self::journal::Journal;
pub use self::setup::{Host, Setup};
pub use self::site::{Site, SiteFlags};
use super::conversation::Conversation;
use super::event::{Rest, Signal};
use super::runtime::Runtime;
use super::tools::TaskKind;
use crate::budget::Budget;
use crate::error::{Error, Kind, Result};

enum Order {
    Say(String),
    Cancel,
}

pub struct Session {
    pub id: String,
    pub tools: Vec<String>,
    /// Ends when the session has, which it does by itself only at the cap on time.
    pub signals: UnboundedReceiver<Signal>,
    orders: UnboundedSender<Order>,
    actor: JoinHandle<()>,
}

impl Session {
    /// It counts on a runtime with one thread: nothing happens between a subagent's last look at its inbox and its end.
    pub async fn open(setup: &Setup, host: Host) -> Result<Self> {
        let ((orders, inbound), (outbound, signals)) = (unbounded_channel(), unbounded_channel());
        let (runtime, history, budget) = setup.runtime(host, outbound).await?;
        let id = runtime.attended.iter().map(|attended| attended.journal.id.clone()).collect();
        let tools = runtime.toolbox.names(false).into_iter().map(str::to_owned).collect();
        let runtime = Arc::new(runtime);
        let conversation = Conversation::main(Arc::clone(&runtime), history);
        let actor =
            Actor { runtime, conversation, budget, orders: inbound, waiting: VecDeque::new() };
        Ok(Self { id, tools, signals, orders, actor: tokio::spawn(actor.live(setup.caps.time())) })
    }

    /// Each request gets a turn of its own, after those before it.
    pub fn say(&self, request: String) {
        self.orders.send(Order::Say(request)).ok();
    }

    /// Ends the turn, and the subagents, which would go on spending.
    pub fn cancel(&self) {
        self.orders.send(Order::Cancel).ok();
    }

    /// Nothing that it started is alive on return.
    pub async fn close(self) {
        drop(self.orders);
        self.actor.await.ok();
    }
}

struct Actor {
    runtime: Arc<Runtime>,
    conversation: Conversation,
    budget: Arc<Budget>,
    orders: UnboundedReceiver<Order>,
    waiting: VecDeque<String>,
}

impl Actor {
    async fn live(mut self, time: Option<Duration>) {
        let is_out_of_time =
            tokio::time::timeout(time.unwrap_or(Duration::MAX), self.take_turns()).await.is_err();
        let runtime = Arc::clone(&self.runtime);
        runtime.tasks.stop(|_| true).await;
        runtime.team.dismiss();
        tokio::join!(runtime.place.close(), runtime.toolbox.servers.close());
        if is_out_of_time {
            self.rest(Err(
                Error::new(Kind::OutOfTime, "--max-time is up").hint("give it more time")
            ));
        }
    }

    async fn take_turns(&mut self) {
        while let Some(request) = self.next_request().await {
            (self.runtime.sink)(Signal::Busy { is_woken: request.is_none() });
            let (orders, waiting) = (&mut self.orders, &mut self.waiting);
            let cancelled = async {
                while let Some(Order::Say(request)) = orders.recv().await {
                    waiting.push_back(request);
                }
            };
            let ending = tokio::select! {
                ending = self.conversation.run(request) => ending.map(Some),
                () = cancelled => Ok(None),
            };
            if ending.as_ref().map_or_else(Error::is_capped, Option::is_none) {
                self.stop_subagents().await;
                // News that is left in the inbox would start the work again at once.
                self.conversation.read_inbox();
            }
            let saved = self.conversation.save();
            self.rest(ending.and_then(|ending| saved.map(|()| ending)));
            if self.orders.is_closed() {
                return;
            }
        }
    }

    /// The inner `None` is a turn on what the inbox holds.
    async fn next_request(&mut self) -> Option<Option<String>> {
        while self.waiting.is_empty() {
            tokio::select! {
                biased;
                order = self.orders.recv() => match order? {
                    Order::Say(request) => self.waiting.push_back(request),
                    Order::Cancel => self.stop_subagents().await,
                },
                () = self.runtime.inbox.filled() => break,
            }
        }
        Some(self.waiting.pop_front())
    }

    async fn stop_subagents(&mut self) {
        let stopped = self.runtime.tasks.stop(|kind| matches!(kind, TaskKind::Subagent)).await;
        if !stopped.is_empty() {
            self.conversation.say(format!(
                "These subagents were stopped, and will not report: {}.",
                stopped.join(", ")
            ));
        }
    }

    fn rest(&self, ending: Result<Option<super::event::Ending>>) {
        let pending =
            self.runtime.tasks.count(|kind| matches!(kind, TaskKind::Subagent | TaskKind::Timer));
        let is_waiting = pending > 0 || !self.runtime.inbox.is_empty();
        (self.runtime.sink)(Signal::Idle(Rest {
            ending,
            spend: self.budget.bill().total,
            is_waiting,
        }));
    }
}
