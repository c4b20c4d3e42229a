//! `--use-checks`: the one way by which a score reaches the method.

use futures::future::LocalBoxFuture;

use super::Lab;
use super::rollout::Rollout;
use super::task::Case;
use crate::bench::Task;
use crate::console;
use crate::error::Result;
use crate::store::files;
use crate::store::layout::Mode;

/// The folder of the evidence that holds the results.
pub const DIR: &str = "checks";

pub trait Checks {
    /// The score from 0 to 1, and what the check said.
    fn run<'a>(
        &self,
        lab: &'a Lab<'a>,
        task: &'a Task,
        mode: Mode,
        rollout: &'a Rollout,
    ) -> LocalBoxFuture<'a, Result<(f64, String)>>;
}

impl Case<'_> {
    pub fn uses_check(&self) -> bool {
        self.lab.recipe.use_checks && self.task.has_check()
    }

    pub async fn run_check(&self, mode: Mode, rollout: &Rollout) -> Result<()> {
        if !self.uses_check() {
            return Ok(());
        }
        // Paid calls rest on the page, so it stays as it first was, whatever becomes of the check.
        let dir = self.lab.layout.task_dir(mode, &self.task.id).join("check_results");
        let path = dir.join(format!("{}.json", files::name_of(&rollout.dir)));
        let page = match files::read_json::<Option<String>>(&path)? {
            Some(page) => page,
            None => {
                let page = match self.lab.checks.run(self.lab, self.task, mode, rollout).await {
                    Ok((score, said)) => Some(format!(
                        "The check gave {:.0} out of 100, and said:\n\n{said}\n",
                        100.0 * score
                    )),
                    Err(error) if error.ends_run() => return Err(error),
                    Err(error) => {
                        console::warn(format!(
                            "{} has no check result to show: {error}",
                            rollout.run_id
                        ));
                        None
                    }
                };
                files::write_json(&path, &page).map(|()| page)?
            }
        };
        self.check_results.borrow_mut().extend(page.map(|page| (rollout.dir.clone(), page)));
        Ok(())
    }

    pub fn check_of(&self, rollout: &Rollout) -> Option<String> {
        self.check_results.borrow().get(&rollout.dir).cloned()
    }
}
