//! Picks a task's answer among its rollouts, and records why.

use std::collections::BTreeMap;

use serde_json::json;
use sha1::{Digest, Sha1};

use super::call::Choice;
use super::candidate::{Candidate, Observed};
use super::recipe::CLOSING_STEPS;
use super::records::Selection;
use super::selector::{Selector, Vote, has_content, letters};
use super::task_run::TaskRun;
use crate::base::error::Result;
use crate::base::store::layout::Mode;
use crate::formats::harness::Tree;
use crate::gateway::model::Spend;
use crate::rollout::Label;
use crate::tasks::shuffle;

/// A rollout that may become the answer, and its harness.
#[derive(Clone, Copy)]
pub struct Entrant<'a> {
    pub rollout: &'a Observed,
    pub tree: &'a Tree,
}

impl<'a> Entrant<'a> {
    pub fn of(candidate: &'a Candidate) -> Self {
        Self { rollout: &candidate.rollout, tree: &candidate.stage.tree }
    }

    pub fn label(self) -> Label {
        self.rollout.label()
    }
}

pub async fn select<'c>(
    run: &TaskRun<'_>,
    choice: Choice,
    bases: &[Observed],
    entrants: &[Entrant<'c>],
) -> Result<(Entrant<'c>, Selection)> {
    let TaskRun { context, task, guard, .. } = run;
    let mode = if let Choice::Finals { mode, .. } = choice { mode } else { Mode::Parallel };
    let (mut pool, mut dropped) = (Vec::new(), Vec::new());
    for &entrant in entrants {
        if has_content(entrant.rollout)? { &mut pool } else { &mut dropped }.push(entrant);
    }
    pool.sort_by_key(|entrant| entrant.label().to_string());
    // With nothing to choose from, the empty answer stands and will score zero.
    let default = pool.first().copied().unwrap_or(entrants[0]);
    shuffle_repeatably(&mut pool, &task.id, context.k(), mode);
    let least = if context.is_guarded() { 2 } else { 1 };
    let trivial = entrants.len() == 1 || pool.len() < least;

    let (orders, votes) = if trivial {
        (vec![pool], Vec::new())
    } else {
        let selector = Selector {
            improver: &context.improver,
            task,
            guard,
            scope: context.layout.scope_in(mode, &task.id),
            facts: run.facts(mode, bases),
            urgency: run.urgency(CLOSING_STEPS),
        };
        let orders = orders(pool);
        let shown =
            orders.iter().map(|order| order.iter().map(|entrant| entrant.rollout).collect());
        let votes = selector.vote_in_each(choice, shown).await?;
        (orders, votes)
    };
    let usage: Spend = votes.iter().map(|vote| vote.usage).sum();
    let picks = orders.iter().zip(&votes).map(|(order, vote)| Some(order[vote.place()?]));
    let picks: Vec<_> = picks.collect();
    // A failed vote fails the selection, and one vote for the base keeps the base.
    let for_base = picks.iter().flatten().position(|pick| pick.rollout.is_base());
    let deciding = picks.iter().position(Option::is_none).or(for_base);
    let order = &orders[deciding.unwrap_or(0)];
    let (chosen, why, error) = match votes.get(deciding.unwrap_or(0)).map(|vote| &vote.picked) {
        None if order.is_empty() => (default, "No final delivered anything.", None),
        None if entrants.len() == 1 => (default, "It is the only final.", None),
        None => (default, "Nothing else was delivered.", None),
        Some(_) if deciding.is_none() && has_position_bias(&votes) => {
            (order[0], "The selector named the same place in both orders.", None)
        }
        Some(Ok((place, why))) => (order[*place], why.as_str(), None),
        Some(Err(failure)) => (default, "", Some(format!("selection failed: {failure}"))),
    };

    let id_map: BTreeMap<_, _> =
        (0..).map(letters).zip(order.iter().map(|entrant| entrant.label())).collect();
    let reason = error.as_deref().or(Some(why).filter(|why| !why.is_empty()));
    let (job, folder) = (&chosen.rollout.run_id, context.layout.relative(&chosen.rollout.dir));
    let details = json!({"job": job, "candidates": id_map.len(), "folder": folder});
    context.runtime.log_decision(
        "selected",
        reason.unwrap_or("the selector gave no reason"),
        details,
    );
    let chosen_entry = id_map.iter().find(|(_, label)| **label == chosen.label());
    let picked_labels = picks.iter().flatten().map(|pick| pick.label());
    let selection = Selection {
        task_id: task.id.clone(),
        mode,
        k: context.k(),
        chosen_id: chosen_entry.map(|(id, _)| id.clone()),
        chosen_label: chosen.label(),
        chosen_run_id: chosen.rollout.run_id.clone(),
        chosen_run_dir: context.layout.relative(&chosen.rollout.dir),
        chosen_is_base: chosen.rollout.is_base(),
        chosen_tree_is_base: chosen.tree == context.seed,
        harness_fingerprint: chosen.tree.fingerprint(),
        outcome: chosen.rollout.result.run.outcome,
        delivered: chosen.rollout.delivered(),
        why: why.to_owned(),
        n_candidates: id_map.len(),
        evidence: if id_map.is_empty() { "none" } else { "deliverable" }.to_owned(),
        id_map,
        dropped: dropped.iter().map(|entrant| entrant.label()).collect(),
        ok: error.is_none(),
        fallback: error.is_some(),
        error,
        trivial,
        votes: if votes.len() > 1 { picked_labels.collect() } else { Vec::new() },
        usd: usage.usd(),
        usage,
        experience: None,
        reflection_error: None,
        library_entry: None,
    };
    Ok((chosen, selection))
}

/// The orders to show. A pool with both bases and finals gets two: bases first, then bases last.
fn orders(mut pool: Vec<Entrant<'_>>) -> Vec<Vec<Entrant<'_>>> {
    pool.sort_by_key(|entrant| !entrant.rollout.is_base());
    let (bases, finals) = pool.split_at(pool.partition_point(|entrant| entrant.rollout.is_base()));
    let second = (!bases.is_empty() && !finals.is_empty()).then(|| [finals, bases].concat());
    [pool].into_iter().chain(second).collect()
}

/// Whether the selector named the same place in both orders, which shows a bias for that position.
fn has_position_bias(votes: &[Vote]) -> bool {
    matches!(votes, [first, second] if first.place() == second.place())
}

/// Shuffles entrants so that their order does not reveal their labels, the same way in every run.
fn shuffle_repeatably<T>(sorted: &mut [T], task: &str, k: usize, mode: Mode) {
    shuffle::with_integer(sorted, &Sha1::digest(format!("{task}|{k}|{}", mode.tag()))[..6]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blinding_matches_the_reference() {
        let order = |mut labels: Vec<&'static str>, mode| {
            shuffle_repeatably(&mut labels, "writing/t1", 3, mode);
            labels
        };
        assert_eq!(order(vec!["agg1", "agg2", "agg3"], Mode::Parallel), ["agg1", "agg3", "agg2"]);
        assert_eq!(order(vec!["agg1", "agg3"], Mode::Parallel), ["agg1", "agg3"]);
        assert_eq!(order(vec!["c1", "c2", "c3"], Mode::Sequential), ["c2", "c3", "c1"]);
        assert_eq!([0, 25, 26, 27, 702].map(letters), ["A", "Z", "AA", "AB", "AAA"]);
    }
}
