//! The checks of one file of a harness that need none of the others.

use super::guardrails::Guardrails;
use super::hooks::Hooks;
use super::{Component, Plugins, Surface, front_matter};
use crate::base::text::{self, pattern};

pub const MAX_FILE_BYTES: u64 = 256 << 10;
pub const MAX_DESCRIPTION: usize = 1024;

pattern!(PORTABLE_NAME, "^[a-z0-9]+(-[a-z0-9]+)*$");

/// Checks the text of a component. An error says how to mend it.
pub fn check_file(surface: &Surface, component: Component, text: &str) -> Result<(), String> {
    match component {
        Component::Skill(name) => check_skill(surface, name, text),
        Component::Subagent(_) => front_matter::parse(text).map(drop),
        Component::Guardrails => Guardrails::parse(text).map(drop),
        Component::Plugin if matches!(surface.plugins, Plugins::Hooks(_)) => {
            Hooks::parse(text).map(drop)
        }
        _ => Ok(()),
    }
}

/// Whether a file is a component that we understand well enough to validate an edit of.
pub fn is_editable(surface: &Surface, path: &str, content: &[u8]) -> bool {
    let Some(component) = surface.component(path) else { return false };
    let text = text::decode_strictly(content).filter(|_| content.len() as u64 <= MAX_FILE_BYTES);
    text.is_some_and(|text| {
        surface.was_imported(path) || check_file(surface, component, &text).is_ok()
    })
}

fn check_skill(surface: &Surface, folder: &str, text: &str) -> Result<(), String> {
    let (header, strict) = (front_matter::parse(text)?, surface.strict_skill_names);
    if strict && !(PORTABLE_NAME.is_match(folder) && folder.len() <= 64) {
        return Err("name the skill with at most 64 lower-case letters, digits and single hyphens"
            .to_owned());
    }
    if header.name.as_deref().map_or(strict, |name| name != folder) {
        return Err(format!("its header must have the line `name: {folder}`, as its folder does"));
    }
    if text::length(&header.description) > MAX_DESCRIPTION {
        return Err(format!("shorten its description to {MAX_DESCRIPTION} characters"));
    }
    Ok(())
}
