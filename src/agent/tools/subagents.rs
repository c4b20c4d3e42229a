//! The tools for subagents, which have their parent's guardrails, sandbox and budget.

use std::sync::Arc;

use super::context::{CallContext, RunTurn};
use crate::agent::conversation::Conversation;
use crate::agent::event::Event;
use crate::agent::harness::SubagentDefinition;
use crate::agent::state::SharedState;
use crate::agent::state::subagents::Subagent;
use crate::agent::state::tasks::TaskKind;
use crate::agent::toolset::Output;
use crate::base::error::Result;
use crate::base::text::{self, pattern};
use crate::formats::trajectory::Outcome;

const MAX_IN_BACKGROUND: usize = 8;
const PARENT: &str = "parent";

pattern!(NAME, "^[a-z0-9][a-z0-9_-]{0,63}$");

pub fn define(shared: &SharedState, name: &str, description: &str, persona: &str) -> Output {
    if !NAME.is_match(name) || shared.harness.subagents.contains_key(name) {
        return Err("Give it a name of lower-case letters, digits and hyphens that the harness does not use.".to_owned());
    }
    let definition =
        SubagentDefinition { description: description.into(), persona: persona.into() };
    shared.subagents.define(name, definition);
    Ok(format!("Defined `{name}`."))
}

pub async fn invoke(
    context: &CallContext<'_>,
    name: Option<&str>,
    task: &str,
    background: bool,
) -> Result<Output> {
    let CallContext { shared, run_turn, call, .. } = *context;
    let subagent = match shared.subagents.create(name, task) {
        Ok(subagent) if background => return Ok(start(context, &subagent, task)),
        Ok(subagent) => subagent,
        Err(problem) => return Ok(Err(problem)),
    };
    let mut conversation = subagent.conversation.lock().await;
    let output =
        work(run_turn, shared, &mut conversation, task.into(), call.call_id.clone()).await?;
    Ok(match shared.session {
        Some(_) => output.map(|reply| format!("{reply}\n(From the subagent {}.)", subagent.id)),
        None => output,
    })
}

async fn work(
    run_turn: RunTurn,
    shared: &Arc<SharedState>,
    conversation: &mut Conversation,
    request: String,
    call_id: String,
) -> Result<Output> {
    let name = conversation.subagent.as_ref().map(|it| it.name.clone()).unwrap_or_default();
    shared.agent(conversation).emit(Event::SubagentStart { name, call_id });
    let mut ending = run_turn(shared, conversation, Some(request)).await?;
    // A message may have come during the subagent's last step.
    while ending.outcome == Outcome::Finished && !conversation.inbox.is_empty() {
        let next = run_turn(shared, conversation, None).await?;
        ending.outcome = next.outcome;
        ending.reply += &format!("\n\n{}", next.reply);
    }
    shared.agent(conversation).emit(Event::SubagentEnd);
    Ok(match ending.outcome {
        Outcome::Finished => Ok(ending.reply),
        outcome => Err(format!("The subagent {outcome}.")),
    })
}

/// Has the subagent work on `request` in the background.
fn start(context: &CallContext<'_>, subagent: &Subagent, request: &str) -> Output {
    let CallContext { shared, run_turn, limit, inbox, .. } = *context;
    let tasks = &shared.tasks;
    if tasks.count(|kind| matches!(kind, TaskKind::Subagent)) >= MAX_IN_BACKGROUND {
        return Err(format!("{MAX_IN_BACKGROUND} subagents are at work. Wait for one first."));
    }
    let mut conversation =
        Arc::clone(&subagent.conversation).try_lock_owned().map_err(|_| "It is at work.")?;
    let shared = Arc::clone(shared);
    let (request, call_id) = (request.to_owned(), context.call.call_id.clone());
    let working = async move {
        match work(run_turn, &shared, &mut conversation, request, call_id).await {
            Ok(Ok(words) | Err(words)) => text::cut(&words, limit),
            Err(fault) => format!("It could not go on: {fault}"),
        }
    };
    let label = "a subagent".to_owned();
    let id = tasks.start(TaskKind::Subagent, Some(&subagent.id), label, inbox, working)?;
    Ok(format!("{id} is at work. You get a message when it ends."))
}

pub fn send(context: &CallContext<'_>, to: &str, message: &str) -> Output {
    let from = context.subagent_id.unwrap_or(PARENT);
    let inbox = match to {
        _ if to == from => return Err("That is you. Give the id of a subagent.".to_owned()),
        PARENT => Arc::clone(&context.shared.main_inbox),
        _ => match context.shared.subagents.find(to)? {
            working if !working.is_idle() => working.inbox,
            idle if context.subagent_id.is_none() => return start(context, &idle, message),
            _ => return Err(format!("{to} has finished.")),
        },
    };
    inbox.post("message", format!("A message from {from}: {}", text::cut(message, context.limit)));
    Ok("Sent.".to_owned())
}
