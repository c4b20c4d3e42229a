//! Runs a task's check, of either kind, and tells a failure of the work from one of the check.

use std::path::Path;

use super::score::{Graded, Score};
use super::subject::{Checked, Subject};
use super::{check, command};
use crate::base::error::{self, Error, Result};
use crate::base::store::hash::{Key, fingerprint_dir, fingerprint_files};
use crate::base::text;
use crate::runtime::{Attempt, Runtime};
use crate::tasks::{CheckCommand, Grading, Solution, Task};

pub struct Checker<'a> {
    task: &'a Task,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Script { python: &'a Path, script: &'a Path },
    Command(&'a CheckCommand),
}

impl<'a> Checker<'a> {
    /// `None` for a task that is graded in another way.
    pub fn of(task: &'a Task, python: Option<&'a Path>) -> Result<Option<Self>> {
        let no_python = || Error::failed("check.py cannot start: there is no python3 on the PATH");
        let kind = match &task.grading {
            Grading::Check(script) => {
                Kind::Script { python: python.ok_or_else(no_python)?, script }
            }
            Grading::Command(check) => Kind::Command(check),
            _ => return Ok(None),
        };
        Ok(Some(Self { task, kind }))
    }

    /// Hashes all that decides a result, other than the work.
    pub fn key(&self, runtime: &Runtime) -> Result<Key> {
        let key = match self.kind {
            Kind::Script { script, .. } => check::key(script, self.task)?,
            Kind::Command(check) => command::key(check)?,
        };
        let solution = self.task.solution.as_ref().map(|solution| match solution {
            Solution::Files(dir) => fingerprint_dir(dir),
            Solution::Diff(path) => {
                fingerprint_files(path.parent().unwrap_or(path), &Vec::from_iter(path.file_name()))
            }
        });
        let key = key.with(solution.transpose()?.unwrap_or_default());
        Ok(key.with(runtime.conditions.of_programs.fingerprint()))
    }

    pub async fn run(&self, attempt: &Attempt<'_>, subject: Subject<'_>) -> Result<Checked> {
        match self.kind {
            Kind::Script { python, script } => {
                check::run(attempt, python, script, self.task, subject).await
            }
            Kind::Command(check) => command::run(attempt, check, self.task, subject).await,
        }
    }

    /// Why the check does not pass with the task's solution, if it does not.
    pub async fn rejects(
        &self,
        attempt: &Attempt<'_>,
        solution: &Solution,
    ) -> Result<Option<String>> {
        Ok(match self.run(attempt, Subject::Solution(solution)).await {
            Ok(Checked::Scored(score)) if score.all_pass => None,
            Ok(Checked::Scored(score)) => Some(text::one_line(text::tail(&score.raw.reason, 300))),
            Ok(Checked::Doubtful(_, sign)) => Some(format!("it {}", sign.words)),
            Ok(Checked::Broken(why)) => Some(why),
            Err(error) if error.kind == error::Kind::Failed => Some(error.message),
            Err(error) => return Err(error),
        })
    }

    /// Grades a rollout's deliverables. A failure counts only if the task's solution passes just then.
    pub async fn grade(&self, attempt: &Attempt<'_>, output: &Path) -> Result<Graded<Score>> {
        let mut checked = self.run(attempt, Subject::Work(output)).await?;
        let has_failed = matches!(&checked, Checked::Scored(score) | Checked::Doubtful(score, _) if !score.all_pass);
        if let Some(solution) = self.task.solution.as_ref().filter(|_| has_failed) {
            if let Some(why) = self.rejects(attempt, solution).await? {
                return Ok(Graded::Unscored(format!(
                    "the check fails with the task's solution too: {why}"
                )));
            }
            // What the check lacked may have come back only since.
            if matches!(checked, Checked::Doubtful(..)) {
                checked = match self.run(attempt, Subject::Work(output)).await? {
                    Checked::Doubtful(score, _) => Checked::Scored(score),
                    checked => checked,
                };
            }
        }
        Ok(checked.without_solution())
    }
}

impl Checked {
    /// The grade, where no solution shows whether the check works.
    pub(super) fn without_solution(self) -> Graded<Score> {
        match self {
            Self::Scored(score) => Graded::Scored(score),
            Self::Doubtful(score, sign) if sign.may_be_the_works => Graded::Provisional(score),
            Self::Doubtful(_, sign) => Graded::Unscored(format!(
                "the check {}; if that is the work's doing, a solution for the task will show it",
                sign.words
            )),
            Self::Broken(why) => Graded::Unscored(why),
        }
    }
}
