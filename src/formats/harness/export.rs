//! A harness as a folder of its own, with `harness2.json` to say where it came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Tree;
pub use super::surface::MANIFEST;
use crate::base::error::{Error, Result};
use crate::base::store::{FormatVersion, files};
use crate::base::text;

/// The text files of a tree, by path.
pub type Texts = BTreeMap<String, String>;

/// Where a harness comes from. Every harness that is made from it inherits this record.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ancestry {
    /// The seeds that led to it, the oldest first. `apply` tells our edits from the user's by them.
    pub ancestors: Vec<Texts>,
    /// If release 0.1.0 imported the oldest seed: where each of its files lay in the project.
    pub imported_from: BTreeMap<String, String>,
    /// If the oldest seed was imported: a hash of each `apply` that the project had had by then.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub follows_applies: BTreeSet<String>,
    #[serde(flatten)]
    pub learned: Learned,
}

/// The tasks that a harness has learned from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// The fingerprint and the id of each.
    pub tasks: BTreeMap<String, String>,
    /// What they have in common with their copies and their groups.
    pub kin: BTreeSet<String>,
}

impl Learned {
    /// Stands in `kin` for a task of which only the id is known.
    pub fn mark_of_id(id: &str) -> String {
        format!("id {id}")
    }

    pub fn add(&mut self, other: Self) {
        self.tasks.extend(other.tasks);
        self.kin.extend(other.kin);
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    format_version: FormatVersion,
    pub exported_at: String,
    pub source: String,
    pub substrate: Option<String>,
    pub fingerprint: String,
    files: Vec<String>,
    always_on_chars: usize,
    pub import_with: String,
    #[serde(flatten)]
    pub ancestry: Ancestry,
}

impl Manifest {
    /// Loads the manifest in `dir`, or gives an empty one if there is none.
    pub fn load(dir: &Path) -> Result<Self> {
        Ok(if dir.is_dir() { files::read_json(&dir.join(MANIFEST))? } else { None }
            .unwrap_or_default())
    }
}

impl Ancestry {
    /// Turns the ancestry of `seed` into that of a harness made from it.
    pub fn through(mut self, seed: &Tree) -> Self {
        let texts = seed.texts();
        if self.ancestors.last() != Some(&texts) {
            self.ancestors.push(texts);
        }
        self
    }
}

pub fn not_empty(dir: &Path) -> Error {
    Error::fatal(format!("`{}` is not empty", dir.display()))
        .hint("add --force to replace the harness files in it; other files are kept")
}

/// Writes `tree` to the absolute path `to`. With `force`, the harness files there are replaced and
/// every other file stays.
pub fn export(
    tree: &Tree,
    source: &Path,
    ancestry: Ancestry,
    to: &Path,
    force: bool,
) -> Result<Manifest> {
    if to.exists() && !files::list(to)?.is_empty() && !force {
        return Err(not_empty(to));
    }
    let earlier = super::imported::Imported::load(to)?;
    // Only files of the last export are deleted, never a project's own, such as `scripts/deploy.py`.
    let is_stale = |path: &String| {
        !tree.has(path)
            && (tree.surface.component(path).is_some()
                || [super::locks::FILE, super::imported::FILE].contains(&path.as_str())
                || earlier.as_ref().is_some_and(|earlier| earlier.has(path)))
            && to.join(path).is_file()
    };
    let stale: Vec<_> = Manifest::load(to)?.files.into_iter().filter(is_stale).collect();
    for (path, content) in tree.contents() {
        fs::remove_file(to.join(path)).ok();
        files::write_runnable(&to.join(path), content)?;
    }
    stale.iter().try_for_each(|path| files::remove_with_parents(to, path.as_ref()))?;
    let manifest = Manifest {
        format_version: FormatVersion,
        exported_at: format!("{:.0}", jiff::Timestamp::now()),
        source: source.display().to_string(),
        substrate: Some(tree.surface.name.to_owned()),
        fingerprint: tree.fingerprint(),
        files: tree.contents().map(|(path, _)| path.to_owned()).collect(),
        always_on_chars: text::length(&tree.always_on()),
        import_with: format!("HARNESS2_CUSTOM_SEED={}", text::shell_word(&to.to_string_lossy())),
        ancestry,
    };
    files::write_json(&to.join(MANIFEST), &manifest).map(|()| manifest)
}
