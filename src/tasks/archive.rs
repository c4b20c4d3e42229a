//! Unpacks an archive that is not trusted.

use std::fs::File;
use std::path::{Component, Path};

use flate2::read::GzDecoder;
use tar::{Archive, EntryType};

use crate::base::error::{At, Error, Result};
use crate::base::store::files;

const MAX_ENTRIES: usize = 200_000;

/// Takes the files and folders that are wanted out of a `.tar.gz`, and gives the names of the links
/// and devices that it left out. A path that leads out of `to` is an error.
pub fn unpack(
    path: &Path,
    to: &Path,
    mut bytes_left: u64,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<String>> {
    let refuse = |why: String| Error::fatal(format!("`{}` {why}", files::name_of(path)));
    let mut archive = Archive::new(GzDecoder::new(File::open(path).at(path)?));
    let mut left_out = Vec::new();
    for (number, entry) in archive.entries().at(path)?.enumerate() {
        let mut entry = entry.at(path)?;
        let name = entry.path().at(path)?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(refuse(format!("holds `{}`, which is no safe path", name.display())));
        }
        if !is_wanted(&name) {
            continue;
        }
        if entry.size() > bytes_left || number >= MAX_ENTRIES {
            return Err(refuse("is too large when unpacked".to_owned()));
        }
        bytes_left -= entry.size();
        match entry.header().entry_type() {
            EntryType::Regular => drop(entry.unpack_in(to).at(to.join(&name))?),
            EntryType::Directory => files::create_dir(&to.join(&name))?,
            EntryType::XGlobalHeader => {}
            _ => left_out.push(name.display().to_string()),
        }
    }
    Ok(left_out)
}
