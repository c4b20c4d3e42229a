//! Plain rollouts of two harnesses on the same tasks, side by side.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::Study;
use super::harness::Harness;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::gateway::model::Spend;
use crate::method::recipe::Recipe;
use crate::rollout::{Draw, FrozenTask, LabelKind, many};
use crate::runtime::JobCount;
use crate::tasks::{Task, shuffle};

/// The tasks that an evaluation runs.
pub struct Sample<'a> {
    pub tasks: Vec<&'a Task>,
    /// Whether neither harness has learned from any of the tasks.
    pub held_out: bool,
    /// The ids of the tasks that a harness has learned from, or that repeat another task.
    pub left_out: Vec<String>,
}

impl<'a> Sample<'a> {
    /// Each task comes with its fingerprint. Tasks that a harness came from are run only if there is no other.
    pub fn of(tasks: &[(&'a Task, String)], arms: [&Harness; 2]) -> Self {
        let is_new =
            |fingerprint: &String| arms.iter().all(|arm| !arm.has_learned_from(fingerprint));
        let (held_out, mut seen) =
            (tasks.iter().any(|(_, fingerprint)| is_new(fingerprint)), BTreeSet::new());
        let (kept, left_out): (Vec<_>, Vec<_>) = tasks.iter().partition(|(_, fingerprint)| {
            is_new(fingerprint) == held_out && seen.insert(fingerprint)
        });
        let mut tasks: Vec<_> = kept.into_iter().map(|(task, _)| *task).collect();
        // If a cap ends it early, the tasks that were done are of all domains.
        tasks.sort_by_key(|task| &task.id);
        shuffle::with_text(&mut tasks, "evaluation");
        let left_out = left_out.into_iter().map(|(task, _)| task.id.clone()).collect();
        Self { tasks, held_out, left_out }
    }
}

/// One rollout of each harness on one task. In each pair of values, the harness under test is the first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub task: String,
    pub domain: String,
    pub scores: [f64; 2],
    pub usage: [Spend; 2],
    /// Whether the scores say only which one the selector preferred.
    pub is_blind: bool,
    pub rollouts: [PathBuf; 2],
}

pub struct Evaluation<'a> {
    pub sample: Sample<'a>,
    pub repeats: usize,
    /// Sorted by task.
    pub pairs: Vec<Pair>,
    /// The id of each task that met a fault, with the fault.
    pub unscored: Vec<(String, String)>,
    /// What ended it before all pairs were done.
    pub stop: Option<Error>,
}

/// `study` must have the layout of evaluations. `recipe` is for tasks that are compared blind.
pub async fn evaluate<'a>(
    study: &Study<'_>,
    recipe: &Recipe,
    arms: [&Harness; 2],
    sample: Sample<'a>,
    repeats: usize,
) -> Evaluation<'a> {
    let (rollouts, judge) = (study.rollouts(), study.judge());
    let jobs = |task: &Task| JobCount {
        rollouts: 2,
        improver_calls: if judge.can_score(task) { 0 } else { 2 },
    };
    let (mut pairs, mut unscored, mut stop) = (Vec::new(), Vec::new(), None);
    // Another task tells more than another repeat, so each repeat goes through them all.
    for repeat in 1..=repeats {
        let batch = rollouts
            .for_each(&sample.tasks, jobs, async |position, task| {
                // Neither arm is always the first to start.
                let is_swapped = (position + repeat) % 2 == 0;
                pair(study, recipe, task, arms, repeat, is_swapped).await
            })
            .await;
        pairs.extend(batch.done.into_iter().map(|(_, pair)| pair));
        for (task, fault) in batch.faults {
            console::warn(format!("{} has no score: {}", task.id, fault.with_hint()));
            unscored.push((task.id.clone(), fault.message));
        }
        stop = stop.or(batch.stop);
    }
    pairs.sort_by(|a, b| a.task.cmp(&b.task));
    unscored.sort();
    Evaluation { sample, repeats, pairs, unscored, stop }
}

async fn pair(
    study: &Study<'_>,
    recipe: &Recipe,
    task: &FrozenTask<'_>,
    arms: [&Harness; 2],
    repeat: usize,
    is_swapped: bool,
) -> Result<Pair> {
    let judge = study.judge();
    let run = async |arm: usize| {
        // The labels differ, so that the same harness in both arms is drawn twice.
        let label = [LabelKind::Harness, LabelKind::Against][arm].numbered(repeat);
        let draw = Draw::new(study.layout.scope(&task.id), label);
        let rollout = study.rollouts().run(task, &arms[arm].tree, &draw).await?;
        let score = match judge.can_score(task) {
            true => Some(judge.score(task, &draw, &rollout).await?.fraction()),
            false => None,
        };
        Ok((rollout, score))
    };
    let order = if is_swapped { [1, 0] } else { [0, 1] };
    let results = many::all(order.map(run)).await?;
    let [(ours, our_score), (theirs, their_score)] = order.map(|position| &results[position]);
    let scores = match our_score.zip(*their_score) {
        Some(scores) => scores.into(),
        None => match study.improver(recipe).compare(task, repeat, [ours, theirs]).await? {
            Ordering::Greater => [1.0, 0.0],
            Ordering::Equal => [0.5, 0.5],
            Ordering::Less => [0.0, 1.0],
        },
    };
    Ok(Pair {
        task: task.id.clone(),
        domain: task.domain.clone(),
        scores,
        usage: [ours.usage, theirs.usage],
        is_blind: our_score.is_none(),
        rollouts: [ours, theirs].map(|rollout| study.layout.relative(&rollout.dir)),
    })
}
