//! Chooses what the next round is to do, or finds that there is to be none.

use itertools::Itertools;

use super::allowance::Limits;
use super::ground::Ground;
use super::round::{Decision, Ending};
use super::state::{Aim, Cause, Climb};
use super::surveying::{self, unexplored};
use crate::base::error::Result;
use crate::base::stats::mean;

/// The climb ends when so many rounds in a row have kept nothing, or twice as many have not raised the gate's mean.
const PATIENCE: usize = 9;
/// The most rounds that are aimed at one task.
const MAX_TRIES: usize = 3;
/// How many tasks are run in the first search for failures, and in each later one.
const FIRST_SURVEY: usize = 12;
const SURVEY: usize = 8;
/// The most tasks that one round is aimed at.
const MAX_TARGETS: usize = 3;
/// A round shortens the harness after so many have added to it, and at the end after a third as many.
const KEPT_BETWEEN_CUTS: usize = 6;
/// A seed with more characters than these is worth shortening as it is.
const LONG_SEED: usize = 2_000;

pub async fn next(
    ground: &impl Ground,
    climb: &mut Climb,
    limits: &Limits,
) -> Result<Result<Aim, Ending>> {
    let mut has_surveyed = false;
    loop {
        if limits
            .rounds
            .is_some_and(|most| climb.rounds.len() + climb.pending.len() - climb.forgiven >= most)
        {
            return Ok(Err(Ending::Rounds));
        } else if fruitless(climb) + climb.pending.len() >= PATIENCE
            || climb.begun().saturating_sub(climb.peak.1) > 2 * PATIENCE
        {
            return Ok(Err(Ending::NoProgress));
        } else if !ground.affords_round(climb) {
            return Ok(Err(Ending::Cap));
        }
        let is_failing = |task: &String| climb.standings.get(task).is_some_and(|it| it.is_failing);
        let (has_failures, rollouts) =
            (climb.learn.iter().any(is_failing), limits.for_round(climb));
        if has_failures && rollouts.is_none() {
            return Ok(Err(Ending::Rollouts));
        }
        surveying::group(ground, climb).await?;
        let (failures, unseen) = (most_promising(climb), unexplored(climb));
        let is_cut_due = kept_since_cut(climb) >= KEPT_BETWEEN_CUTS;
        match (failures.first(), rollouts) {
            (_, Some(rollouts)) if is_cut_due && climb.pending.is_empty() => {
                return Ok(Ok(cutting(climb, rollouts)));
            }
            (Some(lead), Some(_)) if is_in_doubt(climb, lead) && limits.spare(climb) >= 2 => {
                let doubtful = failures.iter().filter(|task| is_in_doubt(climb, task)).take(2);
                // The next gate would wait for this rollout, which can run beside these.
                let overtaken = climb.pending.first().and_then(|it| it.overtaken_lead(&climb.best));
                let overtaken = overtaken.filter(|task| climb.standings[*task].fresh == 0);
                let doubtful = doubtful.chain(overtaken).take(limits.spare(climb));
                let doubtful = Vec::from_iter(doubtful.cloned());
                surveying::draw(ground, climb, &doubtful).await?;
            }
            (Some(_), Some(rollouts)) => return Ok(Ok(mending(climb, &failures, rollouts))),
            // The rounds under way may mend more than their own tasks, so only one survey runs beside them.
            (None, _) if !climb.pending.is_empty() && (has_surveyed || unseen.is_empty()) => {
                return Ok(Err(Ending::NoFailures));
            }
            (None, _) if !unseen.is_empty() => {
                let most = if climb.standings.is_empty() { FIRST_SURVEY } else { SURVEY };
                // Before any round, the last rollouts can at least show that there is no room.
                let least = usize::from(climb.begun() == 0 && limits.left(climb) > 0);
                let count = most.min(unseen.len()).min(limits.spare(climb).div_ceil(2).max(least));
                if count == 0 {
                    return Ok(Err(Ending::Rollouts));
                }
                surveying::draw(ground, climb, &unseen[..count]).await?;
                has_surveyed = true;
            }
            // The gate's tasks may have room where the others have none.
            (None, _)
                if climb.rounds.is_empty() && climb.faults.is_empty() && !climb.gate.is_empty() =>
            {
                let gate = std::mem::take(&mut climb.gate);
                climb.learn.extend(gate);
            }
            (None, Some(rollouts)) if is_worth_a_last_cut(ground, climb)? => {
                return Ok(Ok(cutting(climb, rollouts)));
            }
            _ => {
                return Ok(Err(if has_failures { Ending::NoProgress } else { Ending::NoFailures }));
            }
        }
    }
}

/// How many rounds have passed since one was kept. One that brought no edit at all counts three times.
fn fruitless(climb: &Climb) -> usize {
    let since = climb.rounds.iter().rev().take_while(|round| round.decision != Decision::Kept);
    since
        .map(|round| match round.decision {
            Decision::Fault | Decision::Needless => 0,
            Decision::NoEdit | Decision::Invalid | Decision::Leaked => 3,
            _ => 1,
        })
        .sum()
}

/// The failing tasks of the cause that promises most, those that were tried least first.
fn most_promising(climb: &Climb) -> Vec<String> {
    let is_taken = |task: &String, cause: usize| {
        // One round is enough for a cause, unless a round has missed it or its tasks only share a symptom.
        let is_alone = matches!(climb.causes[cause], Cause { symptom: None, misses: 0, .. });
        let mut mending =
            climb.pending.iter().filter_map(|aim| Some((aim.cause.as_ref()?.0, &aim.targets)));
        mending.any(|(other, targets)| {
            targets.iter().any(|it| it.task == *task) || is_alone && other == cause
        })
    };
    let open = climb.learn.iter().filter_map(|task| {
        let standing =
            climb.standings.get(task).filter(|it| it.is_failing && it.tries < MAX_TRIES)?;
        let cause = standing
            .cause
            .filter(|cause| !is_taken(task, *cause) && !climb.faults.contains_key(task))?;
        Some((cause, (task, standing)))
    });
    let by_cause = open.into_group_map().into_iter().sorted_by_key(|(cause, _)| *cause);
    let promises = by_cause.map(|(cause, tasks)| {
        let (cause, room) =
            (&climb.causes[cause], tasks.iter().map(|(_, it)| 1.0 - it.mean).sum::<f64>());
        (room * f64::from(cause.promise) * 0.6_f64.powi(cause.misses as i32), tasks)
    });
    let (_, tasks) = promises.rev().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let tasks = tasks
        .into_iter()
        .sorted_by(|a, b| a.1.tries.cmp(&b.1.tries).then(a.1.mean.total_cmp(&b.1.mean)));
    tasks.map(|(task, _)| task.clone()).collect()
}

/// Whether a failure may be gone by now, or may have been bad luck. That is likely where most tasks pass.
fn is_in_doubt(climb: &Climb, task: &str) -> bool {
    let (standing, usual) =
        (&climb.standings[task], mean(climb.standings.values().map(|it| it.mean)));
    standing.fresh == 0 || standing.weight <= 1.0 && usual.is_some_and(|usual| usual >= 0.5)
}

fn aim(climb: &Climb, rollouts: usize) -> Aim {
    Aim {
        number: climb.rounds.len() + climb.pending.len() + 1,
        start: climb.best.clone(),
        cause: None,
        targets: Vec::new(),
        history: Vec::new(),
        rounds_before: climb.rounds.len(),
        rollouts,
    }
}

fn mending(climb: &Climb, failures: &[String], rollouts: usize) -> Aim {
    let cause =
        climb.standings[&failures[0]].cause.map(|place| (place, climb.causes[place].clone()));
    let targets = failures.iter().take(MAX_TARGETS).map(|task| climb.target(task)).collect();
    Aim { cause, targets, ..aim(climb, rollouts) }
}

/// A shorter harness must still do the tasks that the kept edits have mended.
fn cutting(climb: &Climb, rollouts: usize) -> Aim {
    let mended = climb.kept().filter_map(|round| round.task.as_ref()).unique();
    Aim { targets: mended.map(|task| climb.target(task)).collect(), ..aim(climb, rollouts) }
}

fn kept_since_cut(climb: &Climb) -> usize {
    let since = climb.rounds.iter().rev().take_while(|round| round.task.is_some());
    since.filter(|round| round.decision == Decision::Kept).count()
}

fn is_worth_a_last_cut(ground: &impl Ground, climb: &Climb) -> Result<bool> {
    let least = if ground.size(&climb.seed)? > LONG_SEED { 1 } else { KEPT_BETWEEN_CUTS / 3 };
    Ok(kept_since_cut(climb) >= least)
}
