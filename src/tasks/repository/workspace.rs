//! A job's copy of a repository: the harness goes in, and the diff comes out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;

use super::steps::{step, succeeded};
use super::{Snapshot, test_files};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::formats::harness::{Component, Tree};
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
/// A diff must stay below the limit on a deliverable, and binary files grow by a quarter in one.
const MAX_CHANGED_BYTES: u64 = 70 << 20;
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
        let imported = tree.surface.imported;
        let scoped = imported.iter().flat_map(|it| it.parts.keys().map(String::as_str));
        let scoped = scoped.filter(|path| tree.surface.component(path) == Some(Component::Scoped));
        let links = imported.iter().flat_map(|it| it.links.keys().map(String::as_str));
        let paths = AGENT_FILES.iter().chain(also).copied().chain(scoped).chain(links.clone());
        let mut additions =
            Additions { paths: paths.map(str::to_owned).collect(), replaced: Vec::new() };
        // A link of the repository's could lead anywhere, so nothing is changed through one.
        let is_direct = |name: &str| {
            workspace.join(name).parent().is_some_and(|dir| files::resolve(dir) == dir)
        };
        additions
            .paths
            .iter()
            .filter(|name| is_direct(name))
            .try_for_each(|name| files::remove(&workspace.join(name)))?;
        for (path, content) in
            tree.for_agent().filter(|(path, it)| !tree.surface.stands_for_no_file(path, it))
        {
            let is_the_repositorys = files::is_plain_file(&workspace.join(path));
            let is_there = || {
                files::read_text(&workspace.join(path)).is_ok_and(|own| own.as_bytes() == content)
            };
            if is_the_repositorys && files::is_within(&workspace, path) && is_there() {
                continue;
            }
            let link = files::clear_way(&workspace, path.as_ref())?;
            additions.paths.extend(link.map(|link| link.display().to_string()));
            files::write_runnable(&workspace.join(path), content)?;
            match is_the_repositorys {
                true => additions.replaced.push((path.to_owned(), content.to_vec())),
                false => drop(additions.paths.insert(path.to_owned())),
            }
        }
        for (imported, name) in imported.into_iter().cartesian_product(links) {
            if is_direct(name) {
                imported.link(&workspace, name)?;
            }
        }
        self.run(attempt, &attempt.work, step("overlook").args(&additions.paths))
            .await
            .map(|_| additions)
    }

    /// Gives a folder whose `output/` has the diff, unless nothing has changed, and the files that are too large for it.
    pub async fn take_diff(
        &self,
        attempt: &Attempt<'_>,
        additions: &Additions,
    ) -> Result<(PathBuf, Vec<String>)> {
        let (workspace, dir) = (attempt.work.workspace(), attempt.work.path().join("diff"));
        let file = dir.join("output").join(DIFF);
        let is_untouched = |(path, ours): &&(String, Vec<u8>)| {
            let path = workspace.join(path);
            files::is_plain_file(&path)
                && path.metadata().is_ok_and(|file| file.len() == ours.len() as u64)
                && fs::read(path).is_ok_and(|now| now == *ours)
        };
        let untouched = additions.replaced.iter().filter(is_untouched).map(|(path, _)| path);
        // The agent may have locked or removed its own temporary folder.
        let (tmp, output) = (dir.join("tmp"), files::create_parent(&file)?.to_owned());
        files::create_dir(&tmp)?;
        let run = async |step: Program| {
            let mut step = step.reading([self.git_dir()]).env("TMPDIR", tmp.to_string_lossy());
            step.grants.write.extend([tmp.clone(), output.clone()]);
            self.run(attempt, &attempt.work, step).await
        };
        let changed = run(step("list_changes").arg(self.git_dir())).await?;
        let oversized = oversized(&workspace, changed.split_terminator('\0'));
        let left_out = additions.paths.iter().chain(untouched).chain(&oversized);
        let excludes = left_out.map(|path| format!(":(exclude,literal){path}"));
        run(step("take_diff").arg(&self.tree).arg(&file).arg(".").args(excludes)).await?;
        if file.metadata().at(&file)?.len() == 0 {
            fs::remove_file(&file).at(&file)?;
        }
        let why =
            format!("with it, the changes would have more than {} MB", MAX_CHANGED_BYTES >> 20);
        Ok((dir, oversized.iter().map(|path| format!("{path}: {why}")).collect()))
    }

    /// Applies a diff to the copy in `work`, but for its changes to tests if it `keeps_tests`.
    pub async fn apply(
        &self,
        attempt: &Attempt<'_>,
        work: &WorkDir,
        diff: &Path,
        keeps_tests: bool,
    ) -> Result<()> {
        let kept = test_files::patterns().filter(|_| keeps_tests);
        let program = step("apply_diff").args(kept.map(|pattern| format!("--exclude={pattern}")));
        self.run(attempt, work, program.arg(diff).reading([diff.to_owned()])).await.map(drop)
    }

    async fn run(&self, attempt: &Attempt<'_>, work: &WorkDir, program: Program) -> Result<String> {
        let program = program.reading([self.history.clone()]);
        succeeded("git", attempt.run_in(work, program, sandbox::after(TIMEOUT)).await?)
    }
}

/// The largest of the `changed` files, without which the others fit into a diff.
fn oversized<'a>(workspace: &Path, changed: impl Iterator<Item = &'a str>) -> Vec<String> {
    let sizes = changed
        .filter_map(|path| Some((workspace.join(path).symlink_metadata().ok()?.len(), path)));
    let mut total = 0;
    let is_past_limit = |(size, _): &(u64, &str)| {
        total = size.saturating_add(total);
        total > MAX_CHANGED_BYTES
    };
    sizes.sorted().dedup().filter(is_past_limit).map(|(_, path)| path.to_owned()).collect()
}
