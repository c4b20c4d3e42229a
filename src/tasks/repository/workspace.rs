//! A job's copy of a repository: the harness goes in, and the diff comes out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use super::Snapshot;
use super::snapshot::{step, succeeded};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::formats::harness::Tree;
use crate::runtime::Attempt;
use crate::sandbox::{self, Program};
use crate::substrate::Name;

/// The one deliverable of a task in a repository.
pub const DIFF: &str = "changes.diff";
/// What agent programs load from the top of a project.
pub static AGENT_FILES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut names = vec!["AGENTS.md", ".agents", ".mcp.json"];
    for layout in Name::ALL.iter().map(|name| &name.descriptor().project) {
        names.extend(layout.markers.iter().map(|(_, name)| name).chain(layout.other_entries));
    }
    names
});
const TIMEOUT: Duration = Duration::from_secs(600);

/// What was put into a copy, and is no part of the work.
pub struct Additions {
    paths: BTreeSet<String>,
    /// The repository's files that the harness overwrote, each with the harness's content.
    replaced: Vec<(String, Vec<u8>)>,
}

impl Snapshot {
    /// Puts `tree` in the place of the repository's own harness. `also` names what the caller will add.
    pub async fn prepare_workspace(
        &self,
        attempt: &Attempt<'_>,
        tree: &Tree,
        also: &[&str],
    ) -> Result<Additions> {
        self.copy_to(&attempt.work).await?;
        let workspace = attempt.work.workspace();
        let paths = AGENT_FILES.iter().chain(also).map(|name| (*name).to_owned()).collect();
        let mut additions = Additions { paths, replaced: Vec::new() };
        additions.paths.iter().try_for_each(|name| files::remove(&workspace.join(name)))?;
        for (path, content) in tree.contents().filter(|(_, content)| !content.is_empty()) {
            let is_the_repositorys = files::is_plain_file(&workspace.join(path));
            let link = files::clear_way(&workspace, path.as_ref())?;
            additions.paths.extend(link.map(|link| link.display().to_string()));
            files::write_runnable(&workspace.join(path), content)?;
            match is_the_repositorys {
                true => additions.replaced.push((path.to_owned(), content.to_vec())),
                false => drop(additions.paths.insert(path.to_owned())),
            }
        }
        self.run(attempt, &attempt.work, step("overlook").args(&additions.paths))
            .await
            .map(|()| additions)
    }

    /// Gives a folder whose `output/` has the diff, unless nothing has changed.
    pub async fn take_diff(&self, attempt: &Attempt<'_>, additions: &Additions) -> Result<PathBuf> {
        let (workspace, dir) = (attempt.work.workspace(), attempt.work.path().join("diff"));
        let file = dir.join("output").join(DIFF);
        let is_untouched = |(path, ours): &&(String, Vec<u8>)| {
            let path = workspace.join(path);
            files::is_plain_file(&path)
                && path.metadata().is_ok_and(|file| file.len() == ours.len() as u64)
                && fs::read(path).is_ok_and(|now| now == *ours)
        };
        let untouched = additions.replaced.iter().filter(is_untouched).map(|(path, _)| path);
        let left_out = additions.paths.iter().chain(untouched);
        let program = step("take_diff").arg(self.git_dir()).arg(&self.tree).arg(&file).arg(".");
        let excludes = left_out.map(|path| format!(":(exclude,literal){path}"));
        let mut program = program.args(excludes).reading([self.git_dir()]);
        program.grants.write.push(files::create_parent(&file)?.to_owned());
        // The agent may have locked or removed its own temporary folder.
        let tmp = dir.join("tmp");
        files::create_dir(&tmp)?;
        program.env.insert("TMPDIR".to_owned(), tmp.display().to_string());
        program.grants.write.push(tmp);
        self.run(attempt, &attempt.work, program).await?;
        if file.metadata().at(&file)?.len() == 0 {
            fs::remove_file(&file).at(&file)?;
        }
        Ok(dir)
    }

    /// Applies a diff to the copy in `work`.
    pub async fn apply(&self, attempt: &Attempt<'_>, work: &WorkDir, diff: &Path) -> Result<()> {
        self.run(attempt, work, step("apply_diff").arg(diff).reading([diff.to_owned()])).await
    }

    async fn run(&self, attempt: &Attempt<'_>, work: &WorkDir, program: Program) -> Result<()> {
        let program = program.reading([self.history.clone()]);
        succeeded("git", attempt.run_in(work, program, sandbox::after(TIMEOUT)).await?).map(drop)
    }
}
