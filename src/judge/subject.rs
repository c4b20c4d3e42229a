//! What a check is run on, and what that comes to.

use std::fs;
use std::path::{Path, PathBuf};

use super::score::Score;
use super::signs::Sign;
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::tasks::Solution;
use crate::tasks::repository::DIFF;

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The task as it is given.
    Untouched,
    /// The folder of a rollout's deliverables.
    Work(&'a Path),
    Solution(&'a Solution),
}

pub enum Checked {
    Scored(Score),
    /// The check failed, with a sign that it could not do its job.
    Doubtful(Score, Sign),
    /// Why the check says nothing about the work.
    Broken(String),
}

impl Subject<'_> {
    /// A folder with the subject as a rollout would deliver it. It may be made in `work`.
    pub fn deliverables(self, work: &WorkDir) -> Result<Option<PathBuf>> {
        match self {
            Self::Untouched => Ok(None),
            Self::Work(dir) => Ok(Some(dir.to_owned())),
            Self::Solution(Solution::Files(dir)) => Ok(Some(dir.clone())),
            Self::Solution(Solution::Diff(path)) => {
                let dir = work.path().join("solution");
                files::write(&dir.join(DIFF), as_git_wrote(&fs::read(path).at(path)?))?;
                Ok(Some(dir))
            }
        }
    }
}

/// Undoes what an editor does to a diff. Git ends no header with CRLF, so only then are line ends changed.
fn as_git_wrote(saved: &[u8]) -> Vec<u8> {
    let saved = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(saved);
    let lines = || saved.split(|byte| *byte == b'\n');
    let is_converted = lines().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r"));
    let lines =
        lines().map(|line| line.strip_suffix(b"\r").filter(|_| is_converted).unwrap_or(line));
    lines.flat_map(|line| [line, b"\n"]).flatten().copied().collect()
}
