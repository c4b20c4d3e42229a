//! What the main agent or a subagent keeps from one turn to the next.

use std::sync::Arc;

use super::history::History;
use super::inbox::Inbox;

#[derive(Default)]
pub struct Conversation {
    /// `None` for the main agent.
    pub subagent: Option<Identity>,
    pub inbox: Arc<Inbox>,
    pub history: History,
    /// Whether this process has added a request, and so has run the start hooks.
    pub has_started: bool,
}

pub struct Identity {
    pub id: String,
    pub name: String,
    pub persona: String,
}
