//! The fair rival of the method: as many rollouts of the base harness, and the same selector.

use super::library::View;
use super::records::Control;
use super::rollout::Rollout;
use super::select::{self, Entrant};
use super::task::Case;
use super::trial::{CLOSING_STEPS, Trial};
use crate::error::{Error, Result};
use crate::store::layout::Mode;

pub async fn run(case: &Case<'_>, bases: &[Rollout]) -> Result<Control> {
    let (lab, k) = (case.lab, bases.len());
    let more = case.roll_out_base(k + 1..=k + lab.recipe.stages(k), CLOSING_STEPS + 1).await?;
    let rollouts = || bases.iter().chain(&more);
    let entrants: Vec<_> = rollouts().map(|rollout| Entrant::base(rollout, lab.base)).collect();
    let trial = Trial { case, mode: Mode::Parallel, bases, view: &View::none() };
    let (_, selection) = select::select(&trial, "control", &entrants).await?;
    if let Some(error) = selection.error {
        return Err(Error::failed(error));
    }
    Ok(Control { rollouts: rollouts().map(|rollout| case.record_of(rollout)).collect(), selection })
}
