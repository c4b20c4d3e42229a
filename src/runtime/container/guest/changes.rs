//! The files that an agent made or changed in its container.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::base::error::{At, Result};
use crate::base::store::files;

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
    super::paths::ROOT,
];

/// Copies the files that are newer than `marker` into `to`, each under its full path. Those in
/// `workdir` go first, since the number of files is limited.
pub fn keep(
    workdir: &Path,
    marker: &Path,
    is_ours: impl Fn(&Path) -> bool,
    to: &Path,
) -> Result<()> {
    let changed_at = |file: &Metadata| (file.ctime(), file.ctime_nsec());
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
    let is_changed = |file: Metadata| {
        file.is_file() && changed_at(&file) > since && file.len() <= MAX_FILE_BYTES
    };
    let changed = entries.map(DirEntry::into_path).filter(|path| {
        path.symlink_metadata().is_ok_and(is_changed) && !is_ours(path) && seen.insert(path.clone())
    });
    for path in changed.take(MAX_FILES) {
        // A failure is ignored, since a server may still be changing the file.
        files::copy(&path, &to.join(files::relative(&path, "/".as_ref()))).ok();
    }
    Ok(())
}
