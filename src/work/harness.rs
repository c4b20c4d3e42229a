//! The harness that works through a plan.

use std::path::Path;

use super::folder::Folder;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::formats::harness::export::Manifest;
use crate::formats::harness::{Component, NATIVE, Tree, validate};
use crate::substrate::Name;
use crate::tasks::seed;

const PLAIN_HARNESS: &str = "Do the task with care, and check your work before you finish.\n";

/// Gives the harness in `named`, or else the folder's own, and the program to run it in.
pub fn load(
    named: Option<&Path>,
    chosen: Option<Name>,
    folder: &Folder,
    settings: &Settings,
) -> Result<(Name, Tree)> {
    let dir = named.map_or_else(|| folder.dir.clone(), |dir| settings.expand(dir));
    let chosen = settings.flag_or(chosen, "HARNESS2_SUBSTRATE")?;
    let is_for_another = named.is_some()
        && (Manifest::load(&dir)?.substrate.is_some() || Tree::load(&dir, &NATIVE).is_err());
    let program = match chosen {
        Some(program) => program,
        None if is_for_another => seed::substrate_of(&dir)?,
        None => Name::Native,
    };
    let tree = match seed::read(&dir, "the harness", program.surface()) {
        Ok((tree, _)) if named.is_none() => tree,
        Err(_) if named.is_none() => {
            let surface = program.surface();
            let found = Tree::load_parts(&dir, surface)?.tree;
            // Without standing instructions, `scripts/` belongs to the project, not to a harness.
            let parts =
                found.components().filter(|(component, ..)| *component != Component::Script);
            let parts = parts.map(|(_, path, text)| (path, text));
            Tree::new(surface, parts.chain([(surface.always_on[0], PLAIN_HARNESS)]))
        }
        read => read.map(|(tree, warnings)| {
            warnings.iter().for_each(console::warn);
            tree
        })?,
    };
    match validate::problems(&tree).as_slice() {
        [] => Ok((program, tree)),
        problems => Err(Error::fatal(format!("the harness is not valid: {}", problems.join(" ")))),
    }
}
