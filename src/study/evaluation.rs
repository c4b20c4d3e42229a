//! Plain rollouts of two harnesses on the same tasks, side by side.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::context::Study;
use super::harness::Harness;
use super::sample::Sample;
use crate::base::error::{Error, Result};
use crate::base::stats::{betting, mean};
use crate::base::store::files;
use crate::base::{console, text};
use crate::gateway::model::Spend;
use crate::method::recipe::Recipe;
use crate::rollout::{Draw, FrozenTask, LabelKind, Runner, many};
use crate::runtime::{Job, JobCount};
use crate::tasks::Task;

const MAX_REASON: usize = 1_000;

/// One rollout of each harness on one task. In each pair of values, the harness under test is the first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pair {
    pub task: String,
    pub domain: String,
    pub scores: [f64; 2],
    pub usage: [Spend; 2],
    /// `None` in a record of release 0.1.0.
    pub seconds: Option<[f64; 2]>,
    /// What the check or the judge said.
    #[serde(default)]
    pub reasons: [Option<String>; 2],
    /// Whether the scores say only which one the selector preferred.
    pub is_blind: bool,
    pub rollouts: [PathBuf; 2],
}

/// A try at a task that only one arm could finish.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OneSided {
    pub task: String,
    /// The arm that has no score.
    pub unfinished: Side,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Harness,
    Against,
}

pub struct Evaluation<'a> {
    pub sample: Sample<'a>,
    pub repeats: usize,
    /// Sorted by task.
    pub pairs: Vec<Pair>,
    /// The id of each task that met a fault, with the fault.
    pub unscored: Vec<(String, String)>,
    pub one_sided: Vec<OneSided>,
    /// The names of the rollouts' jobs, of all tries that came to an end, if only by a fault.
    pub drawn: BTreeSet<String>,
    /// What ended it before all pairs were done.
    pub stop: Option<Error>,
    /// For one that was allowed to end early: how many tasks that has spared.
    pub spared: Option<usize>,
}

/// `study` must have the layout of an evaluation. `recipe` is for tasks that are compared blind.
pub async fn evaluate<'a>(
    study: &Study<'_>,
    recipe: &Recipe,
    arms: [&Harness; 2],
    sample: Sample<'a>,
    repeats: usize,
) -> Evaluation<'a> {
    let pairing = Pairing::new(study, recipe, arms);
    let (mut pairs, mut unscored, mut stop) = (Vec::new(), Vec::new(), None);
    // Another task tells more than another repeat, so each repeat goes through them all.
    for repeat in 1..=repeats {
        let work =
            async |position: usize, task: &FrozenTask| pairing.pair(task, repeat, position).await;
        let batch =
            study.rollouts().for_each(&sample.tasks, |task| jobs(study, task, 1), work).await;
        pairs.extend(batch.done.into_iter().map(|(_, pair)| pair));
        unscored.extend(batch.faults);
        stop = stop.or(batch.stop);
    }
    pairing.into_evaluation(sample, repeats, (pairs, unscored), stop)
}

/// Like [`evaluate`], but it ends once the first tasks, in the sample's order, settle the verdict. A fault
/// among them keeps it from ending early. Tasks beyond those count for nothing, so timing decides nothing.
pub async fn until_clear<'a>(
    study: &Study<'_>,
    recipe: &Recipe,
    arms: [&Harness; 2],
    mut sample: Sample<'a>,
    repeats: usize,
) -> Evaluation<'a> {
    let (pairing, gaps) =
        (Pairing::new(study, recipe, arms), RefCell::new(vec![None; sample.tasks.len()]));
    let needed = || betting::stop(&Vec::from_iter(gaps.borrow().iter().map_while(|gap| *gap)));
    let work = async |position: usize, task: &FrozenTask| {
        let wanted = (1..=repeats).filter(|_| needed().is_none());
        let pairs = many::all(
            Vec::from_iter(wanted).into_iter().map(|repeat| pairing.pair(task, repeat, position)),
        )
        .await?;
        gaps.borrow_mut()[position] =
            mean(pairs.iter().map(|pair| pair.scores[0] - pair.scores[1]));
        Ok(pairs)
    };
    let batch =
        study.rollouts().for_each(&sample.tasks, |task| jobs(study, task, repeats), work).await;
    let spared = needed().map_or(0, |needed| sample.tasks.drain(needed..).count());
    let pairs = batch.done.into_iter().flat_map(|(_, pairs)| pairs).collect();
    let stop = batch.stop.filter(|stop| !stop.is_capped() || needed().is_none());
    Evaluation {
        spared: Some(spared),
        ..pairing.into_evaluation(sample, repeats, (pairs, batch.faults), stop)
    }
}

/// One pair of rollouts for each of `tests`, which has a task and its own two arms. `first` numbers their draws.
pub async fn each_with_own_arms<'a>(
    study: &Study<'_>,
    recipe: &Recipe,
    tests: &[(&'a Task, [Harness; 2])],
    first: usize,
) -> many::Batch<'a, (usize, Pair)> {
    let pairings =
        Vec::from_iter(tests.iter().map(|(_, arms)| Pairing::new(study, recipe, arms.each_ref())));
    let work = async |position: usize, task: &FrozenTask| {
        Ok((position, pairings[position].pair(task, first + position, 0).await?))
    };
    let tasks = Vec::from_iter(tests.iter().map(|(task, _)| *task));
    study.rollouts().for_each(&tasks, |task| jobs(study, task, 1), work).await
}

fn jobs(study: &Study, task: &Task, repeats: usize) -> JobCount {
    let improver_calls = if study.judge().can_score(task) { 0 } else { 2 * repeats };
    JobCount { rollouts: 2 * repeats, improver_calls }
}

struct Pairing<'a> {
    study: &'a Study<'a>,
    recipe: &'a Recipe,
    arms: [&'a Harness; 2],
    one_sided: RefCell<Vec<OneSided>>,
    /// The id of each task with the name of each of its jobs.
    drawn: RefCell<Vec<(String, String)>>,
}

impl<'p> Pairing<'p> {
    fn new(study: &'p Study<'p>, recipe: &'p Recipe, arms: [&'p Harness; 2]) -> Self {
        Self { study, recipe, arms, one_sided: RefCell::default(), drawn: RefCell::default() }
    }

    /// Keeps what is about the tasks of `sample`.
    fn into_evaluation<'a>(
        self,
        sample: Sample<'a>,
        repeats: usize,
        (mut pairs, faults): (Vec<Pair>, Vec<(&Task, Error)>),
        stop: Option<Error>,
    ) -> Evaluation<'a> {
        let ids = BTreeSet::from_iter(sample.tasks.iter().map(|task| &task.id));
        let mut unscored = Vec::new();
        for (task, fault) in faults.into_iter().filter(|(task, _)| ids.contains(&task.id)) {
            console::warn(format!("{} has no score: {}", task.id, fault.with_hint()));
            unscored.push((task.id.clone(), fault.message));
        }
        let mut one_sided = self.one_sided.take();
        let drawn = self
            .drawn
            .take()
            .into_iter()
            .filter(|(task, _)| ids.contains(task))
            .map(|(_, job)| job)
            .collect();
        pairs.retain(|pair| ids.contains(&pair.task));
        one_sided.retain(|tried| ids.contains(&tried.task));
        pairs.sort_by(|a, b| a.task.cmp(&b.task));
        unscored.sort();
        one_sided.sort();
        Evaluation { sample, repeats, pairs, unscored, one_sided, drawn, stop, spared: None }
    }

    /// How one arm's try has ended: with a score, or with the reason for having none. `None` if a stop
    /// kept it from ever starting, which says nothing of its harness.
    fn ending(&self, job: &Job, error: Option<&Error>) -> Result<Option<Result<(), String>>> {
        let Some(error) = error else { return Ok(Some(Ok(()))) };
        // The reason is stored, or a later command that a cap stops would take the try for one that never began.
        let note = self.study.layout.unfinished_note(&files::name_of(&job.dir));
        if !error.ends_run() || self.study.runtime.was_cut_short(job) {
            files::write_json(&note, &error.message)?;
        }
        Ok(files::read_json(&note)?.map(Err))
    }

    async fn pair(&self, task: &FrozenTask<'_>, repeat: usize, position: usize) -> Result<Pair> {
        // Neither arm is always the first to start.
        let is_swapped = (position + repeat).is_multiple_of(2);
        let Self { study, arms, .. } = *self;
        let rollouts = study.setup.solvers().map(|solver| Runner { solver, ..study.rollouts() });
        let judge = study.judge();
        let draws = [LabelKind::Harness, LabelKind::Against]
            .map(|kind| Draw::new(study.layout.scope(&task.id), kind.numbered(repeat)));
        let run = async |arm: usize| -> Result<_> {
            let rollout = rollouts[arm].run(task, &arms[arm].tree, &draws[arm]).await?;
            let score = match judge.can_score(task) {
                true => Some(judge.score(task, &draws[arm], &rollout).await?),
                false => None,
            };
            Ok((rollout, score))
        };
        let order = if is_swapped { [1, 0] } else { [0, 1] };
        let mut results = join_all(order.map(run)).await;
        results.rotate_left(is_swapped.into());

        let jobs = [0, 1].map(|arm| rollouts[arm].job(task, &arms[arm].tree, &draws[arm]));
        let [ours, theirs] = [0, 1].map(|arm| self.ending(&jobs[arm], results[arm].as_ref().err()));
        if let (Some(ours), Some(theirs)) = (ours?, theirs?) {
            self.drawn
                .borrow_mut()
                .extend(jobs.iter().map(|job| (task.id.clone(), files::name_of(&job.dir))));
            let unfinished = match (ours, theirs) {
                (Err(reason), Ok(())) => Some((Side::Harness, reason)),
                (Ok(()), Err(reason)) => Some((Side::Against, reason)),
                _ => None,
            };
            self.one_sided.borrow_mut().extend(unfinished.map(|(unfinished, reason)| OneSided {
                task: task.id.clone(),
                unfinished,
                reason,
            }));
        }

        let results = many::gravest(results)?;
        let [(ours, our_score), (theirs, their_score)] = [&results[0], &results[1]];
        let scores = match our_score.as_ref().zip(their_score.as_ref()) {
            Some((ours, theirs)) => [ours.fraction(), theirs.fraction()],
            None => {
                match study.improver(self.recipe).compare(task, repeat, [ours, theirs]).await? {
                    Ordering::Greater => [1.0, 0.0],
                    Ordering::Equal => [0.5, 0.5],
                    Ordering::Less => [0.0, 1.0],
                }
            }
        };
        Ok(Pair {
            task: task.id.clone(),
            domain: task.domain.clone(),
            scores,
            usage: [ours.usage, theirs.usage],
            seconds: Some([ours.wall_clock_seconds, theirs.wall_clock_seconds]),
            reasons: [our_score, their_score].map(|score| {
                Some(text::tail(score.as_ref()?.raw.reason.trim(), MAX_REASON).to_owned())
            }),
            is_blind: our_score.is_none(),
            rollouts: [ours, theirs].map(|rollout| study.layout.relative(&rollout.dir)),
        })
    }
}
