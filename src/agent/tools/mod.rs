//! Carries out a tool call, between the guardrails and the hooks.

mod commands;
mod context;
pub mod fetch;
mod file_access;
mod files;
mod guard;
mod pictures;
mod schedule;
mod search;
mod subagents;
mod web;

pub use self::context::CallContext;
use super::edit::Edit;
use super::event::{Inquiry, Question, Signal};
use super::state::{AgentHandle, SharedState};
use super::toolset::{Action, Output, TaskAction, given};
use crate::base::error::Result;
use crate::base::text;

/// The outer error is a fault, which ends the turn. The inner one is for the model.
pub async fn run(action: &Action, context: &mut CallContext<'_>) -> Result<Output> {
    let CallContext { shared, subagent_id, call, .. } = *context;
    let agent = AgentHandle { shared, subagent_id };
    let remarks = match guard::before(agent, call, action).await? {
        Ok(remarks) => remarks,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let output = dispatch(action, context).await?;
    Ok(guard::after(agent, call, action, output, remarks).await)
}

async fn dispatch(action: &Action, context: &mut CallContext<'_>) -> Result<Output> {
    let shared = context.shared;
    let knowledge = shared.session.as_ref().map(|session| &session.knowledge);
    let knowledge = knowledge.ok_or_else(|| "There are no notes here.".to_owned());
    let redacted = |text: &String| shared.secrets.redact(text.clone());
    Ok(match action {
        Action::ViewFile { .. }
        | Action::WriteToFile { .. }
        | Action::ReplaceFileContent { .. }
        | Action::MultiReplaceFileContent { .. }
        | Action::DeleteFile { .. }
        | Action::ListDir { .. }
        | Action::GrepSearch { .. }
        | Action::FindFile { .. } => file_access::run(action, context).await?,
        Action::RunCommand { command, timeout_seconds, background, shell } => {
            let background = *background == Some(true);
            commands::run(context, command, *timeout_seconds, background, given(shell)).await
        }
        Action::ManageTask { action, id, text, timeout_seconds } => {
            shared.tasks.manage(*action, given(id), given(text), *timeout_seconds).await
        }
        Action::Schedule { prompt, delay_seconds, cron } => {
            schedule::set(context, prompt, *delay_seconds, given(cron))
        }
        Action::InvokeSubagent { task, name, background } => {
            subagents::invoke(context, given(name), task, *background == Some(true)).await?
        }
        Action::DefineSubagent { name, description, instructions } => {
            subagents::define(shared, name, description, instructions)
        }
        Action::ManageSubagents { action: TaskAction::List, .. } => Ok(shared.subagents.list()),
        Action::ManageSubagents { action, id, timeout_seconds } => {
            shared.tasks.manage(*action, given(id), None, *timeout_seconds).await
        }
        Action::SendMessage { to, message } => subagents::send(context, to, message),
        Action::KnowledgeWrite { name, content } => {
            knowledge.and_then(|notes| notes.write(name, &redacted(content)))
        }
        Action::KnowledgeReplace { name, old_text, new_text } => {
            let edit = Edit { old_text: old_text.clone(), new_text: redacted(new_text) };
            knowledge.and_then(|notes| notes.replace(name, &edit))
        }
        Action::KnowledgeDelete { name } => knowledge.and_then(|notes| notes.delete(name)),
        Action::AskQuestion { question, options } => {
            ask_user(shared, Question { question: question.clone(), options: options.clone() })
                .await
        }
        Action::ReadUrlContent { url, start } => web::read(context, url, start.unwrap_or(0)).await,
        Action::SearchWeb { query } => web::search(&context.model.endpoint, query).await,
        Action::HostOrMcpTool => call_external(context).await?,
        Action::Finish { .. } => unreachable!("the turn handles it"),
    })
}

async fn ask_user(shared: &SharedState, question: Question) -> Output {
    match shared.ask(|reply| Signal::Ask(Inquiry::Question(question, reply))).await {
        Some(answer) if !answer.trim().is_empty() => Ok(format!("The user answers: {answer}")),
        _ => Err("The user gave no answer.".to_owned()),
    }
}

async fn call_external(context: &mut CallContext<'_>) -> Result<Output> {
    let CallContext { shared, call, limit, .. } = *context;
    let output = match shared.tools.servers.call(call).await {
        Some((output, pictures)) => pictures::attach(context, output, pictures, None).await?,
        None => {
            let answer = shared.ask(|reply| Signal::HostCall(call.clone(), reply)).await;
            answer.unwrap_or_else(|| Err("The tool gave no result.".to_owned()))
        }
    };
    let cut = |text: String| text::cut(&text, limit);
    Ok(output.map(cut).map_err(cut))
}
