//! Moves the files of an imported harness to where another agent program has such parts.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use super::file_check::{MAX_DESCRIPTION, is_editable};
use super::{Component, Plugins, Surface, front_matter, imported, locks};
use crate::base::text;

#[derive(Default)]
pub struct Rearranged {
    pub texts: BTreeMap<String, String>,
    pub carried: BTreeMap<String, Vec<u8>>,
    pub left_out: Vec<String>,
}

/// `texts` and `carried` are on the surface `from`. The always-on files become the first one of `to`.
pub fn rearrange<'a>(
    from: &Surface,
    texts: &'a BTreeMap<String, String>,
    carried: impl Iterator<Item = (&'a str, &'a [u8])>,
    to: &Surface,
) -> Rearranged {
    let mut moved = Rearranged::default();
    let always_on = from.always_on.iter().filter_map(|path| texts.get(*path));
    let joined = always_on.filter(|text| !text.trim().is_empty()).join("\n");
    moved.texts.insert(to.always_on[0].to_owned(), joined);
    let skills = Vec::from_iter(texts.keys().filter_map(|path| match from.component(path)? {
        Component::Skill(name) => Some((Path::new(path).parent()?, portable(name))),
        _ => None,
    }));
    let in_skill = |path: &str| {
        let rest = |(dir, name): &(&Path, String)| {
            Some((name.clone(), Path::new(path).strip_prefix(dir).ok()?.to_str()?.to_owned()))
        };
        skills.iter().find_map(rest).map(|(name, rest)| format!("{}/{name}/{rest}", to.skills_dir))
    };
    let all = texts.iter().map(|(path, text)| (path.as_str(), text.as_bytes())).chain(carried);
    for (path, content) in all.filter(|(path, _)| ![locks::FILE, imported::FILE].contains(path)) {
        let with_header =
            |name: &str| with_plain_header(&portable(name), &text::decode(content)).into_bytes();
        let (place, content) = match (from.component(path), to.plugins) {
            (Some(Component::AlwaysOn), _) => continue,
            (Some(Component::Skill(name)), _) => (in_skill(path), with_header(name)),
            (Some(Component::Subagent(name)), _) => (
                to.subagent_path().map(|shape| shape.replace("<name>", &portable(name))),
                with_header(name),
            ),
            (Some(Component::Plugin), Plugins::Hooks(file)) if is_editable(to, file, content) => {
                (Some(file.to_owned()), content.to_vec())
            }
            (Some(Component::Plugin | Component::Guardrails | Component::Scoped), _) => {
                (None, Vec::new())
            }
            _ => (Some(in_skill(path).unwrap_or(path.to_owned())), content.to_vec()),
        };
        match place.filter(|place| !moved.texts.contains_key(place)) {
            Some(place) if is_editable(to, &place, &content) => {
                drop(moved.texts.insert(place, text::decode(&content)))
            }
            Some(place) => drop(moved.carried.insert(place, content)),
            None => moved.left_out.push(path.to_owned()),
        }
    }
    moved
}

/// A name that every program accepts.
fn portable(name: &str) -> String {
    name.to_lowercase()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty())
        .join("-")
}

/// One program's further fields, such as `tools`, can keep another from starting.
fn with_plain_header(name: &str, text: &str) -> String {
    let header = front_matter::read(text);
    let description = json!(text::head(&header.description, MAX_DESCRIPTION));
    format!("---\nname: {name}\ndescription: {description}\n---\n{}\n", header.body)
}
