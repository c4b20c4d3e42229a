//! Which paths of a tree an agent program loads, and as which component.

use std::sync::Mutex;

use super::imported::{Imported, Part};
use crate::base::store::lock::lock;
use crate::base::text::pattern;

/// The file in which an exported harness says where it came from. It is on no surface.
pub const MANIFEST: &str = "harness2.json";

#[derive(Debug, PartialEq, Eq)]
pub struct Surface {
    pub name: &'static str,
    /// The files that go into every request, in this order.
    pub always_on: &'static [&'static str],
    pub always_on_cap: usize,
    /// The file of enforced rules, where guardrails are more than prose.
    pub guardrails: Option<&'static str>,
    /// The always-on file that says when to read each skill.
    pub cue_file: &'static str,
    pub subagents: Subagents,
    pub skills_dir: &'static str,
    /// Skills must state their name, in the Agent Skills form that has no underscores.
    pub strict_skill_names: bool,
    pub plugins: Plugins,
    /// Scripts that the workspace has anyway. A harness may call them, but not replace them.
    pub provided: &'static [&'static str],
    /// Words that the always-on text must still contain after any edit.
    pub must_mention: &'static [&'static str],
    /// For a harness whose files keep the places that they have in a project.
    pub imported: Option<&'static Imported>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subagents {
    None,
    /// Each subagent is `sub_agents/<name>/AGENT.md`.
    Folders,
    /// Each subagent is `<name>.md` in this folder.
    Files(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugins {
    None,
    /// One file of command hooks.
    Hooks(&'static str),
    /// A folder of TypeScript modules.
    Modules(&'static str),
}

/// The built-in agent's surface. It includes those of Pi and of Codex, so their exports are seeds for it.
pub static NATIVE: Surface = Surface {
    name: "native",
    always_on: &["AGENTS.md", "MEMORY.md", "TOOLS.md"],
    guardrails: Some("guardrails.yaml"),
    plugins: Plugins::Hooks(".codex/hooks.json"),
    ..Surface::PLAIN
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component<'a> {
    AlwaysOn,
    Guardrails,
    Subagent(&'a str),
    Skill(&'a str),
    SkillScript,
    Script,
    Plugin,
    /// Instructions for one part of a project.
    Scoped,
    /// Text of a project that is read on demand.
    Note,
}

impl Component<'_> {
    /// Whether an agent program lists the component by name, and may skip it without a warning.
    pub fn is_loaded(self) -> bool {
        matches!(self, Self::Skill(_) | Self::Subagent(_))
    }
}

pattern!(NAME, "^[a-z0-9][a-z0-9_-]*$");
pattern!(SCRIPT, r"^[a-z0-9_]+\.py$");
pattern!(SKILL_FILE, "^[A-Za-z0-9_.-]*[A-Za-z0-9_-][A-Za-z0-9_.-]*$");

impl Surface {
    /// The surface that most agent programs have in common.
    pub const PLAIN: Self = Self {
        name: "",
        always_on: &["AGENTS.md"],
        always_on_cap: 12_000,
        guardrails: None,
        cue_file: "AGENTS.md",
        subagents: Subagents::Folders,
        skills_dir: ".agents/skills",
        strict_skill_names: false,
        plugins: Plugins::None,
        provided: &[],
        must_mention: &[],
        imported: None,
    };

    /// Keeps a benchmark's own variant of a surface for as long as the process runs.
    pub fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }

    /// This program's surface for a harness that was imported from a project.
    pub fn with_imported(&self, imported: Imported) -> &'static Self {
        // Each candidate of a run has the same record, and a surface lasts as long as the process.
        static KNOWN: Mutex<Vec<&'static Surface>> = Mutex::new(Vec::new());
        let mut known = lock(&KNOWN);
        if let Some(same) =
            known.iter().find(|it| it.name == self.name && it.imported == Some(&imported))
        {
            return same;
        }
        let imported: &'static Imported = Box::leak(Box::new(imported));
        let (always_on, new) = (
            Vec::from_iter(imported.always_on.iter().map(String::as_str)).leak(),
            &imported.for_new,
        );
        let surface = Self {
            always_on,
            cue_file: always_on[0],
            skills_dir: &new.skills,
            strict_skill_names: true,
            subagents: match &new.subagents {
                _ if !new.has_subagents => Subagents::None,
                Some(dir) => Subagents::Files(dir),
                None => Subagents::Folders,
            },
            plugins: match (self.plugins, &new.plugins) {
                (Plugins::Hooks(_), Some(file)) => Plugins::Hooks(file),
                (Plugins::Modules(_), Some(dir)) => Plugins::Modules(dir),
                _ => Plugins::None,
            },
            imported: Some(imported),
            ..*self
        };
        known.push(surface.leak());
        known[known.len() - 1]
    }

    /// The folders in which the program is to look for skills.
    pub fn skill_folders(&self) -> Vec<&'static str> {
        let of_project = |imported: &'static Imported| {
            imported.skill_folders.iter().map(String::as_str).collect()
        };
        self.imported.map_or(vec![self.skills_dir], of_project)
    }

    /// A tree has each always-on file, and one that is not there is empty.
    pub fn stands_for_no_file(&self, path: &str, content: &[u8]) -> bool {
        content.is_empty() && self.always_on.contains(&path)
    }

    /// Whether `path` came from a project, where the program loads it whatever our own rules say.
    pub fn was_imported(&self, path: &str) -> bool {
        self.imported.is_some_and(|imported| imported.has(path))
    }

    /// The path of a subagent's file, with `<name>` in the place of its name.
    pub fn subagent_path(&self) -> Option<String> {
        match self.subagents {
            Subagents::None => None,
            Subagents::Folders => Some("sub_agents/<name>/AGENT.md".to_owned()),
            Subagents::Files(dir) => Some(format!("{dir}/<name>.md")),
        }
    }

    /// The component that `path` holds, or `None` if the agent program does not load it.
    pub fn component<'a>(&self, path: &'a str) -> Option<Component<'a>> {
        let under = |dir: &str| {
            let rest = path.strip_prefix(dir)?.strip_prefix('/')?;
            Some(rest.split('/').collect::<Vec<_>>())
        };
        if self.provided.contains(&path) {
            return None;
        }
        if self.always_on.contains(&path) {
            return Some(Component::AlwaysOn);
        }
        if self.guardrails == Some(path) {
            return Some(Component::Guardrails);
        }
        if let Some(part) = self.imported.and_then(|imported| imported.parts.get(path)) {
            return Some(match part {
                Part::Skill(name) => Component::Skill(name),
                Part::Subagent(name) => Component::Subagent(name),
                Part::Plugin => Component::Plugin,
                Part::Helper => Component::SkillScript,
                Part::Scoped => Component::Scoped,
                Part::Note => Component::Note,
            });
        }
        if let Some(parts) = under(self.skills_dir).filter(|parts| NAME.is_match(parts[0])) {
            return match parts[1..] {
                ["SKILL.md"] => Some(Component::Skill(parts[0])),
                ["scripts", file] if SKILL_FILE.is_match(file) => Some(Component::SkillScript),
                _ => None,
            };
        }
        let subagent = self.subagent_path().and_then(|shape| {
            let (before, after) = shape.split_once("<name>")?;
            path.strip_prefix(before)?.strip_suffix(after)
        });
        if let Some(name) = subagent {
            return NAME.is_match(name).then_some(Component::Subagent(name));
        }
        if let Some(&[file]) = under("scripts").as_deref() {
            return SCRIPT.is_match(file).then_some(Component::Script);
        }
        let is_plugin = match self.plugins {
            Plugins::None => false,
            Plugins::Hooks(file) => path == file,
            Plugins::Modules(dir) => matches!(under(dir).as_deref(), Some(&[file])
                if file.strip_suffix(".ts").is_some_and(|name| NAME.is_match(name))),
        };
        is_plugin.then_some(Component::Plugin)
    }

    /// The path with the fixed file names in their proper letter case.
    pub(super) fn respell(&self, path: &str) -> String {
        if self.was_imported(path) {
            return path.to_owned();
        }
        let (dir, file) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let mut fixed =
            self.always_on.iter().chain(&self.guardrails).chain(&["SKILL.md", "AGENT.md"]);
        format!("{dir}{}", fixed.find(|name| name.eq_ignore_ascii_case(file)).unwrap_or(&file))
    }

    /// The folders that hold components, each with a note on what belongs there.
    pub fn folders(&self) -> Vec<(&'static str, String)> {
        let split = |file: &'static str| file.rsplit_once('/');
        let plugins = match self.plugins {
            Plugins::None => None,
            Plugins::Hooks(file) => {
                split(file).map(|(dir, name)| (dir, format!("Command hooks go in {name}.")))
            }
            Plugins::Modules(dir) => Some((dir, "One <name>.ts for each plugin.".to_owned())),
        };
        let subagents = match self.subagents {
            Subagents::None => None,
            Subagents::Folders => Some(("sub_agents", "One <name>/AGENT.md for each subagent.")),
            Subagents::Files(dir) => Some((dir, "One <name>.md for each subagent.")),
        };
        let nested = self
            .always_on
            .iter()
            .filter(|_| self.imported.is_none())
            .filter_map(|file| split(file));
        let always_on = nested.map(|(dir, name)| (dir, format!("Only {name} goes here.")));
        let skills = "One <name>/SKILL.md for each skill, with its helpers in <name>/scripts/.";
        let scripts = "One <name>.py for each script that the agent may run.";
        let common = [(self.skills_dir, skills), ("scripts", scripts)];
        let fixed = common.into_iter().chain(subagents).map(|(dir, note)| (dir, note.to_owned()));
        fixed.chain(plugins).chain(always_on).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_shapes_are_on_the_surface() {
        assert_eq!(NATIVE.component(".agents/skills/a-1/SKILL.md"), Some(Component::Skill("a-1")));
        assert_eq!(NATIVE.component(".agents/skills/a/scripts/X.sh"), Some(Component::SkillScript));
        assert_eq!(NATIVE.component("sub_agents/a/AGENT.md"), Some(Component::Subagent("a")));
        for path in [
            "/AGENTS.md",
            "../AGENTS.md",
            "scripts/a-b.py",
            "scripts/deep/a.py",
            ".agents/skills/A/SKILL.md",
            ".agents/skills/a/scripts/..",
            ".agents/skills/a/scripts/b/c",
            ".pi/extensions/a.ts",
        ] {
            assert_eq!(NATIVE.component(path), None, "{path}");
        }
    }
}
