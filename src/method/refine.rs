//! Propose–Probe–Compose for one task, in either mode.

use super::call::Choice;
use super::candidate::Candidate;
use super::context::RunContext;
use super::mode_run::ModeRun;
use super::recipe::{Ablation, composer};
use super::records::{ModeRecord, Refinement, Selection};
use super::reflect;
use super::select::{self, Entrant};
use crate::base::error::Result;
use crate::base::store::layout::Mode;
use crate::rollout::many::all;

/// Refines, selects among the finals, and reflects on all that was tried.
pub async fn refine(run: &ModeRun<'_>) -> Result<(ModeRecord, Option<Selection>)> {
    let context = run.context;
    let candidates = match run.mode {
        Mode::Parallel => parallel(run).await?,
        Mode::Sequential => sequential(run).await?,
    };
    if candidates.iter().all(|candidate| candidate.stage.call_failed) {
        // Nothing was refined, so no answer is named. The next run asks the improver again.
        let calls = candidates.iter().flat_map(|candidate| &candidate.stage.calls);
        context.improver.forget(calls, "no stage had a usable call")?;
        return Ok((run.record(&candidates, Refinement::ImproverFailed)?, None));
    }
    let bases = run.bases.iter().filter(|_| context.is_guarded());
    let bases = bases.map(|rollout| Entrant { rollout, tree: context.seed });
    let finals = run.finals(&candidates).filter(|candidate| candidate.has_own_rollout());
    let entrants: Vec<_> = bases.chain(finals.map(Entrant::of)).collect();
    let choice = Choice::Finals { mode: run.mode, k: context.k() };
    let (chosen, mut selection) =
        select::select(run.task_run, choice, run.bases, &entrants).await?;
    let has_contrast = candidates.iter().any(Candidate::has_own_rollout);
    if selection.ok && has_contrast && context.recipe.has(Ablation::Library) {
        reflect::reflect(run, &candidates, chosen, &mut selection).await?;
    }
    Ok((run.record(&candidates, run.refinement(&candidates, chosen))?, Some(selection)))
}

/// 2k proposers work apart. Then k composers each see all their probes.
async fn parallel(run: &ModeRun<'_>) -> Result<Vec<Candidate>> {
    let RunContext { seed, recipe, .. } = run.context;
    let numbers = 1..=run.context.k();
    let proposers = numbers.clone().flat_map(|number| recipe.proposers(number));
    let mut candidates = all(proposers.map(|label| run.edit_and_run(label, 1, seed, &[]))).await?;
    if recipe.has(Ablation::Compose) {
        let compose = |number| run.edit_and_run(composer(run.mode, number), 1, seed, &candidates);
        let finals = all(numbers.map(compose)).await?;
        candidates.extend(finals);
    }
    Ok(candidates)
}

/// k rounds. Each starts from the last one's composition, and sees the whole history.
async fn sequential(run: &ModeRun<'_>) -> Result<Vec<Candidate>> {
    let mut checkpoint = run.context.seed.clone();
    let mut history = Vec::new();
    for round in 1..=run.context.k() {
        let propose = |label| run.edit_and_run(label, round, &checkpoint, &history);
        let probes = all(run.context.recipe.proposers(round).map(propose)).await?;
        history.extend(probes);
        let composed =
            run.edit_and_run(composer(run.mode, round), round, &checkpoint, &history).await?;
        checkpoint = composed.stage.tree.clone();
        history.push(composed);
    }
    Ok(history)
}
