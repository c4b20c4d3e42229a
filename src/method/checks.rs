//! `--use-checks`: the one way by which a score reaches the method.

use futures::future::LocalBoxFuture;

use super::rollout::Rollout;
use super::task::Case;
use crate::bench::Task;
use crate::console;
use crate::error::Result;
use crate::store::layout::Mode;

/// The folder of the evidence that holds the results.
pub const DIR: &str = "checks";

pub trait Checks {
    /// The score from 0 to 1, and what the check said.
    fn run<'a>(
        &'a self,
        task: &'a Task,
        mode: Mode,
        rollout: &'a Rollout,
    ) -> LocalBoxFuture<'a, Result<(f64, String)>>;
}

impl Case<'_> {
    pub fn uses_check(&self) -> bool {
        self.lab.checks.is_some() && self.task.has_check()
    }

    pub async fn run_check(&self, mode: Mode, rollout: &Rollout) -> Result<()> {
        let Some(checks) = self.lab.checks.filter(|_| self.uses_check()) else { return Ok(()) };
        let page = match checks.run(self.task, mode, rollout).await {
            Ok((score, said)) => {
                format!("The check gave {:.0} out of 100, and said:\n\n{said}\n", 100.0 * score)
            }
            Err(error) if error.ends_run() => return Err(error),
            Err(error) => {
                console::warn(format!("{} has no check result: {error}", rollout.run_id));
                "The check could not run. That says nothing of this work.\n".to_owned()
            }
        };
        self.check_results.borrow_mut().insert(rollout.dir.clone(), page);
        Ok(())
    }

    pub fn check_of(&self, rollout: &Rollout) -> Option<String> {
        self.check_results.borrow().get(&rollout.dir).cloned()
    }
}
