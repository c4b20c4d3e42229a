//! Where an agent program keeps its harness in a user's project.

use std::path::Path;

use serde_json::json;

use crate::formats::harness::front_matter;

/// Paths with their ranks. Among those of all programs, the lowest rank comes first.
pub type Ranked = &'static [(u8, &'static str)];

/// A file's path and its text.
pub type File = (String, String);

/// In `instructions`, `skills`, `subagents` and `plugins`, the first place is where new files go.
pub struct ProjectLayout {
    /// Entries at the top of a project that show it to be set up for this program.
    pub markers: Ranked,
    /// The other entries at the top that the program loads. Like the markers, they are kept from a task's agent.
    pub other_entries: &'static [&'static str],
    /// Files of models, servers and keys, which are reported and not imported.
    pub config_files: Ranked,
    /// The files of standing instructions. The first that exists is imported.
    pub instructions: &'static [&'static str],
    /// A file that the program reads in place of `instructions` if it exists.
    pub overriding_instructions: Option<&'static str>,
    /// Gives the patterns of further instructions that a project's config names.
    pub instruction_globs: fn(&Path) -> Vec<String>,
    /// The program reads a `CLAUDE.md`, so `apply` may write to one.
    pub reads_claude_md: bool,
    /// The program follows `@` imports and `.claude/rules/` itself, so those stay separate files.
    pub follows_imports: bool,
    pub skills: &'static [&'static str],
    pub subagents: &'static [&'static str],
    /// Where the harness keeps other files found among the subagents. By default they keep their path.
    pub subagent_extras: Option<&'static str>,
    /// Gives a subagent's file as the program loads it, with its path within the folder of subagents.
    pub subagent_file: fn(&Subagent) -> Option<File>,
    pub plugins: &'static [&'static str],
    /// Further files and folders, which are imported under their own paths.
    pub extras: &'static [&'static str],
}

impl ProjectLayout {
    pub const PLAIN: Self = Self {
        markers: &[],
        other_entries: &[],
        config_files: &[],
        instructions: &["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"],
        overriding_instructions: None,
        instruction_globs: |_| Vec::new(),
        reads_claude_md: false,
        follows_imports: false,
        skills: &[".agents/skills", ".claude/skills"],
        subagents: &[],
        subagent_extras: None,
        subagent_file: |subagent| subagent.as_markdown("name", subagent.name),
        plugins: &[],
        extras: &[],
    };

    /// The file of standing instructions that this project has.
    pub fn instructions_in(&self, project: &Path) -> Option<&'static str> {
        let names = self.overriding_instructions.iter().chain(self.instructions);
        names.copied().find(|name| project.join(name).is_file())
    }
}

/// A harness's subagent that is to be put into a project.
pub struct Subagent<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// It was written for another program, whose further fields, such as `tools`, can keep this one from starting.
    pub is_foreign: bool,
}

impl Subagent<'_> {
    /// The subagent as `<name>.md`, with this field in its header.
    pub(super) fn as_markdown(&self, field: &str, value: &str) -> Option<File> {
        let header = front_matter::parse(self.text).ok()?;
        let plain =
            format!("---\ndescription: {}\n---\n{}\n", json!(header.description), header.body);
        let text = if self.is_foreign { &plain } else { self.text };
        Some((format!("{}.md", self.name), with_field(text, field, value)))
    }
}

/// Adds a line to a header that lacks it.
pub fn with_field(text: &str, field: &str, value: &str) -> String {
    let header = text.split("\n---").next().unwrap_or_default();
    match header.contains(&format!("\n{field}:")) {
        true => text.to_owned(),
        false => text.replacen("---\n", &format!("---\n{field}: {value}\n"), 1),
    }
}
