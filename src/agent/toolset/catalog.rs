//! What the model is told of the built-in tools.

use genai::chat::Tool;
use itertools::Itertools;
use serde_json::{Map, Value, json};

/// What a session must allow or have for a tool to be offered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    Nothing,
    /// The tool changes files or notes.
    Writing,
    Commands,
    User,
    Web,
    Search,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ToolSpec {
    pub name: &'static str,
    description: &'static str,
    /// Names with prefixes: `?` optional, then `#` whole number, `!` flag, `*` list of texts or `&` list of edits.
    parameters: &'static [&'static str],
    pub requirement: Requirement,
    pub is_for_subagents: bool,
}

const fn tool(
    name: &'static str,
    description: &'static str,
    parameters: &'static [&'static str],
) -> ToolSpec {
    let requirement = Requirement::Nothing;
    ToolSpec { name, description, parameters, requirement, is_for_subagents: true }
}

/// A rollout has only these tools and `WEB`, so that rollouts stay small and comparable.
pub const CORE: [ToolSpec; 9] = [
    tool(
        "view_file",
        "Read a file as text, also docx, xlsx, pptx, pdf, eml, SQLite or ipynb.",
        &["path", "?#start_line", "?#end_line"],
    ),
    tool("write_to_file", "Create or overwrite a file.", &["path", "content"])
        .needs(Requirement::Writing),
    tool(
        "replace_file_content",
        "Replace the one place where old_text occurs in a file.",
        &["path", "old_text", "new_text"],
    )
    .needs(Requirement::Writing),
    tool("list_dir", "List a folder.", &["?path"]),
    tool("grep_search", "Search files for a regular expression.", &["pattern", "?path"]),
    tool("find_file", "Find files by a glob such as *.csv.", &["pattern", "?path"]),
    tool("run_command", "Run a bash command.", &["command", "?#timeout_seconds"])
        .needs(Requirement::Commands),
    tool(
        "invoke_subagent",
        "Have a subagent with a fresh context do one task.",
        &["task", "?name"],
    )
    .main_only(),
    tool("finish", "End the work and give your final reply.", &["summary"]),
];

pub const WEB: [ToolSpec; 2] = [
    tool(
        "read_url_content",
        "Read a web page or an online document as text, from the character `start`.",
        &["url", "?#start"],
    )
    .needs(Requirement::Web),
    tool("search_web", "Search the web.", &["query"]).needs(Requirement::Search),
];

/// A session's further tools. One that has the name of a core tool takes its place.
pub const SESSION: [ToolSpec; 14] = [
    tool(
        "view_file",
        "Read a file as text, also docx, xlsx, pptx, pdf, eml, SQLite or ipynb; or look at a picture, with a question about it.",
        &["path", "?#start_line", "?#end_line", "?question"],
    ),
    tool(
        "run_command",
        "Run a bash command. With background it becomes a task. Commands that name the same shell share its folder and variables.",
        &["command", "?#timeout_seconds", "?!background", "?shell"],
    )
    .needs(Requirement::Commands),
    tool("invoke_subagent", "Have a subagent with a fresh context do one task. With background, its reply comes later as a message.", &["task", "?name", "?!background"]).main_only(),
    tool("multi_replace_file_content", "Make several replacements in one file: all of them, or none.", &["path", "&edits"]).needs(Requirement::Writing),
    tool("delete_file", "Delete one file.", &["path"]).needs(Requirement::Writing),
    tool(
        "manage_task",
        "For background commands and timers. The action is list, status (new output), wait, input (sends text to its stdin) or stop.",
        &["action", "?id", "?text", "?#timeout_seconds"],
    ),
    tool("schedule", "Get a prompt back later: once after delay_seconds, or at each time of a five-field cron pattern.", &["prompt", "?#delay_seconds", "?cron"]).main_only(),
    tool("define_subagent", "Define a subagent for invoke_subagent.", &["name", "description", "instructions"]).main_only(),
    tool("manage_subagents", "The action is list, wait or stop.", &["action", "?id", "?#timeout_seconds"]).main_only(),
    tool("send_message", "Send a message to a subagent by its id, or to `parent`. One that has finished takes up its work again.", &["to", "message"]),
    tool("knowledge_write", "Keep a short note for later conversations about this project.", &["name", "content"]).needs(Requirement::Writing).main_only(),
    tool("knowledge_replace", "Replace the one place where old_text occurs in a note.", &["name", "old_text", "new_text"]).needs(Requirement::Writing).main_only(),
    tool("knowledge_delete", "Delete a note.", &["name"]).needs(Requirement::Writing).main_only(),
    tool("ask_question", "Ask the user to choose among options.", &["question", "*options"]).needs(Requirement::User).main_only(),
];

/// The argument that says most about a call, or else all its arguments as JSON.
pub fn main_argument(arguments: &Map<String, Value>) -> String {
    let by_rank = ["command", "pattern", "path", "url", "query", "task", "name", "action"];
    let found = by_rank.iter().find_map(|name| arguments.get(*name)?.as_str());
    found.map_or_else(|| Value::from(arguments.clone()).to_string(), str::to_owned)
}

fn bare(parameter: &str) -> &str {
    parameter.trim_start_matches(['?', '#', '!', '*', '&'])
}

fn schema_of(parameter: &str) -> Value {
    match parameter.trim_start_matches('?').chars().next() {
        Some('#') => json!({"type": "integer"}),
        Some('!') => json!({"type": "boolean"}),
        Some('*') => json!({"type": "array", "items": schema_of("")}),
        Some('&') => json!({"type": "array", "items": object_of(&["old_text", "new_text"])}),
        _ => json!({"type": "string"}),
    }
}

fn object_of(parameters: &[&str]) -> Value {
    let properties: Map<String, Value> =
        parameters.iter().map(|it| (bare(it).to_owned(), schema_of(it))).collect();
    let required =
        parameters.iter().filter(|it| !it.starts_with('?')).map(|it| bare(it)).collect_vec();
    json!({"type": "object", "properties": properties, "required": required})
}

impl ToolSpec {
    const fn needs(self, requirement: Requirement) -> Self {
        Self { requirement, ..self }
    }

    const fn main_only(self) -> Self {
        Self { is_for_subagents: false, ..self }
    }

    pub fn definition(&self) -> Tool {
        let schema = object_of(self.parameters);
        Tool::new(self.name).with_description(self.description).with_schema(schema)
    }

    pub fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| bare(parameter) == name)
    }

    pub fn usage(&self) -> String {
        let describe = |parameter: &&str| match parameter.starts_with('?') {
            true => format!("{} (optional)", bare(parameter)),
            false => bare(parameter).to_owned(),
        };
        format!("{} takes {}", self.name, self.parameters.iter().map(describe).join(", "))
    }
}
