//! What a check is run on, and what that comes to.

use std::path::{Path, PathBuf};

use super::score::Score;
use super::signs::Sign;
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::tasks::Solution;
use crate::tasks::repository::{DIFF, git};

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
                files::write(&dir.join(DIFF), git::read_diff(path)?)?;
                Ok(Some(dir))
            }
        }
    }
}
