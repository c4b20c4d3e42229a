//! Looks for what a cheaper candidate loses. It is held against the harness that the search began with, so
//! that small losses do not add up, and on every task, since a rule may matter to only a few.

use std::collections::HashMap;

use itertools::Itertools;

use super::allowance::Limits;
use super::ground::{Ground, each};
use super::lead::Lead;
use super::round::{Ending, GateScore};
use super::standing::{Sample, Standing};
use super::state::{Climb, Target};
use crate::base::error::Error;
use crate::base::stats::{margin, mean};
use crate::rollout::LabelKind;

const BATCH: usize = 6;
/// A task is lost if the candidate stays this far behind on it, through so many rollouts of each.
const LOST: (f64, usize) = (0.55, 6);
/// After two rollouts of each, a smaller gap is enough to look again.
const DOUBTFUL: f64 = 0.4;
/// A lead over all tasks below this is a loss. It errs towards keeping a part.
const BEHIND: f64 = -1.3;
/// A lead in tokens beyond this, either way, is taken to be real.
const SAVES: f64 = 1.0;
/// A vote ends when passes or failures are two ahead, or after so many rollouts.
const MAX_VOTES: usize = 5;

/// Why the search cannot go on.
#[derive(derive_more::From)]
pub enum Halt {
    Limit(Ending),
    Stop(Error),
}

pub enum Loss {
    /// It keeps failing this task, which the first harness passes.
    Task(String),
    Overall,
    NoSaving,
    Fault,
}

pub struct Trials<'a, G> {
    ground: &'a G,
    limits: &'a Limits,
    pub climb: Climb,
    pub start: String,
    /// Those that a candidate has lost come first.
    tasks: Vec<String>,
    /// The rollouts of each harness on each task.
    samples: HashMap<String, HashMap<String, Vec<Sample>>>,
}

impl<'a, G: Ground> Trials<'a, G> {
    pub fn new(ground: &'a G, climb: Climb, limits: &'a Limits) -> Self {
        // The tasks are cut to what the rollouts allow: one for the first harness, and a few for candidates.
        let most = Limits::MOST_SAVING_TASKS.min((limits.left(&climb) / 6).max(1));
        let tasks = climb.learn.iter().interleave(&climb.gate).take(most).cloned().collect();
        Self { ground, limits, start: climb.best.clone(), climb, tasks, samples: HashMap::new() }
    }

    fn of(&self, harness: &str, task: &str) -> &[Sample] {
        self.samples.get(harness).and_then(|all| all.get(task)).map_or(&[], Vec::as_slice)
    }

    fn lacking(&self, harness: &str, tasks: &[String], count: usize) -> Vec<String> {
        let tasks = tasks.iter().filter(|task| !self.climb.faults.contains_key(*task));
        let lacks =
            |task: &String| vec![task.clone(); count.saturating_sub(self.of(harness, task).len())];
        tasks.flat_map(lacks).collect()
    }

    /// Runs `harness` until it has `count` rollouts on each task. A task that meets a fault gets no more.
    async fn run(&mut self, harness: &str, tasks: &[String], count: usize) -> Result<(), Halt> {
        let tasks = self.lacking(harness, tasks, count);
        if tasks.len() > self.limits.left(&self.climb) {
            return Err(Halt::Limit(Ending::Rollouts));
        }
        // The seed's rollouts are shared with other runs.
        let kind = if harness == self.climb.seed { LabelKind::Base } else { LabelKind::Harness };
        let draws =
            Vec::from_iter(tasks.iter().map(|task| kind.numbered(self.climb.next_draw(task))));
        let runs = tasks.iter().zip(draws).map(|(task, draw)| {
            let rival = self.of(&self.start, task).first().filter(|_| harness != self.start);
            self.ground.run(task, harness, draw, rival)
        });
        let samples = each(runs).await?;
        self.climb.book(samples.len(), samples.iter().flatten().map(|it| it.usage).sum());
        for (task, sample) in tasks.into_iter().zip(samples) {
            match sample {
                Ok(sample) => self
                    .samples
                    .entry(harness.to_owned())
                    .or_default()
                    .entry(task)
                    .or_default()
                    .push(sample),
                Err(fault) => drop(self.climb.faults.insert(task, fault)),
            }
        }
        Ok(())
    }

    fn standing(&self, harness: &str, task: &str) -> Standing {
        let mut standing = Standing::default();
        self.of(harness, task).iter().for_each(|sample| standing.add(sample.clone()));
        standing
    }

    /// How much better than the first harness each rollout of `harness` is.
    fn gaps(&self, harness: &str, task: &str) -> Vec<f64> {
        let standing = self.standing(&self.start, task);
        self.of(harness, task).iter().map(|sample| standing.gap(sample)).collect()
    }

    /// Whether the rollouts that are left cover one of a new candidate on each task, and those that `best` lacks.
    pub fn require_room_for(&self, best: &str) -> Result<(), Halt> {
        let needed = self.tasks.len() + self.lacking(best, &self.tasks, 1).len();
        (needed <= self.limits.left(&self.climb)).then_some(()).ok_or(Halt::Limit(Ending::Rollouts))
    }

    /// The rollouts that a candidate takes if it is kept.
    pub fn usual_rollouts(&self) -> usize {
        2 * self.tasks.len()
    }

    pub fn can_spare_a_vote(&self) -> bool {
        self.limits.left(&self.climb) >= 3 * self.tasks.len() + MAX_VOTES + 2 * LOST.1
    }

    /// Rollouts of the best harness that an editor may see.
    pub async fn examples(&mut self, count: usize) -> Result<Vec<Target>, Halt> {
        let learn = self.tasks.iter().filter(|task| self.climb.learn.contains(task));
        let (tasks, best) = (Vec::from_iter(learn.take(count).cloned()), self.climb.best.clone());
        self.run(&best, &tasks, 1).await?;
        let done = tasks.into_iter().filter(|task| !self.of(&best, task).is_empty());
        Ok(done.map(|task| Target { standing: self.standing(&best, &task), task }).collect())
    }

    /// `None` if the candidate may be kept. One that `must_save` has to be shown to take fewer tokens.
    pub async fn loss_of(
        &mut self,
        candidate: &str,
        must_save: bool,
    ) -> Result<Option<Loss>, Halt> {
        let (start, tasks) = (self.start.clone(), self.tasks.clone());
        // One rollout often hides a loss, so each task gets a second. Only work with no sign of chance may go without.
        for count in [1, 2] {
            let needed = [&start, candidate].map(|it| self.lacking(it, &tasks, count).len());
            let is_steady = || {
                tasks
                    .iter()
                    .flat_map(|task| self.gaps(candidate, task))
                    .all(|gap| gap.abs() < DOUBTFUL)
            };
            if count > 1 && needed[0] + needed[1] > self.limits.left(&self.climb) {
                return is_steady().then_some(None).ok_or(Halt::Limit(Ending::Rollouts));
            }
            for batch in tasks.chunks(BATCH) {
                self.run(&start, batch, count).await?;
                let faults = self.climb.faults.len();
                self.run(candidate, batch, count).await?;
                if self.climb.faults.len() > faults {
                    return Ok(Some(Loss::Fault));
                }
                for task in batch {
                    if self.is_lost(candidate, task, count).await? {
                        self.tasks.sort_by_key(|other| other != task);
                        return Ok(Some(Loss::Task(task.clone())));
                    }
                }
            }
            // Only a task that looked lost has more rollouts than these, so the others would tilt the sum.
            let gaps = tasks
                .iter()
                .filter_map(|task| mean(self.gaps(candidate, task).into_iter().take(count)));
            let savings = self.tokens(candidate).into_iter().map(margin::saving);
            let (gaps, savings) = (Vec::from_iter(gaps), Lead::of(savings).strength());
            if gaps.is_empty() {
                return Ok(Some(Loss::Fault));
            } else if Lead::of(gaps).strength() < BEHIND {
                return Ok(Some(Loss::Overall));
            } else if savings < if must_save { SAVES } else { -SAVES } {
                return Ok(Some(Loss::NoSaving));
            }
        }
        Ok(None)
    }

    async fn is_lost(
        &mut self,
        candidate: &str,
        task: &String,
        so_far: usize,
    ) -> Result<bool, Halt> {
        for count in so_far..=LOST.1 {
            for harness in [&self.start.clone(), candidate] {
                self.run(harness, std::slice::from_ref(task), count).await?;
            }
            let gap = mean(self.gaps(candidate, task).into_iter()).unwrap_or_default();
            if gap > -if count <= 2 { DOUBTFUL } else { LOST.0 } {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether `harness` does a task that a candidate has lost.
    pub async fn still_does(&mut self, harness: &str, task: &String) -> Result<bool, Halt> {
        let mut lead = 0_i32;
        for count in 2..=MAX_VOTES {
            self.run(harness, std::slice::from_ref(task), count).await?;
            lead = self
                .gaps(harness, task)
                .iter()
                .map(|gap| if *gap > -DOUBTFUL { 1 } else { -1 })
                .sum();
            if lead.abs() >= 2 {
                break;
            }
        }
        Ok(lead > 0)
    }

    /// The tokens of the candidate and of the best harness, on each task that both were run on.
    fn tokens(&self, candidate: &str) -> Vec<[f64; 2]> {
        let tokens = |harness: &str, task: &str| {
            mean(self.of(harness, task).iter().map(|it| it.usage.tokens.total() as f64))
        };
        let both =
            |task: &String| Some([tokens(candidate, task)?, tokens(&self.climb.best, task)?]);
        self.tasks.iter().filter_map(both).collect()
    }

    /// The scores of the first harness and of the candidate, on the tasks that both were run on.
    pub fn score(&self, candidate: &str) -> Option<GateScore> {
        let tasks =
            Vec::from_iter(self.tasks.iter().filter(|task| !self.of(candidate, task).is_empty()));
        let score = |harness: &str| {
            let means = tasks
                .iter()
                .filter_map(|task| mean(self.of(harness, task).iter().map(|it| it.score)));
            Some(100.0 * mean(means)?)
        };
        let tokens = self.tokens(candidate);
        let tokens = |arm: usize| Some(mean(tokens.iter().map(|both| both[arm]))?.round() as u64);
        Some(GateScore {
            tokens: tokens(1).zip(tokens(0)).map(Into::into),
            tasks: tasks.len(),
            best: score(&self.start)?,
            candidate: score(candidate)?,
        })
    }
}
