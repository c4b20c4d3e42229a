//! The subagents that can be invoked, and those that have been.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::agent::conversation::{Conversation, Identity};
use crate::agent::harness::SubagentDefinition;
use crate::agent::inbox::Inbox;
use crate::base::store::lock::lock;
use crate::base::text;

pub struct Subagents {
    definitions: Mutex<BTreeMap<String, SubagentDefinition>>,
    invoked: Mutex<Vec<Subagent>>,
}

#[derive(Clone)]
pub struct Subagent {
    pub id: String,
    task: String,
    pub inbox: Arc<Inbox>,
    /// Locked while the subagent works.
    pub conversation: Arc<tokio::sync::Mutex<Conversation>>,
}

impl Subagent {
    pub fn is_idle(&self) -> bool {
        self.conversation.try_lock().is_ok()
    }
}

impl Subagents {
    pub fn new(definitions: BTreeMap<String, SubagentDefinition>) -> Self {
        Self { definitions: definitions.into(), invoked: Mutex::default() }
    }

    pub fn define(&self, name: &str, definition: SubagentDefinition) {
        lock(&self.definitions).insert(name.to_owned(), definition);
    }

    /// Adds an idle subagent of the definition `name`, or a general one.
    pub fn create(&self, name: Option<&str>, task: &str) -> Result<Subagent, String> {
        let known = lock(&self.definitions);
        if let Some(unknown) = name.filter(|name| !known.contains_key(*name)) {
            let known: String = known.keys().map(|name| format!(", or use `{name}`")).collect();
            return Err(format!("There is no subagent `{unknown}`. Leave out the name{known}."));
        }
        let persona = name.map(|name| known[name].persona.clone()).unwrap_or_default();
        let name = name.unwrap_or("general").to_owned();
        let id = format!("{name}-{}", lock(&self.invoked).len() + 1);
        let identity = Identity { id: id.clone(), name, persona };
        let conversation = Conversation { subagent: Some(identity), ..Conversation::default() };
        let inbox = Arc::clone(&conversation.inbox);
        let task = text::head(&text::one_line(task), 80).to_owned();
        let subagent = Subagent { id, task, inbox, conversation: Arc::new(conversation.into()) };
        lock(&self.invoked).push(subagent.clone());
        Ok(subagent)
    }

    pub fn find(&self, id: &str) -> Result<Subagent, String> {
        let found = lock(&self.invoked).iter().find(|subagent| subagent.id == id).cloned();
        found.ok_or_else(|| {
            format!("There is no subagent with the id `{id}`. manage_subagents lists them.")
        })
    }

    pub fn list(&self) -> String {
        let mut lines = Vec::new();
        for (name, definition) in lock(&self.definitions).iter() {
            lines.push(format!("Defined: {name}: {}", definition.description));
        }
        for subagent in lock(&self.invoked).iter() {
            let state = if subagent.is_idle() { "Idle" } else { "At work" };
            lines.push(format!("{state}: {}: {}", subagent.id, subagent.task));
        }
        if lines.is_empty() { "There are none.".to_owned() } else { lines.join("\n") }
    }
}
