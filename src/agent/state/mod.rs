//! The state that the main agent shares with its subagents, and that tools work on.

pub mod journal;
pub mod knowledge;
mod shells;
pub mod subagents;
pub mod tasks;

use std::sync::Arc;

use tokio::sync::oneshot;

use self::journal::Journal;
use self::knowledge::Knowledge;
use self::shells::Shells;
use self::subagents::Subagents;
use self::tasks::Tasks;
use super::conversation::Conversation;
use super::event::{Event, Signal};
use super::executor::Executor;
use super::guardrails::audit::Audit;
use super::harness::LoadedHarness;
use super::history::Exchange;
use super::inbox::Inbox;
use super::models::Models;
use super::toolset::ToolSet;
use super::workspace::Workspace;
use crate::base::error::Result;
use crate::formats::trajectory::{Source, Step};
use crate::gateway::model::Effort;
use crate::sandbox::Secrets;

pub struct SharedState {
    pub models: Models,
    pub effort: Effort,
    pub recover_from_cutoffs: bool,
    pub harness: LoadedHarness,
    pub tools: ToolSet,
    pub workspace: Workspace,
    pub executor: Executor,
    pub secrets: Secrets,
    pub main_inbox: Arc<Inbox>,
    pub tasks: Tasks,
    pub shells: Shells,
    pub subagents: Subagents,
    /// `None` in a rollout.
    pub session: Option<SessionState>,
    /// Passes a signal to the host: the program that runs the agent.
    pub sink: Box<dyn Fn(Signal) + Send + Sync>,
}

/// The state that a session has and a rollout has not.
pub struct SessionState {
    pub auto_approve: bool,
    pub host_grants_permissions: bool,
    pub takes_more_requests: bool,
    /// Text that is added to every system prompt.
    pub prompt_addition: String,
    pub audit: Audit,
    pub journal: Journal,
    pub knowledge: Knowledge,
}

/// The shared state, and the agent in whose name events are sent to the host.
#[derive(Clone, Copy)]
pub struct AgentHandle<'a> {
    pub shared: &'a Arc<SharedState>,
    /// `None` for the main agent.
    pub subagent_id: Option<&'a str>,
}

impl SharedState {
    pub fn new(
        models: Models,
        harness: LoadedHarness,
        tools: ToolSet,
        workspace: Workspace,
        sink: impl Fn(Signal) + Send + Sync + 'static,
    ) -> Self {
        Self {
            models,
            effort: Effort::default(),
            recover_from_cutoffs: true,
            subagents: Subagents::new(harness.subagents.clone()),
            harness,
            tools,
            workspace,
            executor: Executor::Direct,
            secrets: Secrets::default(),
            main_inbox: Arc::default(),
            tasks: Tasks::default(),
            shells: Shells::default(),
            session: None,
            sink: Box::new(sink),
        }
    }

    pub fn takes_more_requests(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.takes_more_requests)
    }

    /// Sends the host a request, and waits. Gives `None` if the host drops it without an answer.
    pub async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Signal) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        (self.sink)(request(sender));
        answer.await.ok()
    }

    pub fn agent<'a>(self: &'a Arc<Self>, conversation: &'a Conversation) -> AgentHandle<'a> {
        let subagent_id = conversation.subagent.as_ref().map(|identity| identity.id.as_str());
        AgentHandle { shared: self, subagent_id }
    }

    /// Saves a session's main conversation. Those of rollouts and subagents are not kept.
    pub fn save(&self, Conversation { subagent, history, .. }: &Conversation) -> Result<()> {
        let session = self.session.as_ref().filter(|_| subagent.is_none() && !history.is_empty());
        session.map_or(Ok(()), |session| session.journal.save(history, &self.secrets))
    }

    pub fn add_notice(self: &Arc<Self>, conversation: &mut Conversation, words: impl Into<String>) {
        conversation.history.answer_open_calls();
        let notice = Some(self.agent(conversation).notice(words));
        conversation.history.push(Exchange { notice, ..Exchange::default() });
    }

    /// Moves the messages in the conversation's inbox to its history.
    pub fn deliver_messages(self: &Arc<Self>, conversation: &mut Conversation) {
        let messages = conversation.inbox.take_all();
        if !messages.is_empty() {
            self.add_notice(conversation, messages.join("\n\n"));
        }
    }
}

impl AgentHandle<'_> {
    pub fn emit(self, event: Event) {
        (self.shared.sink)(Signal::Event { agent: self.subagent_id.map(str::to_owned), event });
    }

    /// Emits words that harness2, not the user, says to the model. Gives them back without secrets.
    pub fn notice(self, words: impl Into<String>) -> String {
        let words = self.shared.secrets.redact(words.into());
        self.emit(Event::Step { step: Step::said(Source::System, &words) });
        words
    }
}
