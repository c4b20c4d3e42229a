//! LAB's tasks, from its git repository. That holds several GB, so only what is wanted is fetched:
//! one commit, and the files of the chosen areas.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Download, announce};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text;
use crate::tasks::lab::TASK_FILE;

pub fn fetch(mut download: Download) -> Result<()> {
    let (root, revision) = (download.root.clone(), download.origin.revision.clone());
    let url =
        format!("{}/{}", download.origin.host.trim_end_matches('/'), download.origin.repository);
    let git = |args: &[&str], input: &str| git(&root, args, input);
    files::create_dir(&root)?;
    git(&["init", "--quiet"], "")?;
    // Our own lock keeps other setups out, so any lock file of git's was left by a git that was killed.
    for lock in ["index", "shallow", "config", "HEAD", "info/sparse-checkout"] {
        std::fs::remove_file(root.join(format!(".git/{lock}.lock"))).ok();
    }
    git(&["config", "--", "remote.origin.url", &url], "")?;
    if files::read_text(&root.join(".git/HEAD"))?.trim() != revision {
        git(&["fetch", "--depth=1", "--filter=blob:none", "--no-tags", "origin", &revision], "")?;
        git(&["sparse-checkout", "set", "--cone"], "")?;
        git(&["checkout", "--quiet", "--force", "--detach", &revision], "")?;
    }

    let mut by_area = BTreeMap::<String, Vec<String>>::new();
    for path in git(&["ls-tree", "-r", "-z", "--name-only", "HEAD", "tasks"], "")?.split('\0') {
        if let [top, area, slug, TASK_FILE] = path.split('/').collect::<Vec<_>>()[..] {
            by_area.entry(area.to_owned()).or_default().push(format!("{top}/{area}/{slug}"));
        }
    }
    let areas = download.choose(by_area.keys())?;
    for (position, area) in areas.iter().enumerate() {
        let tasks = &by_area[area];
        announce(position, &areas, tasks.len());
        download.mark(area, false)?;
        git(&["sparse-checkout", "add", "--stdin"], &tasks.join("\n"))?;
        // Git verifies each file as it arrives. This restores any that has changed or gone since.
        git(&["checkout", "--quiet", "--pathspec-from-file=-"], &tasks.join("\n"))?;
        download.mark(area, true)?;
    }
    Ok(())
}

/// Runs git, which shows its own progress and errors.
fn git(dir: &Path, args: &[&str], input: &str) -> Result<String> {
    let mut stdin = tempfile::tempfile().at(std::env::temp_dir())?;
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).at(std::env::temp_dir())?;
    let output = Command::new("git")
        .args(["-c", "core.autocrlf=false", "--literal-pathspecs"])
        .args(args)
        .current_dir(dir)
        .env("GIT_TERMINAL_PROMPT", "0")
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .stdin(stdin)
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            Error::fatal(format!("cannot run `git`: {error}")).hint("install git 2.35 or later")
        })?;
    if !output.status.success() {
        return Err(Error::fatal(format!("`git {}` failed ({})", args[0], output.status))
            .hint("its messages are above; the same command goes on where this one stopped"));
    }
    Ok(text::decode(&output.stdout))
}
