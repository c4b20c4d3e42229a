//! A tool call with its arguments parsed.

use serde::Deserialize;

use crate::agent::edit::Edit;

/// A tool's result or its error. Both are text for the model.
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
        action: TaskAction,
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
        action: TaskAction,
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
    HostOrMcpTool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskAction {
    List,
    Status,
    Wait,
    Input,
    #[serde(alias = "kill", alias = "cancel")]
    Stop,
}

/// An optional argument, unless it is empty: models often write "" for one that they mean to leave out.
pub fn given(text: &Option<String>) -> Option<&str> {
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
}
