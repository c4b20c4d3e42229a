//! Subagents. They share their parent's runtime, and so its guardrails, sandbox and budget.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;

use super::tasks::{Kind, Verb};
use super::{Context, Output};
use crate::agent::conversation::{Conversation, Identity};
use crate::agent::event::Event;
use crate::agent::inbox::Inbox;
use crate::agent::kit::Subagent;
use crate::agent::runtime::Runtime;
use crate::error::Result;
use crate::store::lock::lock;
use crate::text::{self, pattern};
use crate::trajectory::Outcome;

const MAX_IN_BACKGROUND: usize = 8;
const PARENT: &str = "parent";

pattern!(NAME, "^[a-z0-9][a-z0-9_-]{0,63}$");

#[derive(Default)]
pub struct Team {
    defined: Mutex<BTreeMap<String, Subagent>>,
    members: Mutex<Vec<Member>>,
}

#[derive(Clone)]
struct Member {
    id: String,
    task: String,
    inbox: Arc<Inbox>,
    /// Locked while it works.
    conversation: Arc<tokio::sync::Mutex<Conversation>>,
}

impl Team {
    /// Its members hold the runtime that holds it.
    pub fn dismiss(&self) {
        lock(&self.members).clear();
    }

    fn member(&self, id: &str) -> Result<Member, String> {
        let found = lock(&self.members).iter().find(|member| member.id == id).cloned();
        found.ok_or_else(|| {
            format!("There is no subagent with the id `{id}`. manage_subagents lists them.")
        })
    }
}

fn definitions(runtime: &Runtime) -> BTreeMap<String, Subagent> {
    lock(&runtime.team.defined).clone().into_iter().chain(runtime.kit.subagents.clone()).collect()
}

pub fn define(runtime: &Runtime, name: &str, subagent: Subagent) -> Output {
    if !NAME.is_match(name) || runtime.kit.subagents.contains_key(name) {
        return Err("Give it a name of lower-case letters, digits and hyphens that the harness does not use.".to_owned());
    }
    lock(&runtime.team.defined).insert(name.to_owned(), subagent);
    Ok(format!("Defined `{name}`."))
}

pub async fn invoke(
    context: &Context<'_>,
    name: Option<&str>,
    task: &str,
    background: bool,
) -> Result<Output> {
    let (runtime, mut known) = (context.runtime, definitions(context.runtime));
    if let Some(unknown) = name.filter(|name| !known.contains_key(*name)) {
        let known: String = known.keys().map(|name| format!(", or use `{name}`")).collect();
        return Ok(Err(format!("There is no subagent `{unknown}`. Leave out the name{known}.")));
    }
    let (definition, name) =
        (name.and_then(|name| known.remove(name)), name.unwrap_or("general").to_owned());
    let id = format!("{name}-{}", lock(&runtime.team.members).len() + 1);
    let conversation = Conversation::of_subagent(
        Arc::clone(runtime),
        Identity { id: id.clone(), name, definition },
    );
    let (inbox, label) =
        (Arc::clone(&conversation.inbox), text::head(&text::one_line(task), 80).to_owned());
    let member = Member { id, task: label, inbox, conversation: Arc::new(conversation.into()) };
    lock(&runtime.team.members).push(member.clone());
    if background {
        return Ok(start(context, &member, task));
    }
    let output =
        work(&mut *member.conversation.lock().await, Some(task.to_owned()), &context.call.call_id)
            .await?;
    Ok(match runtime.attended {
        Some(_) => output.map(|reply| format!("{reply}\n(From the subagent {}.)", member.id)),
        None => output,
    })
}

/// Boxed, since a conversation's loop comes back here.
fn work<'a>(
    conversation: &'a mut Conversation,
    request: Option<String>,
    call_id: &'a str,
) -> BoxFuture<'a, Result<Output>> {
    Box::pin(async move {
        let name = conversation
            .subagent
            .as_ref()
            .map(|identity| identity.name.clone())
            .unwrap_or_default();
        conversation.voice().tell(Event::SubagentStart { name, call_id: call_id.to_owned() });
        let mut ending = conversation.run(request).await?;
        // A message may have come during its last step.
        while ending.outcome == Outcome::Finished && !conversation.inbox.is_empty() {
            let next = conversation.run(None).await?;
            (ending.outcome, ending.reply) =
                (next.outcome, format!("{}\n\n{}", ending.reply, next.reply));
        }
        conversation.voice().tell(Event::SubagentEnd);
        Ok(match ending.outcome {
            Outcome::Finished => Ok(ending.reply),
            outcome => Err(format!("The subagent {outcome}.")),
        })
    })
}

fn start(context: &Context<'_>, member: &Member, request: &str) -> Output {
    let tasks = &context.runtime.tasks;
    if tasks.count(|kind| matches!(kind, Kind::Subagent)) >= MAX_IN_BACKGROUND {
        return Err(format!("{MAX_IN_BACKGROUND} subagents are at work. Wait for one first."));
    }
    let mut conversation =
        Arc::clone(&member.conversation).try_lock_owned().map_err(|_| "It is at work.")?;
    let (request, call_id, limit) =
        (request.to_owned(), context.call.call_id.clone(), context.limit);
    let working = async move {
        match work(&mut conversation, Some(request), &call_id).await {
            Ok(Ok(words) | Err(words)) => text::cut(&words, limit),
            Err(fault) => format!("It could not go on: {fault}"),
        }
    };
    let id = tasks.start(
        Kind::Subagent,
        Some(&member.id),
        "a subagent".to_owned(),
        context.inbox,
        working,
    )?;
    Ok(format!("{id} is at work. You get a message when it ends."))
}

pub async fn manage(runtime: &Runtime, verb: Verb, id: Option<&str>, patience: Duration) -> Output {
    if verb != Verb::List {
        return runtime.tasks.manage(verb, id, None, patience).await;
    }
    let defined = definitions(runtime)
        .into_iter()
        .map(|(name, subagent)| format!("Defined: {name}: {}", subagent.description));
    let members = lock(&runtime.team.members).clone().into_iter().map(|member| {
        let state = if member.conversation.try_lock().is_ok() { "Idle" } else { "At work" };
        format!("{state}: {}: {}", member.id, member.task)
    });
    Ok(Some(defined.chain(members).collect::<Vec<_>>().join("\n"))
        .filter(|list| !list.is_empty())
        .unwrap_or_else(|| "There are none.".to_owned()))
}

pub fn send(context: &Context<'_>, to: &str, message: &str) -> Output {
    let from = context.agent.unwrap_or(PARENT);
    let inbox = match (to, context.agent) {
        _ if to == from => return Err("That is you. Give the id of a subagent.".to_owned()),
        (PARENT, _) => Arc::clone(&context.runtime.inbox),
        (_, sender) => {
            let member = context.runtime.team.member(to)?;
            if member.conversation.try_lock().is_ok() {
                return sender.map_or_else(
                    || start(context, &member, message),
                    |_| Err(format!("{to} has finished.")),
                );
            }
            member.inbox
        }
    };
    inbox.post("message", format!("A message from {from}: {}", text::cut(message, context.limit)));
    Ok("Sent.".to_owned())
}
