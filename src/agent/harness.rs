//! A harness as the agent uses it: a prompt, subagents, rules and hooks.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::guardrails::{Origin, Rulebook};
use crate::base::error::{Error, Result};
use crate::formats::harness::hooks::Hooks;
use crate::formats::harness::{Component, Tree, front_matter};

/// The base prompt is short, because a small model must have room left for the work.
const BASE_PROMPT: &str = "You do tasks by calling tools. Never guess what a file holds: read it. \
Paths are relative to the working directory. When the work is done, call finish.";

#[derive(Clone)]
pub struct SubagentDefinition {
    pub description: String,
    pub persona: String,
}

#[derive(Default)]
pub struct LoadedHarness {
    pub rules: Rulebook,
    pub hooks: Hooks,
    pub subagents: BTreeMap<String, SubagentDefinition>,
    always_on: String,
    scoped: Vec<String>,
    skills: Vec<String>,
    scripts: Vec<String>,
}

impl LoadedHarness {
    /// The tree's rules are added to `rules`.
    pub fn load(tree: &Tree, rules: Rulebook) -> Result<Self> {
        let always_on = tree.always_on().trim().to_owned();
        let mut harness = Self { rules, always_on, ..Self::default() };
        for (component, path, text) in tree.components() {
            harness.add(component, path, text, tree.surface.was_imported(path))?;
        }
        Ok(harness)
    }

    /// A file that was imported is taken as far as it is understood, and any other must be valid.
    fn add(
        &mut self,
        component: Component,
        path: &str,
        text: &str,
        was_imported: bool,
    ) -> Result<()> {
        let invalid = |why: String| Error::fatal(why).about(path);
        let header = || match was_imported {
            true => Ok(front_matter::read(text)),
            false => front_matter::parse(text).map_err(invalid),
        };
        match component {
            Component::AlwaysOn | Component::SkillScript | Component::Note => {}
            Component::Guardrails => self.rules.add(Origin::Harness, path, text)?,
            Component::Plugin if was_imported => self.hooks = Hooks::parse_known(text).0,
            Component::Plugin => self.hooks = Hooks::parse(text).map_err(invalid)?,
            Component::Script => self.scripts.push(format!("- {path}")),
            Component::Scoped => self.scoped.push(format!("- {path}")),
            Component::Skill(_) => self.skills.push(format!("- {path}: {}", header()?.description)),
            Component::Subagent(name) => {
                let header = header()?;
                let persona = header.body.to_owned();
                let subagent = SubagentDefinition { description: header.description, persona };
                self.subagents.insert(name.to_owned(), subagent);
            }
        }
        Ok(())
    }

    pub fn main_prompt(&self) -> String {
        let subagents = self.subagents.iter();
        let lines = subagents.map(|(name, agent)| format!("- {name}: {}", agent.description));
        self.prompt(&section("Subagents for invoke_subagent:", &lines.collect_vec()))
    }

    pub fn subagent_prompt(&self, persona: &str) -> String {
        self.prompt(&format!("You are a subagent. Do only what you are asked, and put your whole answer in finish.\n{persona}"))
    }

    fn prompt(&self, closing: &str) -> String {
        let skills = section("Skills. Read one with view_file when it applies:", &self.skills);
        let scripts = section("Scripts:", &self.scripts);
        let scoped = section(
            "Instructions for parts of the project. Read one before you work on its part:",
            &self.scoped,
        );
        let parts = [BASE_PROMPT, &self.always_on, &scoped, &skills, &scripts, closing.trim()];
        parts.into_iter().filter(|part| !part.is_empty()).join("\n\n")
    }
}

fn section(title: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.join("\n")) }
}
