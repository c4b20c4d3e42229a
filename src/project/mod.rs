//! A user's own project: taking its harness out, and putting a better one back.

pub mod apply;
pub mod import;
pub mod merge;
mod render;

use std::path::Path;

use crate::harness::Plugins;
use crate::repository::AGENT_FILES;
use crate::substrate::Name;

/// Where an agent program looks in a project. In each list the first place is where new files go.
struct Places {
    instructions: &'static [&'static str],
    skills: &'static [&'static str],
    subagents: &'static [&'static str],
    plugins: &'static [&'static str],
}

impl Places {
    fn of(agent: Name) -> Self {
        let usual = Self {
            instructions: &["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"],
            skills: &[".agents/skills", ".claude/skills"],
            subagents: &[],
            plugins: &[],
        };
        match agent {
            Name::Native => Self {
                subagents: &["sub_agents", ".claude/agents"],
                plugins: &[".codex/hooks.json", ".claude/settings.json"],
                ..usual
            },
            Name::Cmd => usual,
            Name::Pi => Self {
                skills: &[".agents/skills", ".pi/skills"],
                plugins: &[".pi/extensions"],
                ..usual
            },
            Name::Dsh => Self { skills: &[".agents/skills", ".dsh/skills"], ..usual },
            Name::Cx => Self {
                skills: &[".agents/skills", ".codex/skills"],
                subagents: &[".codex/agents"],
                plugins: &[".codex/hooks.json"],
                ..usual
            },
            Name::Cc => Self {
                instructions: &["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"],
                skills: &[".claude/skills"],
                subagents: &[".claude/agents"],
                plugins: &[".claude/settings.json"],
            },
            Name::Oc => Self {
                skills: &[
                    ".opencode/skills",
                    ".opencode/skill",
                    ".claude/skills",
                    ".agents/skills",
                ],
                subagents: &[".opencode/agent", ".opencode/agents"],
                plugins: &[".opencode/plugin", ".opencode/plugins"],
                ..usual
            },
        }
    }

    /// The one that the program reads in this project.
    fn instructions_in(&self, agent: Name, project: &Path) -> Option<&'static str> {
        let overriding = (agent == Name::Cx).then_some("AGENTS.override.md");
        overriding
            .into_iter()
            .chain(self.instructions.iter().copied())
            .find(|name| project.join(name).is_file())
    }
}

fn is_hooks_file(path: &str) -> bool {
    [Name::Cx, Name::Cc]
        .iter()
        .any(|agent| matches!(agent.surface().plugins, Plugins::Hooks(file) if file == path))
}

pub fn is_project(dir: &Path) -> bool {
    AGENT_FILES.iter().chain(&[".git"]).any(|name| dir.join(name).exists())
}

/// The agent program that a project seems to be set up for.
pub fn agent_of(project: &Path) -> Name {
    let signs = [
        ("CLAUDE.md", Name::Cc),
        (".opencode", Name::Oc),
        ("opencode.json", Name::Oc),
        (".codex", Name::Cx),
        (".pi", Name::Pi),
        (".dsh", Name::Dsh),
        (".claude", Name::Cc),
    ];
    signs
        .into_iter()
        .find(|(name, _)| project.join(name).exists())
        .map_or(Name::Native, |(_, agent)| agent)
}
