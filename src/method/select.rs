//! Blind selection among rollouts.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::json;
use sha1::{Digest, Sha1};

use super::evidence::Evidence;
use super::improver::{self, Answer, Request};
use super::prompts::{Facts, Role};
use super::records::Selection;
use super::rollout::Rollout;
use super::trial::{CLOSING_STEPS, Candidate, Trial};
use super::{all, replies};
use crate::bench::shuffle;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::model::Spend;
use crate::store::layout::Mode;

/// A rollout that may become the answer, and its harness.
#[derive(Clone, Copy)]
pub struct Entrant<'a> {
    pub rollout: &'a Rollout,
    pub tree: &'a Tree,
}

impl<'a> Entrant<'a> {
    pub fn base(rollout: &'a Rollout, tree: &'a Tree) -> Self {
        Self { rollout, tree }
    }

    pub fn of(candidate: &'a Candidate) -> Self {
        Self { rollout: &candidate.rollout, tree: &candidate.stage.tree }
    }

    pub fn label(self) -> &'a str {
        &self.rollout.result.label
    }
}

/// The selector's pick among the entrants in one order, and its reason.
struct Vote<'a> {
    order: Vec<Entrant<'a>>,
    picked: Result<(Entrant<'a>, String), String>,
    usage: Spend,
}

/// `name` tells this selection from the task's others.
pub async fn select<'c>(
    trial: &Trial<'_>,
    name: &str,
    entrants: &[Entrant<'c>],
) -> Result<(Entrant<'c>, Selection)> {
    let (mut pool, mut dropped) = (Vec::new(), Vec::new());
    for &entrant in entrants {
        if has_content(entrant.rollout)? { &mut pool } else { &mut dropped }.push(entrant);
    }
    pool.sort_by_key(|entrant| entrant.label());
    // With nothing to choose from, the empty answer stands and will score zero.
    let default = pool.first().copied().unwrap_or(entrants[0]);
    blind(&mut pool, &trial.case.task.id, trial.k(), trial.mode);
    let least = if trial.case.lab.is_guarded() { 2 } else { 1 };
    let trivial = entrants.len() == 1 || pool.len() < least;

    let mut votes = if trivial {
        let why = match (pool.len(), entrants.len()) {
            (0, _) => "No final delivered anything.",
            (_, 1) => "It is the only final.",
            _ => "Nothing else was delivered.",
        };
        vec![Vote { order: pool, picked: Ok((default, why.to_owned())), usage: Spend::default() }]
    } else {
        vote_in_each(trial, name, orders(pool)).await?
    };
    let usage: Spend = votes.iter().map(|vote| vote.usage).sum();
    let picks = || votes.iter().map(|vote| vote.picked.as_ref().ok().map(|(entrant, _)| *entrant));
    let labels = picks().flatten().filter(|_| votes.len() > 1).map(|pick| pick.label().to_owned());
    let labels = labels.collect();
    // One vote for the base keeps it.
    let deciding = picks()
        .position(|pick| pick.is_none())
        .or(picks().flatten().position(|pick| pick.rollout.is_base()));
    let is_void = deciding.is_none() && went_by_place(&votes);
    let Vote { order, mut picked, .. } = votes.swap_remove(deciding.unwrap_or(0));
    if is_void {
        picked = Ok((order[0], "The selector named the same place in both orders.".to_owned()));
    }
    let error = picked.as_ref().err().map(|failure| format!("selection failed: {failure}"));
    let (chosen, why) = picked.unwrap_or((default, String::new()));

    let lab = trial.case.lab;
    let id_map: BTreeMap<_, _> =
        (0..).map(letters).zip(order.iter().map(|entrant| entrant.label().to_owned())).collect();
    let reason = error.as_deref().or(Some(why.as_str()).filter(|why| !why.is_empty()));
    let (job, folder) = (&chosen.rollout.run_id, lab.layout.relative(&chosen.rollout.dir));
    lab.queue.decide(
        "selected",
        reason.unwrap_or("the selector gave no reason"),
        json!({"job": job, "candidates": id_map.len(), "folder": folder}),
    );
    let selection = Selection {
        task_id: trial.case.task.id.clone(),
        mode: trial.mode,
        k: trial.k(),
        chosen_id: id_map
            .iter()
            .find(|(_, label)| *label == chosen.label())
            .map(|(id, _)| id.clone()),
        chosen_label: chosen.label().to_owned(),
        chosen_run_id: chosen.rollout.run_id.clone(),
        chosen_run_dir: lab.layout.relative(&chosen.rollout.dir),
        chosen_is_base: chosen.rollout.is_base(),
        chosen_tree_is_base: chosen.tree == lab.base,
        harness_fingerprint: chosen.tree.fingerprint(),
        outcome: chosen.rollout.result.run.outcome,
        delivered: chosen.rollout.delivered(),
        why,
        n_candidates: id_map.len(),
        evidence: if id_map.is_empty() { "none" } else { "deliverable" }.to_owned(),
        id_map,
        dropped: dropped.iter().map(|entrant| entrant.label().to_owned()).collect(),
        ok: error.is_none(),
        fallback: error.is_some(),
        error,
        trivial,
        votes: labels,
        usd: usage.usd(),
        usage,
        experience: None,
        reflection_error: None,
        library_entry: None,
    };
    Ok((chosen, selection))
}

/// `Greater` if the first is preferred in both orders. What needs no selector is decided without one.
pub async fn compare(trial: &Trial<'_>, name: &str, [a, b]: [Entrant<'_>; 2]) -> Result<Ordering> {
    let delivered = [has_content(a.rollout)?, has_content(b.rollout)?];
    if delivered != [true, true] || a.rollout.delivered_same(b.rollout)? {
        return Ok(delivered[0].cmp(&delivered[1]));
    }
    let votes = vote_in_each(trial, name, vec![vec![a, b], vec![b, a]]).await?;
    let picks = votes.into_iter().map(|vote| Ok(vote.picked.map_err(Error::failed)?.0.label()));
    let picks: Vec<_> = picks.collect::<Result<_>>()?;
    Ok(picks.iter().filter(|pick| **pick == a.label()).count().cmp(&1))
}

/// For one order or two. Stored jobs go by these names.
async fn vote_in_each<'c>(
    trial: &Trial<'_>,
    name: &str,
    orders: Vec<Vec<Entrant<'c>>>,
) -> Result<Vec<Vote<'c>>> {
    let names = [name.to_owned(), format!("{name}-reversed")];
    all(names.iter().zip(orders).map(|(name, order)| vote(trial, name, order))).await
}

/// Two where refinements meet the base: with the bases first and then last, so that all change places.
fn orders(mut pool: Vec<Entrant<'_>>) -> Vec<Vec<Entrant<'_>>> {
    pool.sort_by_key(|entrant| !entrant.rollout.is_base());
    let (bases, finals) = pool.split_at(pool.partition_point(|entrant| entrant.rollout.is_base()));
    let second = (!bases.is_empty() && !finals.is_empty()).then(|| [finals, bases].concat());
    [pool].into_iter().chain(second).collect()
}

/// A selector that names the same place in both orders has shown a liking for the place.
fn went_by_place(votes: &[Vote]) -> bool {
    let place = |vote: &Vote| {
        let (pick, _) = vote.picked.as_ref().ok()?;
        vote.order.iter().position(|entrant| entrant.label() == pick.label())
    };
    matches!(votes, [first, second] if place(first) == place(second))
}

async fn vote<'c>(trial: &Trial<'_>, name: &str, order: Vec<Entrant<'c>>) -> Result<Vote<'c>> {
    let ids: Vec<_> = (0..order.len()).map(letters).collect();
    let mut evidence = Evidence::of_task(trial.case.task, trial.case.inputs.clone());
    for (id, entrant) in ids.iter().zip(&order) {
        evidence.add_anonymous(id, entrant.rollout)?;
        evidence.add_check(id, trial.case.check_of(entrant.rollout));
    }
    trial.case.guard.check_evidence(&evidence).map_err(Error::failed)?;
    evidence.store(&trial.dir().join("selection").join(name))?;
    let request = Request {
        label: format!("select.{name}"),
        role: Role::Selector,
        facts: Facts { ids: ids.clone(), ..trial.facts(&[]) },
        evidence: &evidence,
        editing: None,
        steps_left: CLOSING_STEPS,
        expected: true,
    };
    let mut calls = Vec::new();
    let read = async |answer: Answer| Ok(replies::choice(&answer.reply, &ids));
    let choice = improver::consult(trial, request, &mut calls, read).await?;
    if let Err(failure) = &choice {
        trial.forget(&calls, failure)?;
    }
    let picked = choice.map(|(position, why)| (order[position], why));
    Ok(Vote { order, picked, usage: calls.iter().map(|call| call.usage).sum() })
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
