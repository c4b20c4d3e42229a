//! The harness that a user's tasks start from.

use std::path::Path;

use super::Warned;
use crate::base::error::Result;
use crate::base::text;
use crate::formats::harness::imported::Imported;
use crate::formats::harness::{Subagents, Surface, Tree, export};
use crate::substrate::Name;

/// The tree in `dir`, else one of the `usual` text. Also gives warnings.
pub fn load(dir: Option<&Path>, usual: &str, surface: &'static Surface) -> Result<Warned<Tree>> {
    let Some(dir) = dir else { return Ok((Tree::of_text(surface, usual), Vec::new())) };
    read(dir, "the seed", surface).map_err(|error| error.about("HARNESS2_CUSTOM_SEED"))
}

/// Reads the tree in `dir`, and gives warnings that call it `name`.
pub fn read(dir: &Path, name: &str, surface: &'static Surface) -> Result<Warned<Tree>> {
    let mut reading = Tree::load(dir, surface)?;
    let mut warnings = Vec::new();
    let made_for = export::Manifest::load(dir)?.substrate;
    if let Some(other) = made_for.filter(|other| other != surface.name) {
        warnings.push(format!("{name} was made for {other}, and runs on {} here", surface.name));
    }
    reading.strays.retain(|path| ![export::MANIFEST, ".git/"].contains(&path.as_str()));
    if !reading.strays.is_empty() {
        warnings.push(format!(
            "{} does not load these parts of {name}, unless harness2.locked names them: {}",
            surface.name,
            text::some_names(&reading.strays)
        ));
    }
    Ok((reading.tree, warnings))
}

/// The substrate that a folder says it is for, else the one that loads most of it.
pub fn substrate_of(dir: &Path) -> Result<Name> {
    let loaded =
        |name: &Name| Tree::load(dir, name.surface()).map_or(0, |reading| reading.found.len());
    let imported = Imported::load(dir)?.map(|imported| imported.substrate);
    let stated =
        imported.or(export::Manifest::load(dir)?.substrate).and_then(|name| Name::parse(&name));
    let ranked = Name::ALL.iter().filter_map(|name| Some((*name, name.descriptor().guess_rank?)));
    let likeliest = ranked.max_by_key(|(name, rank)| (loaded(name), *rank)).map(|(name, _)| name);
    Ok(stated.or(likeliest).unwrap_or_default())
}

/// On JobBench and WorkBuddy, a harness may have subagents only on OpenCode.
pub(super) fn with_subagents_on_opencode(surface: &'static Surface) -> &'static Surface {
    match surface == Name::Oc.surface() {
        true => surface,
        false => Surface { subagents: Subagents::None, ..*surface }.leak(),
    }
}
