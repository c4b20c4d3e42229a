//! The agent's tools: what a call asks for, and who carries it out.

mod catalog;
mod commands;
pub mod fetch;
mod files;
pub mod guard;
mod knowledge;
pub mod mcp;
mod on_files;
mod pictures;
mod schedule;
mod search;
mod shells;
mod tasks;
mod team;
mod toolbox;
mod web;

use std::sync::Arc;

use genai::chat::ToolCall;
use serde::Deserialize;

use self::files::Edit;
pub use self::knowledge::Knowledge;
pub use self::shells::Shells;
use self::tasks::Verb;
pub use self::tasks::{Kind as TaskKind, Tasks};
pub use self::team::Team;
pub use self::toolbox::{Offer, Policy, Toolbox, Web};
use super::event::{Question, Signal};
use super::inbox::Inbox;
use super::kit::Subagent;
use super::models::Line;
use super::runtime::Runtime;
use crate::document::images::Image;
use crate::error::Result;
use crate::text;

/// Either way the text goes back to the model.
pub type Output = Result<String, String>;

#[derive(Clone, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub enum Action {
    ViewFile {
        path: String,
        start_line: Option<usize>,
        end_line: Option<usize>,
        question: Option<String>,
    },
    WriteToFile {
        path: String,
        content: String,
    },
    ReplaceFileContent {
        path: String,
        old_text: String,
        new_text: String,
    },
    MultiReplaceFileContent {
        path: String,
        edits: Vec<Edit>,
    },
    DeleteFile {
        path: String,
    },
    ListDir {
        path: Option<String>,
    },
    GrepSearch {
        pattern: String,
        path: Option<String>,
    },
    FindFile {
        pattern: String,
        path: Option<String>,
    },
    RunCommand {
        command: String,
        timeout_seconds: Option<u64>,
        background: Option<bool>,
        shell: Option<String>,
    },
    ManageTask {
        action: Verb,
        id: Option<String>,
        text: Option<String>,
        timeout_seconds: Option<u64>,
    },
    Schedule {
        prompt: String,
        delay_seconds: Option<u64>,
        cron: Option<String>,
    },
    InvokeSubagent {
        task: String,
        name: Option<String>,
        background: Option<bool>,
    },
    DefineSubagent {
        name: String,
        description: String,
        instructions: String,
    },
    ManageSubagents {
        action: Verb,
        id: Option<String>,
        timeout_seconds: Option<u64>,
    },
    SendMessage {
        to: String,
        message: String,
    },
    KnowledgeWrite {
        name: String,
        content: String,
    },
    KnowledgeReplace {
        name: String,
        old_text: String,
        new_text: String,
    },
    KnowledgeDelete {
        name: String,
    },
    AskQuestion {
        question: String,
        options: Vec<String>,
    },
    ReadUrlContent {
        url: String,
        start: Option<usize>,
    },
    SearchWeb {
        query: String,
    },
    Finish {
        summary: Option<String>,
    },
    /// A tool of the host or of an MCP server.
    #[serde(skip)]
    Foreign,
}

/// What a tool has of the conversation that calls it.
pub struct Context<'a> {
    pub runtime: &'a Arc<Runtime>,
    /// The id of a subagent.
    pub agent: Option<&'a str>,
    pub inbox: &'a Arc<Inbox>,
    pub line: &'a Line,
    pub call: &'a ToolCall,
    /// Of the characters in a result.
    pub limit: usize,
    /// To be shown to the model after the result.
    pub pictures: Vec<Image>,
}

/// Models fill an optional text with an empty one.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Action {
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::ViewFile { path, .. }
            | Self::WriteToFile { path, .. }
            | Self::ReplaceFileContent { path, .. }
            | Self::MultiReplaceFileContent { path, .. }
            | Self::DeleteFile { path } => Some(path),
            Self::ListDir { path }
            | Self::GrepSearch { path, .. }
            | Self::FindFile { path, .. } => Some(given(path).unwrap_or(".")),
            _ => None,
        }
    }

    pub fn changes_its_file(&self) -> bool {
        matches!(
            self,
            Self::WriteToFile { .. }
                | Self::ReplaceFileContent { .. }
                | Self::MultiReplaceFileContent { .. }
                | Self::DeleteFile { .. }
        )
    }

    /// The outer error is a fault, which ends the turn.
    pub async fn run(&self, context: &mut Context<'_>) -> Result<Output> {
        let runtime = context.runtime;
        let knowledge = || {
            runtime
                .attended
                .as_ref()
                .map(|attended| &attended.knowledge)
                .ok_or("There are no notes here.".to_owned())
        };
        let secret_free = |text: &String| runtime.secrets.redact(text.clone());
        Ok(match self {
            Self::ViewFile { .. }
            | Self::WriteToFile { .. }
            | Self::ReplaceFileContent { .. }
            | Self::MultiReplaceFileContent { .. }
            | Self::DeleteFile { .. }
            | Self::ListDir { .. }
            | Self::GrepSearch { .. }
            | Self::FindFile { .. } => on_files::run(self, context).await?,
            Self::RunCommand { command, timeout_seconds, background, shell } => {
                commands::run(
                    context,
                    command,
                    *timeout_seconds,
                    *background == Some(true),
                    given(shell),
                )
                .await
            }
            Self::ManageTask { action, id, text, timeout_seconds } => {
                runtime
                    .tasks
                    .manage(*action, given(id), given(text), tasks::patience(*timeout_seconds))
                    .await
            }
            Self::Schedule { prompt, delay_seconds, cron } => {
                schedule::set(context, prompt, *delay_seconds, given(cron))
            }
            Self::InvokeSubagent { task, name, background } => {
                team::invoke(context, given(name), task, *background == Some(true)).await?
            }
            Self::DefineSubagent { name, description, instructions } => team::define(
                runtime,
                name,
                Subagent { description: description.clone(), persona: instructions.clone() },
            ),
            Self::ManageSubagents { action, id, timeout_seconds } => {
                team::manage(runtime, *action, given(id), tasks::patience(*timeout_seconds)).await
            }
            Self::SendMessage { to, message } => team::send(context, to, message),
            Self::KnowledgeWrite { name, content } => {
                knowledge().and_then(|notes| notes.write(name, &secret_free(content)))
            }
            Self::KnowledgeReplace { name, old_text, new_text } => knowledge().and_then(|notes| {
                notes.replace(
                    name,
                    &Edit { old_text: old_text.clone(), new_text: secret_free(new_text) },
                )
            }),
            Self::KnowledgeDelete { name } => knowledge().and_then(|notes| notes.delete(name)),
            Self::AskQuestion { question, options } => {
                let question = Question { question: question.clone(), options: options.clone() };
                let answer = runtime
                    .ask(|reply| Signal::Question(question, reply))
                    .await
                    .filter(|answer| !answer.trim().is_empty());
                answer
                    .map(|answer| format!("The user answers: {answer}"))
                    .ok_or("The user gave no answer.".to_owned())
            }
            Self::ReadUrlContent { url, start } => {
                web::read(context, url, start.unwrap_or(0)).await
            }
            Self::SearchWeb { query } => web::search(&context.line.endpoint, query).await,
            Self::Foreign => {
                let output = match runtime.toolbox.servers.call(context.call).await {
                    Some((output, pictures)) => {
                        pictures::attach(context, output, pictures, None).await?
                    }
                    None => {
                        let answer = runtime
                            .ask(|reply| Signal::HostCall(context.call.clone(), reply))
                            .await;
                        answer.unwrap_or_else(|| Err("The tool gave no result.".to_owned()))
                    }
                };
                let cut = |text: String| text::cut(&text, context.limit);
                output.map(cut).map_err(cut)
            }
            Self::Finish { .. } => unreachable!("the conversation handles it"),
        })
    }
}
