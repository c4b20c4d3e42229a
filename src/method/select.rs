//! Blind selection among a mode's finals.

use serde_json::json;
use sha1::{Digest, Sha1};

use super::evidence::Evidence;
use super::improver::{self, Request};
use super::prompts::{Facts, Role};
use super::records::Selection;
use super::replies;
use super::rollout::Rollout;
use super::trial::{CLOSING_STEPS, Candidate, Trial};
use crate::bench::shuffle;
use crate::error::{Error, Result};
use crate::store::layout::Mode;

pub async fn select<'c>(
    trial: &Trial<'_>,
    finals: &[&'c Candidate],
) -> Result<(&'c Candidate, Selection)> {
    let (mut pool, mut dropped) = (Vec::new(), Vec::new());
    for &candidate in finals {
        if has_content(&candidate.rollout)? { &mut pool } else { &mut dropped }.push(candidate);
    }
    pool.sort_by_key(|candidate| &candidate.label);
    // With nothing to choose from, the empty answer stands and will score zero.
    let default = pool.first().copied().unwrap_or(finals[0]);
    blind(&mut pool, &trial.case.task.id, trial.k(), trial.mode);
    let ids: Vec<_> = (0..pool.len()).map(letters).collect();

    let (trivial, mut calls) = (trial.k() == 1 || pool.is_empty(), Vec::new());
    let picked = if pool.is_empty() {
        Ok((default, "No final delivered anything.".to_owned()))
    } else if trivial {
        Ok((default, "It is the only final.".to_owned()))
    } else {
        ask_selector(trial, &pool, &ids, &mut calls)
            .await?
            .map(|(position, why)| (pool[position], why))
    };
    if let Err(failure) = &picked {
        trial.forget(&calls, failure)?;
    }
    let error = picked.as_ref().err().map(|failure| format!("selection failed: {failure}"));
    let (chosen, why) = picked.unwrap_or((default, String::new()));

    let (lab, usage) =
        (trial.case.lab, calls.iter().map(|call| call.usage).sum::<crate::model::Spend>());
    let id_map: std::collections::BTreeMap<_, _> =
        ids.into_iter().zip(pool.iter().map(|candidate| candidate.label.clone())).collect();
    lab.queue.decide(
        "selected",
        json!({"job": chosen.rollout.run_id, "reason": error.as_ref().unwrap_or(&why)}),
    );
    let selection = Selection {
        task_id: trial.case.task.id.clone(),
        mode: trial.mode,
        k: trial.k(),
        chosen_id: id_map
            .iter()
            .find(|(_, label)| **label == chosen.label)
            .map(|(id, _)| id.clone()),
        chosen_label: chosen.label.clone(),
        chosen_run_id: chosen.rollout.run_id.clone(),
        chosen_run_dir: lab.layout.relative(&chosen.rollout.dir),
        chosen_is_base: false,
        chosen_tree_is_base: chosen.stage.tree == *lab.base,
        harness_fingerprint: chosen.stage.tree.fingerprint(),
        outcome: chosen.rollout.result.run.outcome,
        delivered: chosen.rollout.delivered(),
        why,
        n_candidates: id_map.len(),
        evidence: if id_map.is_empty() { "none" } else { "deliverable" }.to_owned(),
        id_map,
        dropped: dropped.iter().map(|candidate| candidate.label.clone()).collect(),
        ok: error.is_none(),
        fallback: error.is_some(),
        error,
        trivial,
        usd: usage.usd(),
        usage,
        experience: None,
        reflection_error: None,
        library_entry: None,
    };
    Ok((chosen, selection))
}

async fn ask_selector(
    trial: &Trial<'_>,
    pool: &[&Candidate],
    ids: &[String],
    calls: &mut Vec<improver::Call>,
) -> Result<Result<(usize, String), String>> {
    let mut evidence = Evidence::of_task(trial.case.task, trial.case.inputs.clone());
    ids.iter()
        .zip(pool)
        .try_for_each(|(id, candidate)| evidence.add_anonymous(id, &candidate.rollout))?;
    trial.case.guard.check_evidence(&evidence).map_err(Error::failed)?;
    evidence.store(&trial.dir().join("selection").join(trial.tag()))?;
    let request = Request {
        label: format!("select.{}", trial.tag()),
        role: Role::Selector,
        facts: Facts { ids: ids.to_vec(), ..trial.facts(&[]) },
        evidence: &evidence,
        editing: None,
        steps_left: CLOSING_STEPS,
        expected: true,
    };
    improver::consult(trial, request, calls, |answer| replies::choice(&answer.reply, ids)).await
}

fn has_content(rollout: &Rollout) -> Result<bool> {
    for name in rollout.result.delivery.deliverables.iter().filter(|_| rollout.delivered()) {
        if !rollout.document(name.as_ref())?.is_blank() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Puts what is sorted by label in an order that says nothing of it, and is the same in every run.
fn blind<T>(sorted: &mut [T], task: &str, k: usize, mode: Mode) {
    shuffle::with_integer(sorted, &Sha1::digest(format!("{task}|{k}|{}", mode.tag()))[..6]);
}

/// A, B, … Z, AA, AB, …
fn letters(position: usize) -> String {
    let before = if position < 26 { String::new() } else { letters(position / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (position % 26) as u8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blinding_matches_the_reference() {
        let order = |mut labels: Vec<&'static str>, mode| {
            blind(&mut labels, "writing/t1", 3, mode);
            labels
        };
        assert_eq!(order(vec!["agg1", "agg2", "agg3"], Mode::Parallel), ["agg1", "agg3", "agg2"]);
        assert_eq!(order(vec!["agg1", "agg3"], Mode::Parallel), ["agg1", "agg3"]);
        assert_eq!(order(vec!["c1", "c2", "c3"], Mode::Sequential), ["c2", "c3", "c1"]);
        assert_eq!([0, 25, 26, 27, 702].map(letters), ["A", "Z", "AA", "AB", "AAA"]);
    }
}
