//! Finds the files of a harness in a folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use super::Surface;
use super::file_check::MAX_FILE_BYTES;
use super::locks::Locks;
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::text;

pub const MAX_FILES: usize = 500;
const MAX_DEPTH: usize = 32;
pub const STUB: &str = "README.md";

pub struct Found {
    pub texts: BTreeMap<String, String>,
    /// The paths that are no part of the harness, each with the reason unless it is just off the surface.
    pub strays: Vec<String>,
}

pub fn read(
    dir: &Path,
    surface: &'static Surface,
    locks: &Locks,
    follow_links: bool,
) -> Result<Found> {
    let folders = surface.folders();
    let (mut found, mut strays) = (BTreeMap::new(), Vec::new());
    let walk = WalkDir::new(dir).follow_links(follow_links).min_depth(1).max_depth(MAX_DEPTH);
    let walk = walk.sort_by_file_name().into_iter();
    let mut entries = walk.filter_entry(|entry| !files::is_leftover(&files::name_of(entry.path())));
    while let Some(entry) = entries.next() {
        let path = entry.as_ref().map_or_else(walkdir::Error::path, |entry| Some(entry.path()));
        let name = files::relative(path.unwrap_or(dir), dir).to_string_lossy().into_owned();
        let Ok(entry) = entry else {
            strays.push(format!("{name} (unreadable)"));
            continue;
        };
        if entry.file_type().is_dir() {
            let top = name.split('/').next();
            let is_known = folders.iter().any(|(folder, _)| folder.split('/').next() == top);
            let is_imported = surface.imported.is_some_and(|imported| imported.leads_to(&name));
            if !is_known && !is_imported && !locks.leads_to(&name) {
                entries.skip_current_dir();
                strays.push(name + "/");
            }
            continue;
        }
        let is_stub = folders.iter().any(|(folder, _)| name == format!("{folder}/{STUB}"));
        if is_stub && !surface.was_imported(&name) || locks.leads_to(&name) {
            continue;
        }
        let proper = surface.respell(&name);
        let is_duplicate = proper != name && dir.join(&proper).exists();
        if surface.component(&proper).is_none() || is_duplicate {
            strays.push(name);
        } else if !entry.file_type().is_file() {
            strays.push(format!("{name} (not an ordinary file)"));
        } else if entry.metadata().at(entry.path())?.len() > MAX_FILE_BYTES {
            strays.push(format!("{name} (over {} KB)", MAX_FILE_BYTES >> 10));
        } else if found.len() == MAX_FILES {
            strays.push(format!("{name} (past the limit of {MAX_FILES} files)"));
            break;
        } else if let Ok(bytes) = fs::read(entry.path()) {
            found.insert(proper, text::decode(&bytes));
        } else {
            strays.push(format!("{name} (unreadable)"));
        }
    }
    Ok(Found { texts: found, strays })
}
