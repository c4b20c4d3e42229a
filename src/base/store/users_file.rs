//! Replaces a file of the user's in one step, so that a kill or a full disk leaves the old one or the new one.

use std::fs::{self, File, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::process::{Gid, getegid, geteuid, getgroups};
use xattr::FileExt;

use super::files;
use crate::base::error::{At, Error, Result};

const DRAFT: &str = ".harness2-draft-";

/// Why the file at `path` cannot be replaced without harm, if it is there and cannot.
pub fn obstacle(path: &Path) -> Option<&'static str> {
    let file = path.metadata().ok().filter(Metadata::is_file)?;
    let is_in_group = || {
        let group = Gid::from_raw(file.gid());
        let is_inherited = path
            .parent()
            .and_then(|dir| dir.metadata().ok())
            .is_some_and(|dir| dir.mode() & 0o2000 != 0 && dir.gid() == file.gid());
        is_inherited || getegid() == group || getgroups().is_ok_and(|all| all.contains(&group))
    };
    if file.nlink() > 1 {
        Some("it has hard links, which would keep the old text; make them symbolic links or copies")
    } else if !geteuid().is_root() && (file.uid() != geteuid().as_raw() || !is_in_group()) {
        Some("it would lose its owner or group; have its owner do this, or make it your own")
    } else {
        None
    }
}

/// Gives the file at `path`, or the one that it links to, a new content. It keeps its owner, mode and attributes.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    replace_with_mode(path, content, |mode| mode)
}

/// Like [`replace`]. `mode` is given the mode that the file has, or that a new one would have.
pub fn replace_with_mode(path: &Path, content: &[u8], mode: impl FnOnce(u32) -> u32) -> Result<()> {
    let real = files::resolve(path);
    if let Some(why) = obstacle(&real) {
        return Err(Error::failed(format!("`{}` is left as it is: {why}", path.display())));
    }
    let old = real.metadata().ok();
    // Nobody else may read the draft of a file that may be private.
    let first_mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
    let dir = files::create_parent(&real)?;
    let draft =
        tempfile::Builder::new().prefix(DRAFT).permissions(first_mode).tempfile_in(dir).at(path)?;
    let mut file = draft.as_file();
    file.write_all(content).at(path)?;
    let new = file.metadata().at(path)?;
    if let Some(old) = &old {
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            fchown(file, Some(old.uid()), Some(old.gid())).at(path)?;
        }
        copy_attributes(&real, file);
    }
    let mode = mode(old.unwrap_or(new).mode() & 0o7777);
    file.set_permissions(Permissions::from_mode(mode)).and_then(|()| file.sync_all()).at(path)?;
    draft.persist(&real).map(drop).at(path)
}

/// Copies extended attributes, access lists included. Those that only the system may set are skipped.
fn copy_attributes(from: &Path, to: &File) {
    for name in xattr::list(from).into_iter().flatten() {
        if let Ok(Some(value)) = xattr::get(from, &name) {
            to.set_xattr(&name, &value).ok();
        }
    }
}

/// Removes the drafts that a killed process has left beside `path`.
pub fn remove_drafts_beside(path: &Path) {
    let beside = files::resolve(path).parent().and_then(|dir| files::list(dir).ok());
    for draft in beside.iter().flatten().filter(|it| files::name_of(it).starts_with(DRAFT)) {
        fs::remove_file(draft).ok();
    }
}
