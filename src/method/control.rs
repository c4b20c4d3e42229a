//! The control arm: as many rollouts as the method makes, all of the seed, and the same selector.

use super::call::Choice;
use super::candidate::Observed;
use super::recipe::CLOSING_STEPS;
use super::records::{Control, RolloutRecord};
use super::select::{self, Entrant};
use super::task_run::TaskRun;
use crate::base::error::{Error, Result};

pub async fn run(run: &TaskRun<'_>, bases: &[Observed]) -> Result<Control> {
    let (context, k) = (run.context, bases.len());
    let more = run.run_seed(k + 1..=k + context.recipe.stages(k), CLOSING_STEPS + 1).await?;
    let rollouts = || bases.iter().chain(&more);
    let entrants: Vec<_> =
        rollouts().map(|rollout| Entrant { rollout, tree: context.seed }).collect();
    let (_, selection) = select::select(run, Choice::Control, bases, &entrants).await?;
    if let Some(error) = selection.error {
        return Err(Error::failed(error));
    }
    let rollouts = rollouts().map(|rollout| RolloutRecord::of(rollout, context.layout)).collect();
    Ok(Control { rollouts, selection })
}
