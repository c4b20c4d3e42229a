//! The files of a harness, where one agent program loads them in a project.

use std::collections::BTreeMap;

use serde_json::json;

use super::Places;
use crate::harness::export::Texts;
use crate::harness::{Component, Plugins, Surface, front_matter, locks};
use crate::substrate::Name;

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
    /// The paths of those that run as code.
    pub code: Vec<String>,
    /// The harness's files that this program has no place for.
    pub left_out: Vec<String>,
}

impl Renderer<'_> {
    pub fn render<'t>(
        &self,
        texts: &Texts,
        carried: impl Iterator<Item = (&'t str, &'t [u8])>,
    ) -> Rendering {
        let (surface, mut rendering) = (self.from.surface(), Rendering::default());
        let keeps_files_apart = self.from == Name::Native
            && self.to == Name::Native
            && self.instructions == "AGENTS.md";
        let (joined, apart) =
            surface.always_on.split_at(if keeps_files_apart { 1 } else { surface.always_on.len() });
        let parts: Vec<_> = joined
            .iter()
            .filter_map(|path| texts.get(*path))
            .filter(|text| !text.trim().is_empty())
            .map(|text| self.reworded(text))
            .collect();
        rendering.files.insert(self.instructions.to_owned(), parts.join("\n").into());
        for (path, text) in texts.iter().filter(|(path, text)| {
            !(joined.contains(&path.as_str()) || apart.contains(&path.as_str()) && text.is_empty())
        }) {
            let Some(component) = surface.component(path) else { continue };
            match self.place(surface, component, path, text) {
                Some((place, text)) => {
                    let place = self.origins.get(path).cloned().unwrap_or(place);
                    rendering.code.extend(
                        matches!(
                            component,
                            Component::Script | Component::SkillScript | Component::Plugin
                        )
                        .then(|| place.clone()),
                    );
                    rendering.files.insert(place, text.into());
                }
                None => rendering.left_out.push(path.clone()),
            }
        }
        for (path, content) in carried.filter(|(path, _)| *path != locks::FILE) {
            let is_prose = path.ends_with(".md");
            let place = self.origins.get(path).cloned().or_else(|| self.skill_place(path));
            let is_portable = !is_prose && (path.contains("hooks/") || !path.starts_with('.'));
            match place.or_else(|| (self.from == self.to || is_portable).then(|| path.to_owned())) {
                Some(place) => {
                    rendering.code.extend(
                        (content.starts_with(b"#!")
                            || [".py", ".sh", ".js", ".ts"]
                                .iter()
                                .any(|kind| path.ends_with(kind))
                            || super::is_hooks_file(path))
                        .then(|| place.clone()),
                    );
                    rendering.files.entry(place).or_insert_with(|| content.to_vec());
                }
                None => rendering.left_out.push(path.to_owned()),
            }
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
        Some(beside.unwrap_or_else(|| format!("{}/{rest}", Places::of(self.to).skills[0])))
    }

    /// With the paths of skills as they are in the project.
    fn reworded(&self, text: &str) -> String {
        let (old, new) = (self.from.surface().skills_dir, Places::of(self.to).skills[0]);
        let pattern = regex::Regex::new(&format!(r"(^|[^\w./-]){}/", regex::escape(old)))
            .expect("it is escaped");
        pattern.replace_all(text, format!("${{1}}{new}/")).into_owned()
    }

    fn place(
        &self,
        surface: &Surface,
        component: Component,
        path: &str,
        text: &str,
    ) -> Option<(String, String)> {
        let places = Places::of(self.to);
        let as_it_is = |place: String| Some((place, text.to_owned()));
        match component {
            Component::Script | Component::AlwaysOn => as_it_is(path.to_owned()),
            Component::Guardrails => as_it_is(path.to_owned()).filter(|_| self.to == Name::Native),
            Component::SkillScript => as_it_is(self.skill_place(path)?),
            Component::Skill(name) => {
                Some((self.skill_place(path)?, with_field(&self.reworded(text), "name", name)))
            }
            Component::Subagent(name) => match (self.to, places.subagents.first()?) {
                (Name::Native, dir) => as_it_is(format!("{dir}/{name}/AGENT.md")),
                (Name::Oc, dir) => Some((
                    format!("{dir}/{name}.md"),
                    with_field(&self.plain_header(text)?, "mode", "subagent"),
                )),
                (Name::Cx, dir) => {
                    let header = front_matter::parse(text).ok()?;
                    let role = json!({"name": name, "description": header.description, "developer_instructions": if header.body.is_empty() { &header.description } else { header.body }});
                    Some((format!("{dir}/{name}.toml"), toml::to_string(&role).ok()?))
                }
                (_, dir) => Some((
                    format!("{dir}/{name}.md"),
                    with_field(&self.plain_header(text)?, "name", name),
                )),
            },
            Component::Plugin => match (surface.plugins, self.to.surface().plugins) {
                (Plugins::Hooks(_), Plugins::Hooks(file)) => as_it_is(file.to_owned()),
                (Plugins::Modules(dir), _) if self.from == self.to => {
                    as_it_is(path.replacen(dir, places.plugins.first()?, 1))
                }
                _ => None,
            },
        }
    }

    /// One program's further fields, such as `tools`, can keep another from starting.
    fn plain_header(&self, text: &str) -> Option<String> {
        let header = front_matter::parse(text).ok()?;
        Some(if self.from == self.to {
            text.to_owned()
        } else {
            format!("---\ndescription: {}\n---\n{}\n", json!(header.description), header.body)
        })
    }
}

/// Adds a line to a header that lacks it.
fn with_field(text: &str, field: &str, value: &str) -> String {
    let header = text.split("\n---").next().unwrap_or_default();
    match header.contains(&format!("\n{field}:")) {
        true => text.to_owned(),
        false => text.replacen("---\n", &format!("---\n{field}: {value}\n"), 1),
    }
}
