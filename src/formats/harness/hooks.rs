//! `hooks.json`: command hooks, in the schema that Codex and Claude Code share.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::json::items;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Event {
    PreToolUse,
    PostToolUse,
    PermissionRequest,
    PreCompact,
    PostCompact,
    SessionStart,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
    Stop,
}

#[derive(Deserialize)]
struct File {
    hooks: BTreeMap<Event, Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    matcher: Option<String>,
    hooks: Vec<Hook>,
}

#[derive(Debug, Deserialize)]
pub struct Hook {
    #[serde(rename = "type")]
    kind: String,
    pub command: String,
    /// The time limit, in seconds.
    pub timeout: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Hooks(Vec<(Event, Option<Regex>, Vec<Hook>)>);

impl Hooks {
    /// Parses the hooks and compiles their matchers. An error says how to mend the file.
    pub fn parse(text: &str) -> Result<Self, String> {
        const SHAPE: &str =
            r#"{"hooks": {"<event>": [{"hooks": [{"type": "command", "command": "…"}]}]}}"#;
        let file: File =
            serde_json::from_str(text).map_err(|error| format!("{error}; the shape is {SHAPE}"))?;
        if file.hooks.is_empty() {
            return Err("`hooks` is empty; add a hook or delete the file".to_owned());
        }
        let is_invalid = |hook: &Hook| hook.kind != "command" || hook.command.trim().is_empty();
        let mut hooks = Vec::new();
        for (event, entries) in file.hooks {
            for entry in entries {
                if entry.hooks.iter().any(is_invalid) {
                    let needs = r#"needs "type": "command" and a command"#;
                    return Err(format!("each {event:?} hook {needs}"));
                }
                let matcher = entry.matcher.filter(|matcher| !matches!(matcher.as_str(), "" | "*"));
                let matcher = matcher.map(|matcher| {
                    Regex::new(&format!("^(?:{matcher})$")).map_err(|_| {
                        format!("the matcher `{matcher}` is not a valid regular expression")
                    })
                });
                hooks.push((event, matcher.transpose()?, entry.hooks));
            }
        }
        Ok(Self(hooks))
    }

    /// Takes the hooks that can run here, and names the event of each that cannot.
    pub fn parse_known(text: &str) -> (Self, Vec<String>) {
        let file: Value = serde_json::from_str(text).unwrap_or_default();
        let (mut known, mut unknown) = (Self::default(), Vec::new());
        for (event, entries) in file["hooks"].as_object().into_iter().flatten() {
            for (entry, hook) in
                items(entries).flat_map(|entry| items(&entry["hooks"]).map(move |it| (entry, it)))
            {
                let alone =
                    json!({"hooks": {event: [{"matcher": entry["matcher"], "hooks": [hook]}]}});
                match Self::parse(&alone.to_string()) {
                    Ok(hooks) => known.0.extend(hooks.0),
                    Err(_) => unknown.push(event.clone()),
                }
            }
        }
        (known, unknown)
    }

    /// The hooks of `event` whose matcher fits any of `names`. With no names, matchers do not apply.
    pub fn matching(&self, event: Event, names: &[&str]) -> Vec<&Hook> {
        let fits =
            |matcher: &Regex| names.is_empty() || names.iter().any(|name| matcher.is_match(name));
        let entries = self.0.iter().filter(|(on, ..)| *on == event);
        let fitting = entries.filter(|(_, matcher, _)| matcher.as_ref().is_none_or(fits));
        fitting.flat_map(|(.., hooks)| hooks).collect()
    }

    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|(.., hooks)| hooks).map(|hook| hook.command.as_str())
    }
}
