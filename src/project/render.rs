//! The files of a harness, where one agent program loads them in a project.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::hooks::is_hooks_file;
use crate::formats::harness::export::Texts;
use crate::formats::harness::{Component, Plugins, Subagents, Tree, imported, locks};
use crate::substrate::Name;
use crate::substrate::layout::{File, Subagent, with_field};

pub struct Renderer<'a> {
    tree: &'a Tree,
    /// The program that the harness was made for.
    from: Name,
    to: Name,
    /// The project's main file of standing instructions.
    pub instructions: &'a str,
    /// Where files lay in the project, if release 0.1.0 imported them for this program.
    origins: &'a BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Rendering {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The paths of the files that run as code.
    pub code: Vec<String>,
    /// The harness's files that this program has no place for.
    pub left_out: Vec<String>,
}

impl<'a> Renderer<'a> {
    pub fn new(
        tree: &'a Tree,
        (from, to): (Name, Name),
        origins: &'a BTreeMap<String, String>,
        project: &Path,
    ) -> Self {
        let (layout, main) = (&to.descriptor().project, tree.surface.always_on[0]);
        let origin =
            origins.get(main).map(String::as_str).filter(|name| project.join(name).exists());
        let is_loaded = |name: &&str| layout.reads_claude_md || !name.contains("CLAUDE");
        let found = layout.instructions_in(project).into_iter().find(is_loaded);
        let instructions = tree.surface.imported.map(|_| main).or(origin).or(found);
        Self {
            tree,
            from,
            to,
            instructions: instructions.unwrap_or(layout.usual_instructions()),
            origins,
        }
    }

    /// Renders `texts`, which are those of the tree or of an ancestor, with the other files of the tree.
    pub fn render(&self, texts: &Texts) -> Rendering {
        if self.tree.surface.imported.is_some() { self.in_place(texts) } else { self.moved(texts) }
    }

    /// The files of an imported harness lie where they belong, but for a subagent that the improver has added.
    fn in_place(&self, texts: &Texts) -> Rendering {
        let (surface, mut rendering) = (self.tree.surface, Rendering::default());
        for (path, text) in
            texts.iter().filter(|(path, text)| !surface.stands_for_no_file(path, text.as_bytes()))
        {
            let Some(component) = surface.component(path) else { continue };
            let is_moved = matches!(component, Component::Subagent(_))
                && surface.subagents == Subagents::Folders
                && !surface.was_imported(path);
            let moved = is_moved.then(|| self.place(component, path, text)).flatten();
            let (place, text) = moved.unwrap_or((path.clone(), text.clone()));
            if matches!(component, Component::Script | Component::SkillScript | Component::Plugin) {
                rendering.code.push(place.clone());
            }
            rendering.files.insert(place, text.into());
        }
        for (path, content) in
            self.tree.carried().filter(|(path, _)| ![locks::FILE, imported::FILE].contains(path))
        {
            rendering.code.extend(is_code(path, content).then(|| path.to_owned()));
            rendering.files.insert(path.to_owned(), content.to_vec());
        }
        rendering
    }

    fn moved(&self, texts: &Texts) -> Rendering {
        let (tree, surface, mut rendering) = (self.tree, self.from.surface(), Rendering::default());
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
            if is_code(path, content) {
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
            Component::Script | Component::AlwaysOn | Component::Scoped | Component::Note => {
                as_it_is(path.to_owned())
            }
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

fn is_code(path: &str, content: &[u8]) -> bool {
    let is_script = [".py", ".sh", ".js", ".ts"].iter().any(|kind| path.ends_with(kind));
    is_script || content.starts_with(b"#!") || is_hooks_file(path)
}
