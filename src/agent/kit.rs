//! A harness as the agent uses it: a prompt, subagents, rules and hooks.

use std::collections::BTreeMap;

use super::guardrails::{Origin, Rulebook};
use crate::error::{Error, Result};

use crate::harness::hooks::Hooks;
use crate::harness::{Component, Tree, front_matter};

/// Short, because a small model must have room left for the work.
const BASE_PROMPT: &str = "You do tasks by calling tools. Never guess what a file holds: read it. \
Paths are relative to the working directory. When the work is done, call finish.";

#[derive(Clone)]
pub struct Subagent {
    pub description: String,
    pub persona: String,
}

pub struct Kit {
    pub rules: Rulebook,
    pub hooks: Hooks,
    pub subagents: BTreeMap<String, Subagent>,
    always_on: String,
    skills: Vec<String>,
    scripts: Vec<String>,
}

impl Kit {
    /// The tree's rules are added to `rules`.
    pub fn load(tree: &Tree, rules: Rulebook) -> Result<Self> {
        let mut kit = Self {
            rules,
            hooks: Hooks::default(),
            subagents: BTreeMap::new(),
            always_on: tree.always_on().trim().to_owned(),
            skills: Vec::new(),
            scripts: Vec::new(),
        };
        for (component, path, text) in tree.components() {
            match component {
                Component::Guardrails => kit.rules.add(Origin::Harness, path, text)?,
                _ => kit
                    .add(component, path, text)
                    .map_err(|problem| Error::fatal(problem).about(path))?,
            }
        }
        Ok(kit)
    }

    fn add(&mut self, component: Component, path: &str, text: &str) -> Result<(), String> {
        match component {
            Component::AlwaysOn | Component::SkillScript | Component::Guardrails => {}
            Component::Plugin => self.hooks = Hooks::parse(text)?,
            Component::Script => self.scripts.push(format!("- {path}")),
            Component::Skill(_) => {
                self.skills.push(format!("- {path}: {}", front_matter::parse(text)?.description))
            }
            Component::Subagent(name) => {
                let header = front_matter::parse(text)?;
                let subagent =
                    Subagent { description: header.description, persona: header.body.to_owned() };
                self.subagents.insert(name.to_owned(), subagent);
            }
        }
        Ok(())
    }

    pub fn main_prompt(&self) -> String {
        let subagents: Vec<_> = self
            .subagents
            .iter()
            .map(|(name, agent)| format!("- {name}: {}", agent.description))
            .collect();
        self.prompt(&section("Subagents for invoke_subagent:", &subagents))
    }

    pub fn subagent_prompt(&self, subagent: Option<&Subagent>) -> String {
        let persona = subagent.map_or("", |subagent| &subagent.persona);
        self.prompt(&format!("You are a subagent. Do only what you are asked, and put your whole answer in finish.\n{persona}"))
    }

    fn prompt(&self, closing: &str) -> String {
        let skills = section("Skills. Read one with view_file when it applies:", &self.skills);
        let parts = [
            BASE_PROMPT,
            &self.always_on,
            &skills,
            &section("Scripts:", &self.scripts),
            closing.trim(),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

fn section(title: &str, lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.join("\n")) }
}
