//! The search of `improve --goal cost`. It cuts every part that may be cut, and puts back those that some
//! task turns out to need. Then the improver looks for further savings.
//!
//! It keeps no state of its own: a resumed command asks for the same jobs again, and finds them stored.

use super::allowance::Limits;
use super::ground::{Ground, unless_stopped};
use super::loss::{Halt, Loss, Trials};
use super::round::{Decision, Ending, Round};
use super::state::{Aim, Climb};
use crate::base::error::Result;
use crate::rollout::LabelKind;

/// A group with a smaller share of the tokens is not worth splitting: to find the part that a task needs, and to find why all tasks suffer.
const LEAST_SHARES: [f64; 2] = [0.04, 0.2];
/// The improver is asked until it offers no edit, or so many in a row have been dropped.
const PATIENCE: usize = 2;
const SHOWN_RUNS: usize = 4;

/// What a ground must also do for this search.
pub trait Cutting: Ground {
    /// The tokens that each part of a harness adds to a request. Only parts that may be cut are listed.
    fn parts(&self, harness: &str) -> Result<Vec<usize>>;

    /// The harness without the parts at these places.
    fn without(&self, harness: &str, parts: &[usize]) -> Result<String>;

    fn names(&self, harness: &str, parts: &[usize]) -> Result<String>;

    fn diff(&self, old: &str, new: &str) -> Result<String>;

    /// Whether so many more rollouts leave time for the verdict.
    fn has_time_for(&self, climb: &Climb, rollouts: usize) -> bool;

    /// Notes how many rollouts have been paid for, so that a later limit leaves room for them.
    fn note(&self, rollouts: usize) -> Result<()>;
}

/// Goes on from the harness that `climb` has come to. A cap leaves the best so far.
pub async fn save(ground: &impl Cutting, mut climb: Climb, limits: &Limits) -> Result<Climb> {
    climb.best = climb.result().unwrap_or(&climb.seed).to_owned();
    climb.checked = None;
    let mut saving = Saving { ground, limits, trials: Trials::new(ground, climb, limits) };
    let searched = saving.search().await;
    ground.note(saving.trials.climb.rollouts)?;
    let ending = match searched {
        Ok(()) => Ending::NoProgress,
        Err(Halt::Limit(ending)) => ending,
        Err(Halt::Stop(stop)) if stop.is_out_of_money() => Ending::Cap,
        Err(Halt::Stop(stop)) => return Err(stop),
    };
    Ok(Climb { ending: Some(ending), ..saving.trials.climb })
}

struct Saving<'a, G> {
    ground: &'a G,
    limits: &'a Limits,
    trials: Trials<'a, G>,
}

impl<G: Cutting> Saving<'_, G> {
    async fn search(&mut self) -> Result<(), Halt> {
        self.cut_parts().await?;
        let mut dropped = 0;
        while dropped < PATIENCE {
            dropped = match self.ask_improver().await? {
                Decision::Kept => 0,
                Decision::NoEdit => break,
                _ => dropped + 1,
            };
        }
        Ok(())
    }

    async fn cut_parts(&mut self) -> Result<(), Halt> {
        let (ground, start) = (self.ground, self.trials.start.clone());
        let tokens = ground.parts(&start)?;
        let share = |group: &[usize]| {
            group.iter().map(|part| tokens[*part]).sum::<usize>() as f64
                / tokens.iter().sum::<usize>() as f64
        };
        let (mut groups, mut cut) = (vec![Vec::from_iter(0..tokens.len())], Vec::new());
        while let Some(mut group) = groups.pop() {
            if group.is_empty() {
                continue;
            }
            let mut round = self.begin("the harness may not need all its parts")?;
            round.edit = format!("left out {}", ground.names(&start, &group)?);
            let candidate = ground.without(&start, &[&cut[..], &group].concat())?;
            match self.settle(round, &candidate, false).await? {
                None => cut.append(&mut group),
                Some(Loss::Fault) => return Ok(()),
                Some(Loss::Task(task)) => {
                    let (mut spare, mut needed) = (cut.clone(), &group[..]);
                    while needed.len() > 1
                        && share(needed) > LEAST_SHARES[0]
                        && self.trials.can_spare_a_vote()
                    {
                        let (first, second) = needed.split_at(needed.len() / 2);
                        let without = [&spare[..], first].concat();
                        match self
                            .trials
                            .still_does(&ground.without(&start, &without)?, &task)
                            .await?
                        {
                            true => (spare, needed) = (without, second),
                            false => needed = first,
                        }
                    }
                    groups.push(
                        group.iter().copied().filter(|part| !needed.contains(part)).collect(),
                    );
                }
                Some(Loss::Overall | Loss::NoSaving)
                    if group.len() > 1 && share(&group) > LEAST_SHARES[1] =>
                {
                    groups.extend([group.split_off(group.len() / 2), group]);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    async fn ask_improver(&mut self) -> Result<Decision, Halt> {
        let mut round = self.begin("a task could take fewer tokens")?;
        let targets = self.trials.examples(SHOWN_RUNS).await?;
        let climb = &mut self.trials.climb;
        let (number, rounds_before, start) = (round.number, climb.rounds.len(), climb.best.clone());
        let aim = Aim {
            number,
            start,
            cause: None,
            targets,
            history: Vec::new(),
            rounds_before,
            rollouts: 0,
        };
        let label = LabelKind::Saving.numbered(number);
        let harness =
            match unless_stopped(self.ground.edit(&climb.with_history(&aim), label, &[]).await)? {
                Ok(edit) => {
                    climb.book(0, edit.usage);
                    round.edit = edit.notes;
                    edit.harness
                }
                Err(fault) => {
                    climb
                        .faults
                        .extend(aim.targets.first().map(|it| (it.task.clone(), fault.clone())));
                    round.edit = fault;
                    Err(Decision::Fault)
                }
            };
        match harness {
            Ok(harness) => drop(self.settle(round, &harness, true).await?),
            Err(decision) => self.end(Round { decision, ..round }),
        }
        Ok(self.trials.climb.rounds[rounds_before].decision)
    }

    fn begin(&self, cause: &str) -> Result<Round, Halt> {
        self.ground.note(self.trials.climb.rollouts)?;
        let rounds = self.trials.climb.rounds.len();
        if self.limits.rounds.is_some_and(|most| rounds >= most) {
            return Err(Halt::Limit(Ending::Rounds));
        }
        if !self.ground.has_time_for(&self.trials.climb, self.trials.usual_rollouts()) {
            return Err(Halt::Limit(Ending::Cap));
        }
        self.trials.require_room_for(&self.trials.climb.best)?;
        Ok(Round { number: rounds + 1, cause: cause.to_owned(), ..Round::default() })
    }

    /// Makes the candidate the best harness, unless it is found to lose something.
    async fn settle(
        &mut self,
        mut round: Round,
        candidate: &str,
        must_save: bool,
    ) -> Result<Option<Loss>, Halt> {
        round.diff = self.ground.diff(&self.trials.climb.best, candidate)?;
        let loss = self.trials.loss_of(candidate, must_save).await?;
        (round.gate, round.harness) = (self.trials.score(candidate), Some(candidate.to_owned()));
        round.decision = match loss {
            None => Decision::Kept,
            Some(Loss::Task(_) | Loss::Overall) => Decision::Gated,
            Some(Loss::NoSaving) => Decision::NoSaving,
            Some(Loss::Fault) => Decision::Fault,
        };
        if loss.is_none() {
            candidate.clone_into(&mut self.trials.climb.best);
        }
        self.end(round);
        Ok(loss)
    }

    fn end(&mut self, mut round: Round) {
        (round.rollouts, round.cost) = std::mem::take(&mut self.trials.climb.unbooked);
        self.ground.announce(&round);
        self.trials.climb.rounds.push(round);
    }
}
