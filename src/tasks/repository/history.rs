//! The histories that jobs see. Each holds one commit and its ancestors, and nothing later.

use std::fs;
use std::path::{Path, PathBuf};

use super::git;
use crate::base::error::{Error, Result};
use crate::base::store::files;

/// Histories start from those of the commits whose depths are multiples of a power of this.
const STRIDE: usize = 16;

/// A history's name within its commit's folder of the cache.
pub const FOLDER: &str = "history.git";

/// Makes the history of `commit` in `cache`. It shares most of its files with those of nearby commits.
pub fn make(source: &Path, commit: &str, cache: &Path) -> Result<()> {
    let line = git::git(source, ["rev-list", "--first-parent", "--reverse", commit])?;
    let line = Vec::from_iter(line.lines());
    let strides = std::iter::successors(Some(1), |stride| Some(stride * STRIDE));
    let mut depths: Vec<_> =
        strides.map(|stride| line.len() / stride * stride).take_while(|depth| *depth > 0).collect();
    depths.dedup();
    let mut earlier: Option<PathBuf> = None;
    for commit in depths.into_iter().rev().map(|depth| line[depth - 1]) {
        let to = cache.join(commit).join(FOLDER);
        if !to.exists() {
            copy(source, commit, &to, earlier.as_deref())?;
        }
        earlier = Some(to);
    }
    Ok(())
}

/// Makes `to` a repository of this commit and its ancestors. `earlier` is the history of one of those.
pub fn copy(source: &Path, commit: &str, to: &Path, earlier: Option<&Path>) -> Result<()> {
    let draft = files::draft_dir(files::create_parent(to)?)?;
    git::init(draft.path(), commit)?;
    if let Some(earlier) = earlier {
        // Git replaces its files and never rewrites one, so both histories can use the same.
        let objects = files::walk(&earlier.join("objects"))?;
        let objects = objects.iter().map(|name| Path::new("objects").join(name));
        let names = objects.chain(["refs/heads/main", "shallow"].map(PathBuf::from));
        for name in names.filter(|name| earlier.join(name).exists()) {
            let (from, to) = (earlier.join(&name), draft.path().join(&name));
            files::create_parent(&to)?;
            fs::hard_link(&from, &to).or_else(|_| files::copy(&from, &to))?;
        }
    }
    git::fetch(draft.path(), source, commit)?;
    files::commit_dir(draft, to)
}

/// Makes `to` a repository with one commit, which has the files of `commit` with `diff` applied.
pub fn make_fresh(source: &Path, commit: &str, diff: &[u8], to: &Path) -> Result<()> {
    let draft = files::draft_dir(files::create_parent(to)?)?;
    let (dir, patch) = (draft.path(), draft.path().join("start.diff"));
    git::init_borrowing(dir, (source, commit), &[])?;
    git::git(dir, ["read-tree", commit])?;
    if !diff.is_empty() {
        files::write(&patch, diff)?;
        git::git(dir, ["apply", "--cached", "--whitespace=nowarn", "start.diff"]).map_err(
            |error| Error::failed(format!("start.diff does not fit the revision: {error}")),
        )?;
    }
    let (tree, author) =
        (git::git(dir, ["write-tree"])?, "agent <agent@localhost> 946684800 +0000");
    let object = format!("tree {tree}\nauthor {author}\ncommitter {author}\n\nInitial commit\n");
    files::write(&dir.join("commit"), object)?;
    let fresh = git::git(dir, ["hash-object", "-w", "-t", "commit", "commit"])?;
    git::git(dir, ["update-ref", "refs/heads/main", &fresh])?;
    copy(dir, &fresh, to, None)
}
