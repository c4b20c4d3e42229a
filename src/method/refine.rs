//! Propose–Probe–Compose for one task, in either mode.

use super::prompts::Role;
use super::records::{ModeRecord, Refinement, Selection};
use super::trial::{Candidate, Trial};
use super::{all, reflect, select};
use crate::error::Result;
use crate::store::layout::Mode;

const PROPOSERS: [Role; 2] = [Role::General, Role::Domain];

/// Refines, selects among the compositions, and reflects on all that was tried.
pub async fn refine(trial: &Trial<'_>) -> Result<(ModeRecord, Option<Selection>)> {
    let candidates = match trial.mode {
        Mode::Parallel => parallel(trial).await?,
        Mode::Sequential => sequential(trial).await?,
    };
    if candidates.iter().all(|candidate| candidate.stage.call_failed) {
        // Nothing was refined, so no answer is named. The next run asks the improver again.
        trial.forget(
            candidates.iter().flat_map(|candidate| &candidate.stage.calls),
            "no stage had a usable call",
        )?;
        return Ok((trial.record(&candidates, Refinement::ImproverFailed)?, None));
    }
    let finals: Vec<_> =
        candidates.iter().filter(|candidate| candidate.role == Role::Composer).collect();
    let (chosen, mut selection) = select::select(trial, &finals).await?;
    if selection.ok {
        reflect::reflect(trial, &candidates, chosen, &mut selection).await?;
    }
    Ok((trial.record(&candidates, trial.refinement(&candidates, chosen))?, Some(selection)))
}

/// 2k proposers work apart. Then k composers each see all their probes.
async fn parallel(trial: &Trial<'_>) -> Result<Vec<Candidate>> {
    let (k, base) = (trial.k(), trial.case.lab.base);
    let proposals = (1..=k)
        .flat_map(|number| PROPOSERS.map(|role| trial.edit_and_run(role, number, base, &[])));
    let mut candidates = all(proposals).await?;
    let finals =
        all((1..=k).map(|number| trial.edit_and_run(Role::Composer, number, base, &candidates)))
            .await?;
    candidates.extend(finals);
    Ok(candidates)
}

/// k rounds. Each starts from the last one's composition, and sees the whole history.
async fn sequential(trial: &Trial<'_>) -> Result<Vec<Candidate>> {
    let mut checkpoint = trial.case.lab.base.clone();
    let mut history = Vec::new();
    for round in 1..=trial.k() {
        let probes =
            all(PROPOSERS.map(|role| trial.edit_and_run(role, round, &checkpoint, &history)))
                .await?;
        history.extend(probes);
        let composed = trial.edit_and_run(Role::Composer, round, &checkpoint, &history).await?;
        checkpoint = composed.stage.tree.clone();
        history.push(composed);
    }
    Ok(history)
}
