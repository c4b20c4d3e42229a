//! Which tasks `improve` learns from, and which it holds out.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::record::Record;
use crate::base::error::{Error, Result};
use crate::base::stats::LEAST_DIFFERING;
use crate::base::store::hash::Key;
use crate::base::store::layout::Layout;
use crate::formats::harness::export::Learned;
use crate::method::records::Summary;

use crate::study::harness::Harness;
use crate::tasks::choice::TaskFilter;
use crate::tasks::kinship::Kinship;
use crate::tasks::{Bench, Task};

/// With fewer tasks beside the sealed ones, candidates are gated on those that are learned from.
const LEAST_FOR_A_GATE: usize = 6;
const MAX_GATE: usize = 24;

pub struct Split<'a> {
    /// The tasks to learn from and to gate on.
    pub train: Vec<&'a Task>,
    /// The tasks that are sealed for the verdict.
    pub test: Vec<&'a Task>,
    pub kinship: Kinship<'a>,
    /// The fingerprint of both parts' contents.
    pub fingerprint: String,
}

impl<'a> Split<'a> {
    /// Like [`Self::with_any_sizes`], but neither part may be empty.
    pub fn of(
        bench: &'a dyn Bench,
        filter: &TaskFilter,
        layout: &Layout,
        seed: &Harness,
        used: &Learned,
    ) -> Result<Self> {
        let split = Self::with_any_sizes(bench, filter, layout, seed, used)?;
        if split.train.is_empty() || split.test.is_empty() {
            return Err(Error::fatal(format!(
                "these tasks are too few: {} to learn from and {} to hold out",
                split.train.len(),
                split.test.len()
            ))
            .hint(format!(
                "a verdict takes at least {LEAST_DIFFERING} different tasks that the harness has not seen, and one more to learn from; copies of a task count once, and a group stays on one side"
            )));
        }
        Ok(split)
    }

    /// A family of tasks stays whole, and is never held out once the seed or this run has learned from it, or if it is among the `used`.
    pub fn with_any_sizes(
        bench: &'a dyn Bench,
        filter: &TaskFilter,
        layout: &Layout,
        seed: &Harness,
        used: &Learned,
    ) -> Result<Self> {
        let (kinship, file) = (Kinship::of(bench)?, filter.split.as_ref());
        let family = |task: &Task| kinship.member(task).family;
        let mut learned = kinship.families_in(&seed.ancestry.learned);
        let mut tasks = filter.candidates(bench)?;
        tasks = tasks.into_iter().unique_by(|task| kinship.member(task).likeness()).collect();
        if filter.max_tasks.is_some() && tasks.iter().any(|task| !learned.contains(&family(task))) {
            tasks.retain(|task| !learned.contains(&family(task)));
        }
        filter.limit(&mut tasks);

        learned.extend(kinship.families_in(used));
        learned.extend(
            Record::load(layout)?.iter().flat_map(|record| kinship.families_in(&record.learned)),
        );
        // The tasks that an earlier release has refined in this run.
        learned.extend(kinship.families_in(&Summary::learned(&Summary::all(layout)?)));
        let to_train: BTreeSet<_> =
            file.iter().flat_map(|file| &file.train).map(String::as_str).collect();
        learned.extend(
            kinship.families_of(|id| to_train.contains(id) || layout.scope(id).records.exists()),
        );

        let (all, mut sizes) = (tasks.len(), tasks.iter().copied().counts_by(family));
        let wanted = if file.is_some() { all } else { Self::usual_sealed(all) };
        let (tasks, mut held_out, mut held) = (mixed(tasks), BTreeSet::new(), 0);
        let order = if file.is_some() { tasks.clone() } else { in_order_of_holding_out(&tasks) };
        for family in order.into_iter().map(family).filter(|family| !learned.contains(family)) {
            let Some(size) = sizes.remove(&family) else { continue };
            if file.is_some() || (size <= 2 * wanted.saturating_sub(held) && held + size < all) {
                held_out.insert(family);
                held += size;
            }
        }
        let (test, train): (Vec<_>, Vec<_>) =
            tasks.into_iter().partition(|task| held_out.contains(&family(task)));
        let key = |part: &[&Task]| {
            Key::of(part.iter().map(|task| &kinship.member(task).fingerprint)).finish()
        };
        Ok(Self { fingerprint: key(&train) + &key(&test), train, test, kinship })
    }

    /// How many of `all` tasks are held out: half, or more where only that leaves enough for a verdict.
    pub fn usual_sealed(all: usize) -> usize {
        all.div_ceil(2).max(if all > LEAST_DIFFERING { LEAST_DIFFERING } else { 0 })
    }

    /// Parts `train` into the tasks to learn from and those to gate on, which are real ones where they can be.
    pub fn learn_and_gate(&self) -> (Vec<&'a Task>, Vec<&'a Task>) {
        let (all, family) = (self.train.len(), |task: &Task| self.kinship.member(task).family);
        let mut left = if all < LEAST_FOR_A_GATE { 0 } else { (all / 3).min(MAX_GATE) };
        let (mut sizes, mut gated) =
            (self.train.iter().copied().counts_by(family), BTreeSet::new());
        for task in self.train.iter().rev().sorted_by_key(|task| task.is_planted) {
            if let Some(size) = sizes.remove(&family(task)).filter(|size| *size <= left) {
                gated.insert(family(task));
                left -= size;
            }
        }
        self.train.iter().partition(|task| !gated.contains(&family(task)))
    }

    pub fn learned_from<'i>(&self, ids: impl Iterator<Item = &'i String>) -> Learned {
        let ids = BTreeSet::from_iter(ids);
        self.kinship.learned(self.train.iter().copied().filter(|task| ids.contains(&task.id)))
    }
}

/// An order in which every stretch has its share of each domain, and which more tasks hardly change.
fn mixed(mut tasks: Vec<&Task>) -> Vec<&Task> {
    tasks.sort_by_cached_key(|task| (&task.domain, Key::of([&task.id]).finish()));
    let domains = tasks.chunk_by(|a, b| a.domain == b.domain);
    let mut placed: Vec<_> = domains
        .flat_map(|domain| {
            (0..)
                .zip(domain)
                .map(|(rank, task)| ((f64::from(rank) + 0.5) / domain.len() as f64, *task))
        })
        .collect();
    placed.sort_by(|a, b| a.0.total_cmp(&b.0));
    placed.into_iter().map(|(_, task)| task).collect()
}

/// Real tasks come before planted ones, which are left out if the real ones are enough for a verdict.
/// Those with a date keep their places among the others, and fill them from the newest to the oldest.
fn in_order_of_holding_out<'t>(tasks: &[&'t Task]) -> Vec<&'t Task> {
    let (planted, mut real): (Vec<&Task>, Vec<_>) = tasks.iter().partition(|task| task.is_planted);
    let dated = real.iter().copied().filter(|task| task.date.is_some());
    let newest_first = dated.sorted_by_key(|task| (task.date, &task.id)).rev();
    for (place, task) in real.iter_mut().filter(|task| task.date.is_some()).zip(newest_first) {
        *place = task;
    }
    if real.len() < LEAST_DIFFERING {
        real.extend(planted);
    }
    real
}
