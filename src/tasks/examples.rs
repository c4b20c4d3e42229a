//! The example tasks that are compiled into the binary.

use std::path::Path;

use include_dir::{Dir, include_dir};

use crate::base::error::Result;
use crate::base::store::files;

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/custom/tasks");
/// The shared drive of the examples' company, which each task gets among its files.
static OFFICE: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/custom/office");

/// Copies the examples and gives their number, which is 0 if the folder has anything in it.
pub fn copy_to(dir: &Path) -> Result<usize> {
    // Examples among the user's own tasks would be run, and paid for, with them.
    if dir.exists() && !files::list(dir)?.is_empty() {
        return Ok(0);
    }
    copy_out(&EXAMPLES, dir, false)?;
    let tasks = Vec::from_iter(EXAMPLES.dirs().flat_map(Dir::dirs));
    for task in &tasks {
        copy_out(&OFFICE, &dir.join(task.path()).join("files/office"), false)?;
    }
    Ok(tasks.len())
}

/// Writes files that are compiled into the binary, and counts them.
pub fn copy_out(dir: &Dir, to: &Path, overwrite: bool) -> Result<usize> {
    let is_free = |path: &Path| overwrite || to.join(path).symlink_metadata().is_err();
    let missing = dir.files().filter(|file| is_free(file.path()));
    let written =
        missing.map(|file| files::write(&to.join(file.path()), file.contents()).map(|()| 1));
    written.chain(dir.dirs().map(|dir| copy_out(dir, to, overwrite))).sum()
}
