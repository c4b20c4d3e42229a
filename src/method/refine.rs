//! Propose–Probe–Compose for one task, in either mode.

use super::prompts::Role;
use super::recipe::Ablation;
use super::records::{ModeRecord, Refinement, Selection};
use super::select::Entrant;
use super::trial::{Candidate, Trial};
use super::{all, reflect, select};
use crate::error::Result;
use crate::store::layout::Mode;

/// The two proposers of a round, each with its number.
fn proposers(trial: &Trial, round: usize) -> [(Role, usize); 2] {
    match trial.case.lab.recipe.has(Ablation::Split) {
        true => [(Role::General, round), (Role::Domain, round)],
        false => [(Role::Sole, 2 * round - 1), (Role::Sole, 2 * round)],
    }
}

/// Refines, selects among the finals, and reflects on all that was tried.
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
    let lab = trial.case.lab;
    let bases = trial.bases.iter().filter(|_| lab.is_guarded());
    let finals = trial.finals(&candidates).filter(|candidate| candidate.has_own_rollout());
    let entrants: Vec<_> =
        bases.map(|base| Entrant::base(base, lab.base)).chain(finals.map(Entrant::of)).collect();
    let (chosen, mut selection) = select::select(trial, &trial.tag(), &entrants).await?;
    let has_contrast = candidates.iter().any(Candidate::has_own_rollout);
    if selection.ok && has_contrast && lab.recipe.has(Ablation::Library) {
        reflect::reflect(trial, &candidates, chosen, &mut selection).await?;
    }
    Ok((trial.record(&candidates, trial.refinement(&candidates, chosen))?, Some(selection)))
}

/// 2k proposers work apart. Then k composers each see all their probes.
async fn parallel(trial: &Trial<'_>) -> Result<Vec<Candidate>> {
    let (k, base) = (trial.k(), trial.case.lab.base);
    let proposals = (1..=k)
        .flat_map(|round| proposers(trial, round))
        .map(|(role, number)| trial.edit_and_run(role, number, base, &[]));
    let mut candidates = all(proposals).await?;
    if !trial.case.lab.recipe.has(Ablation::Compose) {
        return Ok(candidates);
    }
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
        let propose = |(role, number)| trial.edit_and_run(role, number, &checkpoint, &history);
        let probes = all(proposers(trial, round).map(propose)).await?;
        history.extend(probes);
        let composed = trial.edit_and_run(Role::Composer, round, &checkpoint, &history).await?;
        checkpoint = composed.stage.tree.clone();
        history.push(composed);
    }
    Ok(history)
}
