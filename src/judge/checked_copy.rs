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
use crate::tasks::repository::{self, DELETED, DIFF, INLINE_TESTS};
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
                        if check.ignores_test_edits {
                            restore_inline_tests(&diff, &snapshot.files(), &copy)?;
                        }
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
        let (workspace, own) =
            (format!("{}/", self.work.workspace().display()), self.work.path().to_string_lossy());
        let [printed, report] =
            [printed, report].map(|text| text.replace(&workspace, "").replace(&*own, ".."));
        let results = format.read(&printed, &report);
        Ok((ended, results))
    }
}

fn lay_over(dir: &Path, copy: &Path) -> Result<()> {
    for name in files::walk(dir)? {
        let content = fs::read(dir.join(&name)).at(&name)?;
        let without = |ending: &str| name.to_str()?.strip_suffix(ending);
        if let Some(rust_file) = without(INLINE_TESTS).filter(|name| name.ends_with(".rs")) {
            put_inline_tests(copy, rust_file, &text::decode(&content))?;
        } else if let Some(deleted) = without(DELETED).filter(|_| content.is_empty()) {
            files::clear_way(copy, deleted.as_ref())?;
        } else {
            files::clear_way(copy, &name)?;
            files::write_runnable(&copy.join(&name), &content)?;
        }
    }
    Ok(())
}

/// Gives each Rust file that `diff` has changed the inline tests that it has in `original`.
fn restore_inline_tests(diff: &Path, original: &Path, copy: &Path) -> Result<()> {
    let diff = text::decode(&fs::read(diff).at(diff)?);
    for name in diff.lines().filter_map(|line| line.strip_prefix("+++ b/")).map(str::trim_end) {
        if name.ends_with(".rs") && !repository::is_test_file(name) {
            let before = text_within(original, name).unwrap_or_default();
            put_inline_tests(copy, name, &source::split_inline_tests(name, &before).1)?;
        }
    }
    Ok(())
}

fn put_inline_tests(copy: &Path, name: &str, tests: &str) -> Result<()> {
    let own = text_within(copy, name).map(|text| source::split_inline_tests(name, &text));
    let Some((code, _)) = own.filter(|(_, own_tests)| own_tests != tests) else { return Ok(()) };
    files::clear_way(copy, name.as_ref())?;
    files::write(&copy.join(name), format!("{code}\n{tests}"))
}

fn text_within(dir: &Path, name: &str) -> Option<String> {
    (files::is_plain(name) && files::is_within(dir, name))
        .then(|| files::read_text(&dir.join(name)).ok())?
}
