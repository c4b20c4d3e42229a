//! Base rollouts, to find the tasks on which there is something to learn.

use std::collections::BTreeMap;

use super::context::Study;
use crate::base::console;
use crate::base::error::Result;
use crate::rollout::{Draw, FrozenTask};
use crate::runtime::JobCount;
use crate::tasks::Task;

/// A judge seldom gives full marks, even to work that lacks nothing.
const CEILING: f64 = 0.95;

/// What the base runs of one task show.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Headroom {
    /// They passed, or they have no score and agree.
    None,
    /// There is one run, and nothing to score it by.
    Unknown,
    /// They have no score, and delivered different work.
    Disagree,
    /// They fall short of full marks by this much, on average.
    Fail(f64),
}

/// The fault of each task that met one, by its id.
pub type Faults = BTreeMap<String, String>;

/// Runs the seed once or twice on each task. Tasks that meet a fault are left out, and added to `faults`.
pub async fn survey<'t>(
    study: &Study<'_>,
    tasks: &[&'t Task],
    runs: usize,
    faults: &mut Faults,
) -> Result<Vec<(&'t Task, Headroom)>> {
    let jobs = |_: &Task| JobCount { rollouts: runs, improver_calls: 0 };
    let batch = study
        .rollouts()
        .for_each(tasks, jobs, async |_, task| headroom(study, task, runs).await)
        .await;
    for (task, fault) in batch.faults {
        console::warn(format!("{} is left out: {}", task.id, fault.with_hint()));
        faults.insert(task.id.clone(), fault.message);
    }
    batch.stop.map_or(Ok(batch.done), Err)
}

async fn headroom(study: &Study<'_>, task: &FrozenTask<'_>, runs: usize) -> Result<Headroom> {
    let (judge, mut rollouts, mut scores) = (study.judge(), Vec::new(), Vec::new());
    for number in 1..=runs {
        let draw = Draw::base(study.layout, &task.id, number);
        let rollout = study.rollouts().run(task, &study.setup.seed.tree, &draw).await?;
        if judge.can_score(task) || !rollout.delivered() {
            scores.push(judge.score(task, &draw, &rollout).await?.fraction());
        }
        rollouts.push(rollout);
    }
    Ok(match rollouts.as_slice() {
        _ if scores.iter().any(|score| *score < CEILING) => {
            Headroom::Fail(1.0 - scores.iter().sum::<f64>() / scores.len() as f64)
        }
        _ if !scores.is_empty() => Headroom::None,
        [first, second, ..] if first.delivered_same(second)? => Headroom::None,
        [_, _, ..] => Headroom::Disagree,
        _ => Headroom::Unknown,
    })
}
