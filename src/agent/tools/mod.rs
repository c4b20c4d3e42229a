//! The agent's tools: what the model is told of them, and how a call becomes an action.

mod files;
pub mod guard;
mod search;

use std::time::Duration;

use genai::chat::{Tool, ToolCall};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::shell::Shell;

/// Either way the text goes back to the model.
pub type Output = Result<String, String>;

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

/// Name, description and parameters. `?` marks an optional parameter, and `#` a whole number.
const TOOLS: [(&str, &str, &[&str]); 9] = [
    (
        "view_file",
        "Read a file as text, also docx, xlsx, pptx, pdf, eml, SQLite or ipynb.",
        &["path", "?#start_line", "?#end_line"],
    ),
    ("write_to_file", "Create or overwrite a file.", &["path", "content"]),
    (
        "replace_file_content",
        "Replace the one place where old_text occurs in a file.",
        &["path", "old_text", "new_text"],
    ),
    ("list_dir", "List a folder.", &["?path"]),
    ("grep_search", "Search files for a regular expression.", &["pattern", "?path"]),
    ("find_file", "Find files by a glob such as *.csv.", &["pattern", "?path"]),
    ("run_command", "Run a bash command.", &["command", "?#timeout_seconds"]),
    ("invoke_subagent", "Have a subagent with a fresh context do one task.", &["task", "?name"]),
    ("finish", "End the work and give your final reply.", &["summary"]),
];

#[derive(Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub enum Action {
    ViewFile { path: String, start_line: Option<usize>, end_line: Option<usize> },
    WriteToFile { path: String, content: String },
    ReplaceFileContent { path: String, old_text: String, new_text: String },
    ListDir { path: Option<String> },
    GrepSearch { pattern: String, path: Option<String> },
    FindFile { pattern: String, path: Option<String> },
    RunCommand { command: String, timeout_seconds: Option<u64> },
    InvokeSubagent { task: String, name: Option<String> },
    Finish { summary: Option<String> },
}

fn offered(
    may_delegate: bool,
) -> impl Iterator<Item = (&'static str, &'static str, &'static [&'static str])> {
    TOOLS.into_iter().filter(move |(name, ..)| may_delegate || *name != "invoke_subagent")
}

fn bare(parameter: &str) -> &str {
    parameter.trim_start_matches(['?', '#'])
}

pub fn definitions(may_delegate: bool) -> Vec<Tool> {
    let define = |(name, description, parameters): (&str, &str, &[&str])| {
        let typed = |parameter: &&str| {
            (
                bare(parameter).to_owned(),
                json!({"type": if parameter.contains('#') { "integer" } else { "string" }}),
            )
        };
        let properties: Map<_, _> = parameters.iter().map(typed).collect();
        let required: Vec<_> =
            parameters.iter().filter(|parameter| !parameter.starts_with('?')).collect();
        let schema = json!({"type": "object", "properties": properties, "required": required});
        Tool::new(name).with_description(description).with_schema(schema)
    };
    offered(may_delegate).map(define).collect()
}

impl Action {
    /// An error tells the model how to call the tool properly.
    pub fn parse(call: &ToolCall, may_delegate: bool) -> Result<Self, String> {
        let Some((name, _, parameters)) =
            offered(may_delegate).find(|(name, ..)| *name == call.fn_name)
        else {
            let names: Vec<_> = offered(may_delegate).map(|(name, ..)| name).collect();
            return Err(format!(
                "There is no tool `{}`. The tools are {}.",
                call.fn_name,
                names.join(", ")
            ));
        };
        let parsed = match &call.fn_arguments {
            Value::Object(arguments) => {
                let mut arguments = arguments.clone();
                // Models bring this spelling from other agents' tools.
                if let Some(path) = arguments.remove("file_path") {
                    arguments.entry("path").or_insert(path);
                }
                // They also write -1 for "no limit".
                arguments.retain(|_, value| value.as_i64() != Some(-1));
                serde_json::from_value(json!({"tool": name, "arguments": arguments}))
                    .map_err(|error| error.to_string())
            }
            _ => Err("they are not a JSON object".to_owned()),
        };
        parsed.map_err(|problem| {
            let describe = |parameter: &&str| {
                format!(
                    "{}{}",
                    bare(parameter),
                    if parameter.starts_with('?') { " (optional)" } else { "" }
                )
            };
            let expected: Vec<_> = parameters.iter().map(describe).collect();
            format!(
                "Bad arguments: {}. {name} takes {}.",
                crate::text::head(&problem, 200),
                expected.join(", ")
            )
        })
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::ViewFile { path, .. }
            | Self::WriteToFile { path, .. }
            | Self::ReplaceFileContent { path, .. } => Some(path),
            Self::ListDir { path }
            | Self::GrepSearch { path, .. }
            | Self::FindFile { path, .. } => {
                Some(path.as_deref().filter(|path| !path.is_empty()).unwrap_or("."))
            }
            Self::RunCommand { .. } | Self::InvokeSubagent { .. } | Self::Finish { .. } => None,
        }
    }

    /// Runs a tool that needs nothing of the conversation. `limit` bounds its output.
    pub async fn run(&self, limit: usize) -> Output {
        let path = std::path::Path::new(self.path().unwrap_or_default());
        match self {
            Self::ViewFile { start_line, end_line, .. } => {
                files::view(path, *start_line, *end_line, limit)
            }
            Self::WriteToFile { content, .. } => files::write(path, content),
            Self::ReplaceFileContent { old_text, new_text, .. } => {
                files::replace(path, old_text, new_text)
            }
            Self::ListDir { .. } => search::list(path, limit),
            Self::GrepSearch { pattern, .. } => search::grep(pattern, path, limit),
            Self::FindFile { pattern, .. } => search::find(pattern, path, limit),
            Self::RunCommand { command, timeout_seconds } => {
                run_command(command, *timeout_seconds, limit).await
            }
            Self::InvokeSubagent { .. } | Self::Finish { .. } => {
                unreachable!("the conversation handles these")
            }
        }
    }
}

async fn run_command(command: &str, timeout_seconds: Option<u64>, limit: usize) -> Output {
    let seconds = timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let shell =
        Shell { command, input: None, timeout: Duration::from_secs(seconds), limit, merge: true };
    let ran = shell.run().await.map_err(|error| format!("The command could not start: {error}"))?;
    match ran.code {
        Some(0) if ran.stdout.trim().is_empty() => Ok("Exit code 0, no output.".to_owned()),
        Some(0) => Ok(ran.stdout),
        Some(code) => Err(format!("Exit code {code}.\n{}", ran.stdout)),
        None => Err(format!(
            "Ended after {seconds} s. Set timeout_seconds if it needs longer.\n{}",
            ran.stdout
        )),
    }
}
