//! Where an agent program keeps its harness in a user's project.

use std::path::Path;

use serde_json::json;

use crate::formats::harness::front_matter;

/// Paths with their ranks. Among those of all programs, the lowest rank comes first.
pub type Ranked = &'static [(u8, &'static str)];

/// A file's path and its text.
pub type File = (String, String);

/// A file of settings. Most of them are about models, servers and keys, and are no part of a harness.
pub struct ConfigFile {
    pub path: &'static str,
    /// The settings in this file that belong to the harness. A dot stands between a table and its key.
    pub keys: &'static [&'static str],
}

/// In `instructions`, `skills`, `subagents` and `plugins`, the first place is where new files go.
pub struct ProjectLayout {
    /// Entries at the top of a project that show it to be set up for this program.
    pub markers: Ranked,
    /// The other entries at the top that the program loads. Like the markers, they are kept from a task's agent.
    pub other_entries: &'static [&'static str],
    pub config_files: &'static [ConfigFile],
    /// Groups of files of standing instructions. In each folder, the first group that has a file there is loaded.
    pub instructions: &'static [&'static [&'static str]],
    /// Further files and folders of standing instructions. A file whose header has `paths` holds only for those.
    pub rules: &'static [&'static str],
    /// The program reads a `CLAUDE.md`, so `apply` may write to one.
    pub reads_claude_md: bool,
    /// The program loads the files that its instructions name after an `@`.
    pub follows_imports: bool,
    pub skills: &'static [&'static str],
    pub subagents: &'static [&'static str],
    /// The program loads each Markdown file in those folders as a subagent.
    pub has_markdown_subagents: bool,
    /// Gives a subagent's file as the program loads it, with its path within the folder of subagents.
    pub subagent_file: fn(&Subagent) -> Option<File>,
    pub plugins: &'static [&'static str],
    /// Further files and folders that the program loads, such as its commands.
    pub extras: &'static [&'static str],
    /// The program also loads the rules, skills, subagents and extras of a subfolder, when it works there.
    pub has_nested_parts: bool,
}

impl ProjectLayout {
    pub const PLAIN: Self = Self {
        markers: &[],
        other_entries: &[],
        config_files: &[],
        instructions: &[&["AGENTS.md"], &["CLAUDE.md", ".claude/CLAUDE.md"]],
        rules: &[],
        reads_claude_md: false,
        follows_imports: false,
        skills: &[".agents/skills", ".claude/skills"],
        subagents: &[],
        has_markdown_subagents: false,
        subagent_file: |subagent| subagent.as_markdown("name", subagent.name),
        plugins: &[],
        extras: &[],
        has_nested_parts: false,
    };

    /// The files of standing instructions that the program loads from `dir`.
    pub fn instructions_in(&self, dir: &Path) -> Vec<&'static str> {
        let existing = |group: &&[&'static str]| {
            Vec::from_iter(group.iter().copied().filter(|name| dir.join(name).is_file()))
        };
        self.instructions.iter().map(existing).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The file that a project with no instructions gets.
    pub fn usual_instructions(&self) -> &'static str {
        let mut names = self.instructions.iter().flat_map(|group| group.iter());
        names.find(|name| !name.contains("override")).unwrap_or(&"AGENTS.md")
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
