//! A harness as parts that can be left out one by one.

pub mod prose;
pub mod safety;

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Component, Plugins, Tree, front_matter};
use crate::base::json::items;
use crate::base::text;

/// Stands in when all standing instructions are left out, since a harness must have some.
const NO_INSTRUCTIONS: &str = "Do what you are asked.\n";
const MAX_NAME: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Section,
    Rule,
    Skill,
    Subagent,
    Hook,
    Script,
    /// Text that is read on demand, such as a command.
    Note,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub kind: Kind,
    pub name: String,
    pub file: String,
    pub line: usize,
    pub text: String,
    pub tokens: usize,
    /// How many of its tokens are in every request.
    pub always_loaded: usize,
    /// Whether it stays whatever is found: it is locked, or it is the guardrails.
    pub is_fixed: bool,
    #[serde(skip, default = "Extent::nothing")]
    extent: Extent,
}

#[derive(Clone, Debug)]
enum Extent {
    /// These bytes of its file.
    Text(Range<usize>),
    /// Its file, and all whose paths start so.
    Files(String),
    /// The hook at this JSON pointer in its file.
    Hook(String),
}

impl Extent {
    fn nothing() -> Self {
        Self::Text(0..0)
    }
}

/// An estimate, since each model has a tokenizer of its own.
pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}

impl Part {
    /// The bytes `range` of this part's text, as a part of their own.
    pub fn piece(&self, range: Range<usize>) -> Self {
        let start = if let Extent::Text(own) = &self.extent { own.start } else { 0 };
        let extent = Extent::Text(start + range.start..start + range.end);
        Self { text: self.text[range].to_owned(), extent, ..self.clone() }
    }

    pub fn is_prose(&self) -> bool {
        !matches!(self.kind, Kind::Hook | Kind::Script) && self.file.to_lowercase().contains(".md")
    }
}

/// The standing instructions come first. A note that belongs to the repository, such as a README, is no part.
pub fn of(tree: &Tree) -> Vec<Part> {
    let all = Vec::from_iter(tree.components().filter(|(.., text)| !text.trim().is_empty()));
    let is_skill = |path: &str| path.ends_with("/SKILL.md");
    let skills = all.iter().filter(|(_, path, _)| is_skill(path));
    let skill_folders =
        Vec::from_iter(skills.map(|(_, path, _)| path.trim_end_matches("SKILL.md")));
    let mut parts = Vec::new();
    for &(component, path, content) in all.iter().sorted_by_key(|it| it.0 != Component::AlwaysOn) {
        let part = |kind: Kind, name: &str, text: &str, extent: Extent| Part {
            kind,
            name: text::head(&text::one_line(name), MAX_NAME).to_owned(),
            file: path.to_owned(),
            line: 1,
            text: text.to_owned(),
            tokens: tokens(text),
            always_loaded: match component {
                Component::AlwaysOn => tokens(text),
                _ if component.is_loaded() => {
                    tokens(name) + tokens(&front_matter::read(text).description)
                }
                _ => 0,
            },
            is_fixed: tree.is_locked(path)
                || component == Component::Guardrails
                || tree.surface.must_mention.iter().any(|words| text.contains(words)),
            extent,
        };
        let whole =
            |kind: Kind, name: &str| part(kind, name, content, Extent::Files(format!("{path}/")));
        let is_of_repository =
            tree.surface.imported.is_some_and(|it| it.of_repository.contains_key(path));
        match component {
            Component::Skill(name) if is_skill(path) => {
                let folder = Extent::Files(path.trim_end_matches("SKILL.md").to_owned());
                parts.push(part(Kind::Skill, name, content, folder));
            }
            _ if skill_folders.iter().any(|folder| path.starts_with(folder)) => {}
            Component::AlwaysOn | Component::Scoped => {
                let (kind, ranges) = match prose::sections(content) {
                    sections if sections.len() > 1 => (Kind::Section, sections),
                    _ => (Kind::Rule, prose::rules(content)),
                };
                let (mut line, mut counted) = (1, 0);
                for range in ranges {
                    line += content[counted..range.start].matches('\n').count();
                    counted = range.start;
                    let text = &content[range.clone()];
                    let name =
                        text.lines().next().unwrap_or_default().trim_start_matches(['#', '-', ' ']);
                    parts.push(Part { line, ..part(kind, name, text, Extent::Text(range)) });
                }
            }
            Component::Skill(name) => parts.push(whole(Kind::Skill, name)),
            Component::Subagent(name) => parts.push(whole(Kind::Subagent, name)),
            Component::Guardrails => parts.push(whole(Kind::Rule, "the guardrails")),
            Component::Plugin if matches!(tree.surface.plugins, Plugins::Hooks(_)) => {
                let hooks = hooks_in(content).into_iter();
                parts.extend(hooks.map(|(name, command, at)| {
                    part(Kind::Hook, &name, &command, Extent::Hook(at))
                }));
            }
            Component::Plugin => parts.push(whole(Kind::Hook, stem(path))),
            Component::Script => parts.push(whole(Kind::Script, stem(path))),
            Component::Note if !is_of_repository => parts.push(whole(Kind::Note, stem(path))),
            Component::Note | Component::SkillScript => {}
        }
    }
    parts
}

fn stem(path: &str) -> &str {
    std::path::Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path)
}

/// The name, the command and the JSON pointer of each hook.
fn hooks_in(content: &str) -> Vec<(String, String, String)> {
    let (file, mut hooks) =
        (serde_json::from_str::<Value>(content).unwrap_or_default(), Vec::new());
    for (event, entries) in file["hooks"].as_object().into_iter().flatten() {
        for (place, entry) in items(entries).enumerate() {
            let name = format!("{event} {}", entry["matcher"].as_str().unwrap_or_default());
            hooks.extend(items(&entry["hooks"]).enumerate().map(|(own, hook)| {
                let command =
                    hook["command"].as_str().or(hook["prompt"].as_str()).unwrap_or_default();
                (name.clone(), command.to_owned(), format!("/hooks/{event}/{place}/hooks/{own}"))
            }));
        }
    }
    hooks
}

/// The file without the hooks at these pointers. `None` if nothing is left of it.
fn without_hooks(content: &str, pointers: &[&str]) -> Option<String> {
    let mut file: Value = serde_json::from_str(content).ok()?;
    pointers.iter().for_each(|at| drop(file.pointer_mut(at).map(Value::take)));
    file["hooks"].as_object_mut()?.retain(|_, entries| {
        let Some(entries) = entries.as_array_mut() else { return true };
        entries.retain_mut(|entry| {
            let Some(hooks) = entry.get_mut("hooks").and_then(Value::as_array_mut) else {
                return true;
            };
            hooks.retain(|hook| !hook.is_null());
            !hooks.is_empty()
        });
        !entries.is_empty()
    });
    (file != serde_json::json!({"hooks": {}})).then(|| format!("{file:#}\n"))
}

/// The harness without some of its own parts. Those that are fixed stay.
pub fn without<'p>(tree: &Tree, parts: impl IntoIterator<Item = &'p Part>) -> Tree {
    let (mut ranges, mut hooks) =
        (BTreeMap::<&str, Vec<_>>::new(), BTreeMap::<&str, Vec<_>>::new());
    let mut gone = Vec::new();
    for part in parts.into_iter().filter(|part| !part.is_fixed) {
        match &part.extent {
            Extent::Text(range) => ranges.entry(&part.file).or_default().push(range.clone()),
            Extent::Hook(pointer) => hooks.entry(&part.file).or_default().push(pointer.as_str()),
            Extent::Files(start) => gone.push((&part.file, start)),
        }
    }
    let mut rest = tree.clone();
    for (path, ranges) in ranges {
        rest = rest.with(path, prose::without(tree.get(path).unwrap_or_default(), ranges));
    }
    for (path, pointers) in hooks {
        rest = match without_hooks(tree.get(path).unwrap_or_default(), &pointers) {
            Some(content) => rest.with(path, content),
            None => rest.without(|other| other == path),
        };
    }
    let rest = rest.without(|path| {
        tree.get(path).is_some()
            && !tree.is_locked(path)
            && gone.iter().any(|(file, start)| *file == path || path.starts_with(*start))
    });
    match rest.always_on().trim().is_empty() {
        true => rest.with(tree.surface.always_on[0], NO_INSTRUCTIONS.to_owned()),
        false => rest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::harness::{NATIVE, validate};

    #[test]
    fn any_parts_can_be_left_out_and_the_others_stay_as_they_are() {
        let hook = |command: &str| format!(r#"{{"type": "command", "command": "{command}"}}"#);
        let hooks = format!(
            r#"{{"hooks": {{"Stop": [{{"hooks": [{}, {}]}}]}}}}"#,
            hook("true"),
            hook("date")
        );
        let tree = Tree::new(
            &NATIVE,
            [
                ("AGENTS.md", "# One\na\n\n# Two\nb\n\n# Three\nc\n"),
                (".agents/skills/sums/SKILL.md", "---\ndescription: Adds\n---\nAdd."),
                (".agents/skills/sums/scripts/add.py", "pass"),
                (".codex/hooks.json", &hooks),
                ("guardrails.yaml", "rules: []"),
            ],
        );
        let parts = of(&tree);
        let names =
            Vec::from_iter(parts.iter().map(|part| (&*part.name, part.line, part.always_loaded)));
        assert_eq!(
            names,
            [
                ("One", 1, 2),
                ("Two", 4, 2),
                ("Three", 7, 3),
                ("sums", 1, 2),
                ("Stop", 1, 0),
                ("Stop", 1, 0),
                ("the guardrails", 1, 0)
            ]
        );
        for cut in parts.iter().powerset() {
            let rest = without(&tree, cut.iter().copied());
            assert_eq!(validate::problems(&rest), [""; 0]);
            let left: String = rest.files().map(|(_, text)| text).collect();
            for part in &parts {
                let is_cut = cut.iter().any(|it| it.text == part.text) && !part.is_fixed;
                assert_eq!(left.contains(&part.text), !is_cut, "{left}");
            }
            assert_eq!(left.contains("pass"), left.contains("Add."));
        }
    }
}
