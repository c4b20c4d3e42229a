//! The harness that a user's tasks start from.

use std::path::Path;

use crate::error::Result;
use crate::harness::{Surface, Tree, export};
use crate::text;

/// The tree in `dir`, else one of the `usual` text. Also gives warnings.
pub fn load(
    dir: Option<&Path>,
    usual: &str,
    surface: &'static Surface,
) -> Result<(Tree, Vec<String>)> {
    let Some(dir) = dir else { return Ok((Tree::of_text(surface, usual), Vec::new())) };
    let mut reading =
        Tree::load(dir, surface).map_err(|error| error.about("HARNESS2_CUSTOM_SEED"))?;
    let mut warnings = Vec::new();
    if let Some(other) = export::substrate_of(dir)?.filter(|other| other != surface.name) {
        warnings.push(format!("the seed was made for {other}, and runs on {} here", surface.name));
    }
    reading.strays.retain(|path| ![export::MANIFEST, ".git/"].contains(&path.as_str()));
    if !reading.strays.is_empty() {
        warnings.push(format!(
            "{} does not load these parts of the seed: {}",
            surface.name,
            text::some_names(&reading.strays)
        ));
    }
    Ok((reading.tree, warnings))
}
