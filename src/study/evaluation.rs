//! Plain rollouts of two harnesses on the same tasks, side by side.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use futures::future::join;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::Harness;
use crate::bench::{Task, shuffle};
use crate::console;
use crate::error::{Error, Result};
use crate::judge::Judge;
use crate::method::plain::Plain;
use crate::method::{Lab, Rollout, sweep};
use crate::model::{Model, Spend};
use crate::queue::Plan;
use crate::store::layout::Mode;

/// The tasks that an evaluation runs.
pub struct Sample<'a> {
    pub tasks: Vec<&'a Task>,
    /// Neither harness has learned from any of them.
    pub held_out: bool,
    /// The ids of those that one of them learned from, or that are here under another id too.
    pub left_out: Vec<String>,
}

impl<'a> Sample<'a> {
    /// Each task comes with its fingerprint. Tasks that a harness came from are run only if there is no other.
    pub fn of(tasks: &[(&'a Task, String)], arms: [&Harness; 2]) -> Self {
        let is_new = |fingerprint: &String| {
            arms.iter().all(|arm| !arm.ancestry.tasks.contains_key(fingerprint))
        };
        let (held_out, mut seen) =
            (tasks.iter().any(|(_, fingerprint)| is_new(fingerprint)), BTreeSet::new());
        let (kept, left_out): (Vec<_>, Vec<_>) = tasks.iter().partition(|(_, fingerprint)| {
            is_new(fingerprint) == held_out && seen.insert(fingerprint)
        });
        let mut tasks: Vec<_> = kept.into_iter().map(|(task, _)| *task).collect();
        // If a cap ends it early, the tasks that were done are of all domains.
        tasks.sort_by_key(|task| &task.id);
        shuffle::with_text(&mut tasks, "evaluation");
        Self {
            tasks,
            held_out,
            left_out: left_out.into_iter().map(|(task, _)| task.id.clone()).collect(),
        }
    }
}

/// One rollout of each harness on one task. In each pair of values, the harness under test is the first.
#[derive(Serialize)]
pub struct Pair {
    pub task: String,
    pub domain: String,
    pub scores: [f64; 2],
    pub usage: [Spend; 2],
    /// The scores say only which one the selector preferred.
    pub is_blind: bool,
    pub rollouts: [std::path::PathBuf; 2],
}

pub struct Evaluation {
    pub pairs: Vec<Pair>,
    /// Each with its task, and the fault that left it without a score.
    pub unscored: Vec<(String, String)>,
    /// What ended it before all pairs were done.
    pub stop: Option<Error>,
}

/// `lab` has the layout of evaluations.
pub async fn evaluate(
    lab: &Lab<'_>,
    judge: Option<&Model>,
    arms: [&Harness; 2],
    tasks: &[&Task],
    repeats: usize,
) -> Evaluation {
    let judge = Judge::within(lab, judge);
    let mut evaluation = Evaluation { pairs: Vec::new(), unscored: Vec::new(), stop: None };
    // Another task tells more than another repeat, so each round goes through them all.
    for repeat in 1..=repeats {
        for task in tasks {
            let improver_calls = if judge.can_score(task) { 0 } else { 2 };
            lab.queue.plan(&task.id, Plan { rollouts: 2, improver_calls });
        }
        let work = stream::iter(tasks.iter().enumerate()).map(async |(position, task)| {
            lab.queue.admit(&task.id, tasks.len() - position).await;
            let is_swapped = (position + repeat) % 2 == 0;
            let pair = pair(lab, &judge, task, arms, repeat, is_swapped).await;
            let is_stopped = pair.as_ref().is_err_and(Error::ends_run);
            lab.queue.dismiss(&task.id, (!is_stopped).then_some(pair.is_ok()));
            (task, pair)
        });
        for (task, result) in work.buffer_unordered(lab.queue.width()).collect::<Vec<_>>().await {
            match result {
                Ok(pair) => evaluation.pairs.push(pair),
                Err(error) if error.ends_run() => evaluation.stop = evaluation.stop.or(Some(error)),
                Err(error) => {
                    console::warn(format!("{} has no score: {}", task.id, error.with_hint()));
                    evaluation.unscored.push((task.id.clone(), error.message));
                }
            }
        }
    }
    evaluation.pairs.sort_by(|a, b| a.task.cmp(&b.task));
    evaluation.unscored.sort();
    evaluation
}

async fn pair(
    lab: &Lab<'_>,
    judge: &Judge<'_>,
    task: &Task,
    arms: [&Harness; 2],
    repeat: usize,
    is_swapped: bool,
) -> Result<Pair> {
    let inputs = sweep::freeze(lab, task)?;
    let plain = Plain::new(lab, task, &inputs);
    let run = async |arm: usize| -> Result<(Rollout, Option<f64>)> {
        // The labels differ, so that the same harness in both arms is drawn twice.
        let rollout = plain
            .roll_out(&format!("{}{repeat}", ["harness", "against"][arm]), &arms[arm].tree)
            .await?;
        let score = match judge.can_score(task) {
            true => Some(judge.score_rollout(task, Mode::Parallel, &rollout).await?.fraction()),
            false => None,
        };
        Ok((rollout, score))
    };
    // Neither arm is always the first to start.
    let (first, second) = join(run(usize::from(is_swapped)), run(usize::from(!is_swapped))).await;
    let ((ours, our_score), (theirs, their_score)) = match (first, second) {
        (Err(error), _) | (_, Err(error)) if error.ends_run() => return Err(error),
        (first, second) if is_swapped => (second?, first?),
        (first, second) => (first?, second?),
    };
    let scores = match our_score.zip(their_score) {
        Some(scores) => scores.into(),
        None => match plain.compare(&format!("pair{repeat}"), [&ours, &theirs]).await? {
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
        rollouts: [&ours, &theirs].map(|rollout| lab.layout.relative(&rollout.dir)),
    })
}
