//! The harness that a user's tasks start from.

use std::path::Path;

use crate::error::Result;
use crate::harness::{Surface, Tree, export};
use crate::substrate::Name;
use crate::text;

/// The tree in `dir`, else one of the `usual` text. Also gives warnings.
pub fn load(
    dir: Option<&Path>,
    usual: &str,
    surface: &'static Surface,
) -> Result<(Tree, Vec<String>)> {
    let Some(dir) = dir else { return Ok((Tree::of_text(surface, usual), Vec::new())) };
    read(dir, "the seed", surface).map_err(|error| error.about("HARNESS2_CUSTOM_SEED"))
}

/// The warnings call the tree by `name`.
pub fn read(dir: &Path, name: &str, surface: &'static Surface) -> Result<(Tree, Vec<String>)> {
    let mut reading = Tree::load(dir, surface)?;
    let mut warnings = Vec::new();
    if let Some(other) =
        export::Manifest::load(dir)?.substrate.filter(|other| other != surface.name)
    {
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
    let stated = export::Manifest::load(dir)?.substrate.and_then(|name| Name::parse(&name));
    // Of those that load as much, the last is taken.
    let likeliest =
        [Name::Native, Name::Oc, Name::Cc, Name::Dsh, Name::Pi].into_iter().max_by_key(loaded);
    Ok(stated.or(likeliest).unwrap_or_default())
}
