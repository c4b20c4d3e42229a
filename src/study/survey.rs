//! Base rollouts, to find the tasks on which there is something to learn.

use futures::{StreamExt, stream};

use crate::bench::Task;
use crate::console;
use crate::error::Result;
use crate::judge::Judge;
use crate::method::plain::Plain;
use crate::method::{Lab, Rollout, sweep};
use crate::model::Model;
use crate::store::layout::Mode;

/// A judge seldom gives full marks, even to work that lacks nothing.
const CEILING: f64 = 0.95;

/// What the base runs of one task show.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Room {
    /// They passed, or without a score they agree.
    None,
    /// One run, and nothing to score it by.
    Unknown,
    Disagree,
    /// By how much they fall short, on average.
    Fail(f64),
}

/// Leaves out the tasks that met a fault.
pub async fn survey<'t>(
    lab: &Lab<'_>,
    judge: Option<&Model>,
    tasks: &[&'t Task],
    runs: usize,
) -> Result<Vec<(&'t Task, Room)>> {
    let judge = Judge::within(lab, judge);
    let room = async |task: &Task| -> Result<Room> {
        let inputs = sweep::freeze(lab, task)?;
        let (plain, mut rollouts, mut scores) =
            (Plain::new(lab, task, &inputs), Vec::new(), Vec::new());
        for number in 1..=runs {
            let rollout = plain.roll_out_base(number).await?;
            if judge.can_score(task) || !rollout.delivered() {
                scores.push(judge.score_rollout(task, Mode::Parallel, &rollout).await?.fraction());
            }
            rollouts.push(rollout);
        }
        Ok(if scores.iter().any(|score| *score < CEILING) {
            Room::Fail(1.0 - scores.iter().sum::<f64>() / scores.len() as f64)
        } else if !scores.is_empty() {
            Room::None
        } else if let [first, others @ ..] = rollouts.as_slice()
            && !others.is_empty()
        {
            let agreements = others.iter().map(|other| Rollout::delivered_same(first, other));
            if agreements.collect::<Result<Vec<_>>>()?.contains(&false) {
                Room::Disagree
            } else {
                Room::None
            }
        } else {
            Room::Unknown
        })
    };
    lab.queue.expect(runs * tasks.len());
    let work = stream::iter(tasks).map(async |task| (*task, room(task).await));
    let mut found = Vec::new();
    for (task, result) in work.buffered(2 * lab.queue.width()).collect::<Vec<_>>().await {
        match result {
            Ok(room) => found.push((task, room)),
            Err(error) if error.ends_run() => return Err(error),
            Err(error) => console::warn(format!("{} is left out: {}", task.id, error.with_hint())),
        }
    }
    Ok(found)
}
