//! The files of a harness, where one agent program loads them in a project.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::hooks::is_hooks_file;
use crate::formats::harness::export::Texts;
use crate::formats::harness::{Component, Plugins, Tree, locks};
use crate::substrate::Name;
use crate::substrate::layout::{File, Subagent, with_field};

pub struct Renderer<'a> {
    /// The program that the harness was made for.
    pub from: Name,
    pub to: Name,
    /// The project's file of standing instructions.
    pub instructions: &'a str,
    /// Where files lay when they were imported for this program.
    pub origins: &'a BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Rendering {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The paths of the files that run as code.
    pub code: Vec<String>,
    /// The harness's files that this program has no place for.
    pub left_out: Vec<String>,
}

impl Renderer<'_> {
    /// Renders `texts`, which are those of `tree` or of an ancestor, with the other files of `tree`.
    pub fn render(&self, texts: &Texts, tree: &Tree) -> Rendering {
        let (surface, mut rendering) = (self.from.surface(), Rendering::default());
        let keeps_files_apart = self.from == self.to && self.instructions == surface.always_on[0];
        let (joined, apart) =
            surface.always_on.split_at(if keeps_files_apart { 1 } else { surface.always_on.len() });
        let parts = joined.iter().filter_map(|path| texts.get(*path));
        let parts = parts.filter(|text| !text.trim().is_empty());
        let instructions = parts.map(|text| self.reworded(text)).join("\n");
        rendering.files.insert(self.instructions.to_owned(), instructions.into());
        for (path, text) in texts {
            if joined.contains(&path.as_str()) || apart.contains(&path.as_str()) && text.is_empty()
            {
                continue;
            }
            let Some(component) = surface.component(path) else { continue };
            let Some((place, text)) = self.place(component, path, text) else {
                rendering.left_out.push(path.clone());
                continue;
            };
            let place = self.origins.get(path).cloned().unwrap_or(place);
            if matches!(component, Component::Script | Component::SkillScript | Component::Plugin) {
                rendering.code.push(place.clone());
            }
            rendering.files.insert(place, text.into());
        }
        for (path, content) in tree.carried().filter(|(path, _)| *path != locks::FILE) {
            let is_prose = path.ends_with(".md");
            let is_portable = !is_prose && (path.contains("hooks/") || !path.starts_with('.'));
            let own_place = (self.from == self.to || is_portable).then(|| path.to_owned());
            let place = self.origins.get(path).cloned().or_else(|| self.skill_place(path));
            let Some(place) = place.or(own_place) else {
                rendering.left_out.push(path.to_owned());
                continue;
            };
            let is_script = [".py", ".sh", ".js", ".ts"].iter().any(|kind| path.ends_with(kind));
            if is_script || content.starts_with(b"#!") || is_hooks_file(path) {
                rendering.code.push(place.clone());
            }
            rendering.files.entry(place).or_insert_with(|| content.to_vec());
        }
        rendering
    }

    fn skill_place(&self, path: &str) -> Option<String> {
        let rest = path.strip_prefix(self.from.surface().skills_dir)?.strip_prefix('/')?;
        let folder = format!("{}/{}/", self.from.surface().skills_dir, rest.split('/').next()?);
        // A new file of an imported skill goes beside the others.
        let beside = self.origins.get(&format!("{folder}SKILL.md")).and_then(|origin| {
            Some(format!("{}{}", origin.strip_suffix("SKILL.md")?, path.strip_prefix(&folder)?))
        });
        Some(beside.unwrap_or_else(|| format!("{}/{rest}", self.to.descriptor().project.skills[0])))
    }

    /// Gives `text` with the paths of skills as they are in the project.
    fn reworded(&self, text: &str) -> String {
        let (old, new) = (self.from.surface().skills_dir, self.to.descriptor().project.skills[0]);
        let pattern = regex::Regex::new(&format!(r"(^|[^\w./-]){}/", regex::escape(old)))
            .expect("it is escaped");
        pattern.replace_all(text, format!("${{1}}{new}/")).into_owned()
    }

    fn place(&self, component: Component, path: &str, text: &str) -> Option<File> {
        let layout = &self.to.descriptor().project;
        let as_it_is = |place: String| Some((place, text.to_owned()));
        match component {
            Component::Script | Component::AlwaysOn => as_it_is(path.to_owned()),
            Component::Guardrails => as_it_is(self.to.surface().guardrails?.to_owned()),
            Component::SkillScript => as_it_is(self.skill_place(path)?),
            Component::Skill(name) => {
                Some((self.skill_place(path)?, with_field(&self.reworded(text), "name", name)))
            }
            Component::Subagent(name) => {
                let subagent = Subagent { name, text, is_foreign: self.from != self.to };
                let (file, text) = (layout.subagent_file)(&subagent)?;
                Some((format!("{}/{file}", layout.subagents.first()?), text))
            }
            Component::Plugin => match (self.from.surface().plugins, self.to.surface().plugins) {
                (Plugins::Hooks(_), Plugins::Hooks(file)) => as_it_is(file.to_owned()),
                (Plugins::Modules(dir), _) if self.from == self.to => {
                    as_it_is(path.replacen(dir, layout.plugins.first()?, 1))
                }
                _ => None,
            },
        }
    }
}
