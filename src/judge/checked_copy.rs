//! A fresh copy of some work, with the task's hidden files over it, in which a command checks it.

use std::fs;
use std::path::Path;

use super::subject::Subject;
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::formats::source;
use crate::formats::test_results::Results;
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Program};
use crate::tasks::repository::{self, DIFF, INLINE_TESTS};
use crate::tasks::{CheckCommand, Solution, Task};

/// The variable that names the file in which a test runner is to write its report.
const REPORT: &str = "TEST_REPORT";
const MAX_REPORT_BYTES: u64 = 256 << 20;

pub struct CheckedCopy<'a> {
    attempt: &'a Attempt<'a>,
    check: CheckCommand,
    pub work: WorkDir,
    program: Program,
}

impl<'a> CheckedCopy<'a> {
    pub async fn of(
        attempt: &'a Attempt<'a>,
        check: &CheckCommand,
        task: &Task,
        subject: Subject<'_>,
    ) -> Result<Self> {
        let work = attempt.sandbox().work_dir()?;
        let (copy, mut program) = (work.workspace(), repository::shell(&check.command).heavy());
        let mut hidden_packages = Vec::new();
        match (task.repository(), subject.deliverables(&work)?) {
            (Some(repository), output) => {
                let snapshot = repository.snapshot(attempt).await?;
                snapshot.copy_to(&work).await?;
                match (subject, output) {
                    (Subject::Solution(Solution::Files(dir)), _) => lay_over(dir, &copy)?,
                    (_, Some(output)) => {
                        let diff = output.join(DIFF);
                        snapshot.apply(attempt, &work, &diff, check.ignores_test_edits).await?;
                    }
                    (_, None) => {}
                }
                program = program.reading([snapshot.history.clone()]);
                hidden_packages = snapshot.python_packages();
            }
            (None, Some(output)) => files::copy_dir(&output, &copy)?,
            (None, None) => {}
        }
        check.hidden.iter().try_for_each(|hidden| lay_over(hidden, &copy))?;
        program.offline = task.is_offline.then_some(sandbox::Offline { hidden_packages });
        Ok(Self { attempt, check: check.clone(), work, program })
    }

    /// Runs the check, and reads the result of each test if its runner is known.
    pub async fn run(&self) -> Result<(Ended, Results)> {
        let report = self.work.tmp().join("test-report");
        files::remove(&report)?;
        let program = self.program.clone().env(REPORT, report.to_string_lossy());
        let ended =
            self.attempt.run_in(&self.work, program, sandbox::after(self.check.timeout)).await?;
        let Some(format) = self.check.results else { return Ok((ended, Results::new())) };
        let is_readable =
            report.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_REPORT_BYTES);
        let report = is_readable.then(|| fs::read(&report).ok()).flatten().unwrap_or_default();
        let report = self.attempt.sandbox().redact(text::decode(&report));
        let printed = format!("{}\n{}", ended.stdout, ended.stderr);
        // A test's name may hold the path of this copy, which the next one will not have.
        let own = format!("{}/", self.work.workspace().display());
        let results = format.read(&printed.replace(&own, ""), &report.replace(&own, ""));
        Ok((ended, results))
    }
}

fn lay_over(dir: &Path, copy: &Path) -> Result<()> {
    for name in files::walk(dir)? {
        let mut content = fs::read(dir.join(&name)).at(&name)?;
        let rust_file = name.to_str().and_then(|name| name.strip_suffix(INLINE_TESTS));
        let rust_file = rust_file.filter(|name| name.ends_with(".rs"));
        if let Some(name) = rust_file {
            let own = files::is_within(copy, name).then(|| files::read_text(&copy.join(name)).ok());
            let Some(own) = own.flatten() else { continue };
            content = [source::split_inline_tests(name, &own).0.into_bytes(), content].concat();
        }
        let name = rust_file.map_or(name.as_path(), Path::new);
        files::clear_way(copy, name)?;
        files::write_runnable(&copy.join(name), &content)?;
    }
    Ok(())
}
