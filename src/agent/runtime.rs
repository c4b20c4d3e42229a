//! What a conversation shares with those of its subagents.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::event::{Event, Signal};
use super::guardrails::audit::Audit;
use super::inbox::Inbox;
use super::kit::Kit;
use super::models::Models;
use super::place::Place;
use super::session::Journal;
use super::tools::{Knowledge, Shells, Tasks, Team, Toolbox};
use super::workspace::Workspace;
use crate::model::Effort;
use crate::sandbox::Secrets;
use crate::trajectory::{Source, Step};

pub struct Runtime {
    pub models: Models,
    pub effort: Effort,
    pub recover_from_cutoffs: bool,
    pub kit: Kit,
    pub toolbox: Toolbox,
    pub workspace: Workspace,
    pub place: Place,
    pub secrets: Secrets,
    /// The main agent's.
    pub inbox: Arc<Inbox>,
    pub tasks: Tasks,
    pub shells: Shells,
    pub team: Team,
    /// `None` in a rollout.
    pub attended: Option<Attended>,
    pub sink: Box<dyn Fn(Signal) + Send + Sync>,
}

/// What a session has beyond a rollout.
pub struct Attended {
    pub auto_approve: bool,
    /// Somebody answers requests for permission.
    pub is_asked: bool,
    /// The session goes on after its first turn.
    pub stays: bool,
    /// Added to every system prompt.
    pub briefing: String,
    pub audit: Audit,
    pub journal: Journal,
    pub knowledge: Knowledge,
}

/// Tells the runtime's host what one conversation does.
#[derive(Clone, Copy)]
pub struct Voice<'a> {
    pub runtime: &'a Runtime,
    /// `None` for the main agent.
    pub agent: Option<&'a str>,
}

impl Runtime {
    pub fn new(
        models: Models,
        kit: Kit,
        toolbox: Toolbox,
        workspace: Workspace,
        sink: impl Fn(Signal) + Send + Sync + 'static,
    ) -> Self {
        Self {
            models,
            effort: Effort::default(),
            recover_from_cutoffs: true,
            kit,
            toolbox,
            workspace,
            place: Place::Here,
            secrets: Secrets::default(),
            inbox: Arc::default(),
            tasks: Tasks::default(),
            shells: Shells::default(),
            team: Team::default(),
            attended: None,
            sink: Box::new(sink),
        }
    }

    /// `None` if the host gives no answer.
    pub async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Signal) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        (self.sink)(request(sender));
        answer.await.ok()
    }

    /// What a system prompt says beyond the harness.
    pub fn briefing(&self) -> String {
        let Some(attended) = &self.attended else { return String::new() };
        format!("{}\n\n{}", attended.briefing, attended.knowledge.recall())
    }
}

impl Voice<'_> {
    pub fn tell(self, event: Event) {
        (self.runtime.sink)(Signal::Event { agent: self.agent.map(str::to_owned), event });
    }

    /// Records words that the runtime, not the user, says to the model.
    pub fn notice(self, words: impl Into<String>) -> String {
        let words = self.runtime.secrets.redact(words.into());
        self.tell(Event::Step { step: Step::said(Source::System, &words) });
        words
    }
}
