//! Finds the tasks that the best harness fails, and groups them by cause.

use futures::future::join;
use itertools::Itertools;

use super::ground::{Ground, each, unless_stopped};
use super::state::{Cause, Climb};
use crate::base::error::Result;
use crate::gateway::model::Spend;
use crate::rollout::LabelKind;

/// The promise of a cause that no model has judged.
const USUAL_PROMISE: u8 = 3;
/// The most failures that one diagnosis reads.
const MAX_DIAGNOSED: usize = 16;

/// Runs the best harness once more on each of `tasks`.
pub async fn draw(ground: &impl Ground, climb: &mut Climb, tasks: &[String]) -> Result<()> {
    draw_beside(ground, climb, tasks, async { Ok(()) }).await
}

/// Like [`draw`], while other `work` shares the slots.
pub async fn draw_beside<T>(
    ground: &impl Ground,
    climb: &mut Climb,
    tasks: &[String],
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    // The seed's rollouts are shared with other runs.
    let kind = if climb.best == climb.seed { LabelKind::Base } else { LabelKind::Against };
    let draws = Vec::from_iter(tasks.iter().map(|task| kind.numbered(climb.next_draw(task))));
    let runs =
        tasks.iter().zip(draws).map(|(task, draw)| ground.run(task, &climb.best, draw, None));
    let (samples, done) = join(each(runs), work).await;
    for (task, sample) in tasks.iter().zip(samples?) {
        match sample {
            Ok(sample) => {
                climb.book(1, sample.usage);
                climb.add(task, sample);
            }
            Err(fault) => {
                // The next command asks for the same draw, and finds the rollout if only its check had failed.
                climb.draws.entry(task.clone()).and_modify(|draws| *draws -= 1);
                climb.book(1, Spend::default());
                climb.lost += 1;
                climb.faults.insert(task.clone(), fault);
            }
        }
    }
    done
}

/// The tasks on which another rollout may show a failure, the likeliest first. The seed gets two tries at
/// each, since it may pass by luck.
pub fn unexplored(climb: &Climb) -> Vec<String> {
    let wanted = if climb.best == climb.seed { 2 } else { 1 };
    let open = climb.learn.iter().filter(|task| !climb.faults.contains_key(*task));
    let (seen, unseen): (Vec<_>, Vec<_>) =
        open.partition(|task| climb.standings.contains_key(*task));
    let seen = seen.into_iter().map(|task| (task, &climb.standings[task]));
    let stale = seen.filter(|(_, standing)| !standing.is_failing && standing.fresh < wanted);
    let stale = stale.sorted_by(|a, b| a.1.mean.total_cmp(&b.1.mean)).map(|(task, _)| task);
    unseen.into_iter().chain(stale).cloned().collect()
}

/// Gives each failure a cause: the one that the improver names, or else that of the failures with its symptom.
pub async fn group(ground: &impl Ground, climb: &mut Climb) -> Result<()> {
    let lacks_cause = |task: &&String| {
        climb.standings.get(*task).is_some_and(|it| it.is_failing && it.cause.is_none())
    };
    let tasks = Vec::from_iter(climb.learn.iter().filter(lacks_cause).cloned());
    // One failure alone is worth no call: its editors will read it anyway.
    for tasks in tasks.chunks(MAX_DIAGNOSED).filter(|tasks| tasks.len() > 1) {
        let failures =
            Vec::from_iter(tasks.iter().map(|task| (task.as_str(), &climb.standings[task].latest)));
        let known = Vec::from_iter(climb.causes.iter().filter(|cause| cause.symptom.is_none()));
        let (groups, usage) =
            unless_stopped(ground.diagnose(&climb.best, &failures, &known).await)?
                .unwrap_or_default();
        climb.book(0, usage);
        for group in groups {
            let cause =
                Cause { name: group.name, promise: group.promise, symptom: None, misses: 0 };
            group.tasks.iter().for_each(|task| assign(climb, task, &cause));
        }
    }
    for task in &tasks {
        let symptom = Some(climb.standings[task].latest.symptom.clone());
        assign(
            climb,
            task,
            &Cause {
                name: format!("failures like that on {task}"),
                promise: USUAL_PROMISE,
                symptom,
                misses: 0,
            },
        );
    }
    Ok(())
}

/// Gives a task that has no cause this one, or the known one that is the same.
fn assign(climb: &mut Climb, task: &str, cause: &Cause) {
    let Some(standing) = climb.standings.get_mut(task).filter(|it| it.cause.is_none()) else {
        return;
    };
    let is_same = |known: &Cause| match &cause.symptom {
        Some(_) => known.symptom == cause.symptom,
        None => known.name.eq_ignore_ascii_case(&cause.name),
    };
    standing.cause = Some(climb.causes.iter().position(is_same).unwrap_or_else(|| {
        climb.causes.push(cause.clone());
        climb.causes.len() - 1
    }));
}
