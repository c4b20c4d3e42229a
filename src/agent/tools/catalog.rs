//! What the model is told of the built-in tools.

use genai::chat::Tool;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// It changes files or the knowledge.
    Writing,
    Commands,
    Person,
    Web,
    Search,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Spec {
    pub name: &'static str,
    description: &'static str,
    /// `?` marks an optional one. Then `#` is a whole number, `!` a flag, `*` a list of texts and `&` a list of edits.
    parameters: &'static [&'static str],
    pub need: Need,
    pub is_for_subagents: bool,
}

const fn tool(
    name: &'static str,
    description: &'static str,
    parameters: &'static [&'static str],
) -> Spec {
    Spec { name, description, parameters, need: Need::Nothing, is_for_subagents: true }
}

/// A rollout has these alone, so that it stays small and comparable.
pub const CORE: [Spec; 9] = [
    tool(
        "view_file",
        "Read a file as text, also docx, xlsx, pptx, pdf, eml, SQLite or ipynb.",
        &["path", "?#start_line", "?#end_line"],
    ),
    tool("write_to_file", "Create or overwrite a file.", &["path", "content"]).needs(Need::Writing),
    tool(
        "replace_file_content",
        "Replace the one place where old_text occurs in a file.",
        &["path", "old_text", "new_text"],
    )
    .needs(Need::Writing),
    tool("list_dir", "List a folder.", &["?path"]),
    tool("grep_search", "Search files for a regular expression.", &["pattern", "?path"]),
    tool("find_file", "Find files by a glob such as *.csv.", &["pattern", "?path"]),
    tool("run_command", "Run a bash command.", &["command", "?#timeout_seconds"])
        .needs(Need::Commands),
    tool(
        "invoke_subagent",
        "Have a subagent with a fresh context do one task.",
        &["task", "?name"],
    )
    .main_only(),
    tool("finish", "End the work and give your final reply.", &["summary"]),
];

pub const WEB: [Spec; 2] = [
    tool(
        "read_url_content",
        "Read a web page or an online document as text, from the character `start`.",
        &["url", "?#start"],
    )
    .needs(Need::Web),
    tool("search_web", "Search the web.", &["query"]).needs(Need::Search),
];

/// A session's further tools. One that has the name of a core tool takes its place.
pub const MORE: [Spec; 14] = [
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
    .needs(Need::Commands),
    tool("invoke_subagent", "Have a subagent with a fresh context do one task. With background, its reply comes later as a message.", &["task", "?name", "?!background"]).main_only(),
    tool("multi_replace_file_content", "Make several replacements in one file: all of them, or none.", &["path", "&edits"]).needs(Need::Writing),
    tool("delete_file", "Delete one file.", &["path"]).needs(Need::Writing),
    tool(
        "manage_task",
        "For background commands and timers. The action is list, status (new output), wait, input (sends text to its stdin) or stop.",
        &["action", "?id", "?text", "?#timeout_seconds"],
    ),
    tool("schedule", "Get a prompt back later: once after delay_seconds, or at each time of a five-field cron pattern.", &["prompt", "?#delay_seconds", "?cron"]).main_only(),
    tool("define_subagent", "Define a subagent for invoke_subagent.", &["name", "description", "instructions"]).main_only(),
    tool("manage_subagents", "The action is list, wait or stop.", &["action", "?id", "?#timeout_seconds"]).main_only(),
    tool("send_message", "Send a message to a subagent by its id, or to `parent`. One that has finished takes up its work again.", &["to", "message"]),
    tool("knowledge_write", "Keep a short note for later conversations about this project.", &["name", "content"]).needs(Need::Writing).main_only(),
    tool("knowledge_replace", "Replace the one place where old_text occurs in a note.", &["name", "old_text", "new_text"]).needs(Need::Writing).main_only(),
    tool("knowledge_delete", "Delete a note.", &["name"]).needs(Need::Writing).main_only(),
    tool("ask_question", "Ask the user to choose among options.", &["question", "*options"]).needs(Need::Person).main_only(),
];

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
    let properties: Map<_, _> = parameters
        .iter()
        .map(|parameter| (bare(parameter).to_owned(), schema_of(parameter)))
        .collect();
    let required: Vec<_> = parameters
        .iter()
        .filter(|parameter| !parameter.starts_with('?'))
        .map(|parameter| bare(parameter))
        .collect();
    json!({"type": "object", "properties": properties, "required": required})
}

impl Spec {
    const fn needs(self, need: Need) -> Self {
        Self { need, ..self }
    }

    const fn main_only(self) -> Self {
        Self { is_for_subagents: false, ..self }
    }

    pub fn definition(&self) -> Tool {
        Tool::new(self.name)
            .with_description(self.description)
            .with_schema(object_of(self.parameters))
    }

    pub fn takes(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| bare(parameter) == name)
    }

    pub fn usage(&self) -> String {
        let describe = |parameter: &&str| {
            format!(
                "{}{}",
                bare(parameter),
                if parameter.starts_with('?') { " (optional)" } else { "" }
            )
        };
        format!(
            "{} takes {}",
            self.name,
            self.parameters.iter().map(describe).collect::<Vec<_>>().join(", ")
        )
    }
}
