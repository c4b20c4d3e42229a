//! The rounds. Several are proposed side by side, and each is gated in its turn against the best so far.
//! Only this loop changes what the climb knows, so the result does not depend on which job ends first.

use super::aiming;
use super::allowance::Limits;
use super::attempt::{self, Attempt};
use super::gate;
use super::ground::Ground;
use super::lanes::Lanes;
use super::round::{Decision, Round};
use super::state::{Aim, Climb};
use crate::base::error::Result;

/// Goes on until no more rounds are to be begun, and notes why.
pub async fn climb(ground: &impl Ground, climb: &mut Climb, limits: &Limits) -> Result<()> {
    let (mut lanes, attempt) = (Lanes::new(), |aim: Aim| attempt::make(ground, aim, limits));
    climb.pending.iter().for_each(|aim| lanes.begin(attempt(climb.with_history(aim))));
    let result = async {
        loop {
            while climb.pending.len() < limits.window {
                match lanes.beside(aiming::next(ground, climb, limits)).await? {
                    Ok(aim) => {
                        lanes.begin(attempt(climb.with_history(&aim)));
                        climb.pending.push(aim);
                        ground.store(climb)?;
                    }
                    Err(ending) if climb.pending.is_empty() => {
                        climb.ending = Some(ending);
                        return Ok(());
                    }
                    Err(_) => break,
                }
            }
            let made = lanes.oldest().await.expect("a round is under way")?;
            let round = lanes.beside(settle(ground, climb, limits, made)).await?;
            ground.announce(&round);
            climb.rounds.push(round);
            ground.store(climb)?;
        }
    };
    let result = result.await;
    // After a stop, the jobs that are running have been paid for, and may finish.
    while lanes.oldest().await.is_some() {}
    result
}

/// Decides on the oldest round that is under way.
async fn settle(
    ground: &impl Ground,
    climb: &mut Climb,
    limits: &Limits,
    made: Attempt,
) -> Result<Round> {
    let aim = climb.pending.remove(0);
    climb.book(made.rollouts, made.usage);
    let (task, cause) = match &aim.cause {
        Some((_, cause)) => (Some(aim.targets[0].task.clone()), cause.name.clone()),
        None => (None, "the harness could be shorter".to_owned()),
    };
    let mut round = Round {
        number: aim.number,
        cause,
        task,
        edit: made.notes,
        diff: made.diff,
        also_failed: made.also_failed,
        ..Round::default()
    };
    round.decision = match made.candidate {
        Ok(candidate) => gate::decide(ground, climb, limits, (&aim, candidate), &mut round).await?,
        Err(decision) => decision,
    };
    if let Some(((place, _), task)) = aim.cause.as_ref().zip(round.task.as_ref()) {
        match round.decision {
            Decision::Fault => drop(climb.faults.insert(task.clone(), round.edit.clone())),
            Decision::Kept | Decision::Needless | Decision::Conflict => {}
            _ => climb.causes[*place].misses += 1,
        }
        let is_tried = round.decision != Decision::Fault;
        climb.standings.entry(task.clone()).and_modify(|it| it.tries += usize::from(is_tried));
    }
    if round.decision == Decision::Fault {
        climb.lost += made.rollouts;
    }
    (round.rollouts, round.cost) = std::mem::take(&mut climb.unbooked);
    Ok(round)
}

/// Holds the best harness against the seed, which is always a candidate.
pub async fn conclude(ground: &impl Ground, climb: &mut Climb, limits: &Limits) -> Result<()> {
    if climb.best != climb.seed
        && climb.checked.as_ref().is_none_or(|(harness, _)| *harness != climb.best)
    {
        let faults = climb.faults.len();
        let has_led = gate::beats_seed(ground, climb, limits).await?;
        // A lead that faults have left untested is tested again by the next command.
        climb.checked =
            (!has_led || climb.faults.len() == faults).then(|| (climb.best.clone(), has_led));
    }
    Ok(())
}
