//! The files that an agent made or changed in its container.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::error::{At, Result};
use crate::store::files;

const MAX_FILES: usize = 200;
const MAX_FILE_BYTES: u64 = 10 << 20;
/// Where installers and programs write, rather than the agent itself.
const SYSTEM: [&str; 14] = [
    "/boot",
    "/dev",
    "/lib",
    "/lib64",
    "/proc",
    "/run",
    "/sys",
    "/usr",
    "/bin",
    "/sbin",
    "/var",
    "/tmp",
    "/logs/verifier",
    super::ROOT,
];

/// Copies to `to` what is newer than `marker`, the working directory's first, under its whole path.
pub fn keep(
    workdir: &Path,
    marker: &Path,
    is_ours: impl Fn(&Path) -> bool,
    to: &Path,
) -> Result<()> {
    let changed_at = |file: &std::fs::Metadata| (file.ctime(), file.ctime_nsec());
    let since = changed_at(&marker.metadata().at(marker)?);
    let home = std::env::home_dir();
    let is_searched = |entry: &DirEntry| {
        let (path, name) = (entry.path(), files::name_of(entry.path()));
        let is_in_home = path.parent().is_some_and(|dir| {
            Some(dir) == home.as_deref() || dir.parent() == Some("/home".as_ref())
        });
        let is_skipped = SYSTEM.iter().any(|dir| path == Path::new(dir))
            || files::is_tool_folder(entry.file_name())
            || name == "site-packages"
            || (is_in_home && name.starts_with('.'));
        entry.depth() == 0 || !is_skipped
    };
    files::remove(to)?;
    files::create_dir(to)?;
    let entries = [workdir, "/".as_ref()].into_iter().flat_map(|root| {
        WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_searched).flatten()
    });
    let mut seen = BTreeSet::new();
    let changed = entries.filter(|entry| {
        entry.path().symlink_metadata().is_ok_and(|file| {
            file.is_file() && changed_at(&file) > since && file.len() <= MAX_FILE_BYTES
        }) && !is_ours(entry.path())
            && seen.insert(entry.path().to_owned())
    });
    for entry in changed.take(MAX_FILES) {
        // A server may still be at work on it.
        files::copy(entry.path(), &to.join(files::relative(entry.path(), "/".as_ref()))).ok();
    }
    Ok(())
}
