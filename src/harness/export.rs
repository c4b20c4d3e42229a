//! A harness as a folder of its own, with `harness2.json` to say where it came from.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Tree;
use crate::error::{At, Error, Result};
use crate::store::{FormatVersion, files};
use crate::text;

pub const MANIFEST: &str = "harness2.json";

#[derive(Serialize)]
pub struct Manifest {
    format_version: FormatVersion,
    exported_at: String,
    source: String,
    substrate: &'static str,
    fingerprint: String,
    files: Vec<String>,
    always_on_chars: usize,
    pub import_with: String,
}

/// The substrate that an exported folder says it was made for.
pub fn substrate_of(dir: &Path) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Origin {
        #[serde(default, rename = "format_version")]
        _version: FormatVersion,
        substrate: Option<String>,
    }
    let origin = if dir.is_dir() { files::read_json::<Origin>(&dir.join(MANIFEST))? } else { None };
    Ok(origin.and_then(|origin| origin.substrate))
}

/// Writes `tree` to the absolute path `to`. With `force`, the harness files there are replaced and
/// every other file stays.
pub fn export(tree: &Tree, source: &Path, to: &Path, force: bool) -> Result<Manifest> {
    let stale = if to.exists() && !files::list(to)?.is_empty() {
        if !force {
            return Err(Error::fatal(format!("`{}` is not empty", to.display()))
                .hint("add --force to replace the harness files in it; other files are kept"));
        }
        stale_files(tree, to)?
    } else {
        Vec::new()
    };
    for (path, text) in tree.files() {
        files::write_atomically(&to.join(path), text)?;
    }
    for path in stale.iter().filter(|path| tree.get(path).is_none()) {
        fs::remove_file(to.join(path)).at(to.join(path))?;
        for emptied in Path::new(path).ancestors().skip(1) {
            fs::remove_dir(to.join(emptied)).ok();
        }
    }
    let destination = to.to_string_lossy();
    let manifest = Manifest {
        format_version: FormatVersion,
        exported_at: format!("{:.0}", jiff::Timestamp::now()),
        source: source.display().to_string(),
        substrate: tree.surface.name,
        fingerprint: tree.fingerprint(),
        files: tree.files().map(|(path, _)| path.to_owned()).collect(),
        always_on_chars: text::length(&tree.always_on()),
        import_with: format!("HARNESS2_CUSTOM_SEED={}", text::shell_word(&destination)),
    };
    files::write_json(&to.join(MANIFEST), &manifest)?;
    Ok(manifest)
}

/// What an earlier export wrote to `dir`. A file that only looks like a component, such as a
/// project's own `scripts/deploy.py`, is not ours to delete.
fn stale_files(tree: &Tree, dir: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Earlier {
        files: Vec<String>,
    }
    let earlier = files::read_json::<Earlier>(&dir.join(MANIFEST))?;
    let listed = earlier.into_iter().flat_map(|earlier| earlier.files);
    Ok(listed
        .filter(|path| tree.surface.component(path).is_some() && dir.join(path).is_file())
        .collect())
}
