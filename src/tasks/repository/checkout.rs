//! A revision with its submodules, checked out in the sandbox.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::steps::{step, succeeded};
use super::submodules;
use crate::base::error::{At, Result};
use crate::base::store::scratch::WorkDir;
use crate::base::store::{blocking, files};
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Program};

const TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Checkout<'a> {
    pub commit: &'a str,
    pub history: &'a Path,
    pub work: WorkDir,
    pub attempt: &'a Attempt<'a>,
}

impl<'a> Checkout<'a> {
    /// `source` is the user's repository, with the `revision` that names the submodules. `history` is our own, which ends at `commit`.
    pub async fn of(
        (source, revision): (&Path, &str),
        (history, commit): (&'a Path, &'a str),
        attempt: &'a Attempt<'a>,
    ) -> Result<Self> {
        let owned = (source.to_owned(), revision.to_owned(), history.to_owned());
        let copying = blocking(move || submodules::copy_histories(&owned.0, &owned.1, &owned.2));
        let submodules = attempt.unless_interrupted(copying).await??;
        let checkout = Self { commit, history, work: attempt.sandbox().work_dir()?, attempt };
        succeeded("the checkout", checkout.run(step("check_out").arg(history).arg(commit)).await?)?;
        for submodule in submodules {
            let program = step("check_out_submodule").arg(submodule.path).arg(submodule.history);
            checkout.git(program.arg(submodule.commit)).await?;
        }
        Ok(checkout)
    }

    pub async fn run(&self, program: Program) -> Result<Ended> {
        let program = program.reading([self.history.to_owned()]);
        self.attempt.run_in(&self.work, program, sandbox::after(TIMEOUT)).await
    }

    /// Runs one of our own steps, and gives what it printed.
    pub async fn git(&self, step: Program) -> Result<String> {
        succeeded("git", self.run(step).await?)
    }
}

/// Waits until no other job, of any process, is making `dir`.
pub async fn lock(dir: &Path, attempt: &Attempt<'_>) -> Result<File> {
    let path = dir.with_extension("lock");
    files::create_parent(&path)?;
    let lock = File::create(&path).at(&path)?;
    attempt.unless_interrupted(blocking(move || lock.lock().map(|()| lock))).await?.at(&path)
}
