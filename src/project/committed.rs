//! A project as a commit has it, in a folder of its own. The user's repository is only read.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::base::error::{At, Error, Kind, Result};
use crate::base::store::files;
use crate::base::text::pattern;
use crate::formats::harness::Tree;
use crate::tasks::repository::git::{self, git};

/// No harness is made of files that are kept in LFS, and the copy has no server to ask for them.
const WITHOUT_LFS: [&str; 6] =
    ["-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false"];

pattern!(
    SETTINGS,
    r"^(.*?/|)(?:(\.mcp\.json|opencode\.jsonc?|\.(?:claude|pi)/settings\.json|\.codex/config\.toml)|AGENTS\.md|CLAUDE\.md)$"
);

pub struct Committed {
    /// The project's folder in the copy, which need not be the top of its repository.
    pub dir: PathBuf,
    _copy: TempDir,
}

impl Committed {
    pub fn at(project: &Path, revision: &str) -> Result<Self> {
        let within = git(project, ["rev-parse", "--show-prefix"])
            .map_err(|error| error.hint("revisions are those of a git repository"))?;
        let commit = git::resolve(project, revision).ok_or_else(|| {
            Error::new(Kind::Usage, format!("the repository has no revision `{revision}`"))
                .hint("fetch it first; a checkout in CI often has only one commit")
        })?;
        let copy = tempfile::tempdir().at(std::env::temp_dir())?;
        let (top, store) = (copy.path(), copy.path().join(".git"));
        files::create_dir(&store)?;
        git::init_borrowing(&store, (project, &commit), &[])?;
        git(&store, ["config", "core.bare", "false"])?;
        git(top, WITHOUT_LFS.into_iter().chain(["read-tree", "--reset", "-u", &commit]))?;
        let dir = top.join(within);
        files::create_dir(&dir).map(|()| Self { dir, _copy: copy })
    }

    /// Adds the files of `harness` that git ignores in `project`, such as personal notes. No revision changes those.
    pub fn add_ignored(&self, project: &Path, harness: &Tree) -> Result<()> {
        for (path, _) in harness.for_agent() {
            let (from, to) = (project.join(path), self.dir.join(path));
            let is_free = to.symlink_metadata().is_err()
                && files::resolve(&to).starts_with(files::resolve(&self.dir));
            if is_free
                && from.is_file()
                && git(project, ["check-ignore", "--quiet", &format!("./{path}")]).is_ok()
            {
                files::copy(&from, &to)?;
            }
        }
        Ok(())
    }
}

/// The files that steer an agent and are no part of a harness, among those that have changed since `base`: its
/// settings, and instructions above the project. Without `head`, that is up to the working tree.
pub fn changed_settings(project: &Path, base: &str, head: Option<&str>) -> Result<Vec<String>> {
    let within = PathBuf::from(git(project, ["rev-parse", "--show-prefix"])?);
    let diff =
        ["diff", "--name-only", "--no-relative", "--no-renames", "-z", "--end-of-options", base];
    let mut names = git(project, diff.into_iter().chain(head).chain(["--"]))?;
    if head.is_none() {
        names += &git(
            project,
            ["ls-files", "--others", "--exclude-standard", "--full-name", "-z", ":/"],
        )?;
    }
    let steers = |name: &&str| {
        SETTINGS.captures(name).is_some_and(|found| {
            let dir = Path::new(&found[1]);
            within.starts_with(dir) && (found.get(2).is_some() || dir != within)
        })
    };
    Ok(names.split('\0').filter(steers).map(str::to_owned).collect())
}
