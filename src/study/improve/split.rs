//! Which tasks `improve` learns from, and which it holds out.

use std::collections::BTreeSet;

use crate::base::error::{Error, Result};
use crate::base::stats::LEAST_DIFFERING;
use crate::base::store::hash::Key;
use crate::base::store::layout::{Identity, Layout};
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::runtime::JobCount;
use crate::study::harness::Harness;
use crate::tasks::Task;
use crate::tasks::split::SplitFile;

/// A task with its fingerprint.
type Fingerprinted<'a> = (&'a Task, String);

pub struct Split<'a> {
    pub train: Vec<&'a Task>,
    pub test: Vec<Fingerprinted<'a>>,
    /// The fingerprint of both parts' contents.
    pub fingerprint: String,
}

impl<'a> Split<'a> {
    /// A task that the seed or this run has learned from is never held out.
    pub fn of(
        tasks: &[Fingerprinted<'a>],
        file: Option<&SplitFile>,
        layout: &Layout,
        seed: &Harness,
    ) -> Result<Self> {
        let mut seen = BTreeSet::new();
        let distinct: Vec<_> =
            tasks.iter().filter(|(_, fingerprint)| seen.insert(fingerprint)).collect();
        // Once refined, a task has taught others through the library, whatever the split is now.
        let refined = Summary::all(layout)?.into_iter().map(|summary| summary.task_fingerprint);
        let mut learned: BTreeSet<_> = refined.collect();
        let to_train: BTreeSet<_> = file.iter().flat_map(|file| &file.train).collect();
        let taught = tasks.iter().filter(|(task, fingerprint)| {
            to_train.contains(&task.id)
                || layout.scope(&task.id).records.exists()
                || seed.has_learned_from(fingerprint)
        });
        learned.extend(taught.map(|(_, fingerprint)| fingerprint.clone()));
        let mut to_hold_out = match (file, distinct.len()) {
            (Some(_), all) => all,
            // More than half are held out where only that leaves enough for a verdict.
            (None, all) if all > LEAST_DIFFERING => all.div_ceil(2).max(LEAST_DIFFERING),
            (None, all) => all.div_ceil(2),
        };
        let (test, train): (Vec<_>, Vec<_>) =
            mixed(distinct).into_iter().partition(|(_, fingerprint)| {
                let is_held_out = to_hold_out > 0 && !learned.contains(fingerprint);
                to_hold_out -= usize::from(is_held_out);
                is_held_out
            });
        let key = |part: &[&Fingerprinted]| {
            Key::of(part.iter().map(|(_, fingerprint)| fingerprint)).finish()
        };
        let split = Self {
            fingerprint: key(&train) + &key(&test),
            train: train.into_iter().map(|(task, _)| *task).collect(),
            test: test.into_iter().cloned().collect(),
        };
        if split.train.is_empty() || split.test.is_empty() {
            return Err(Error::fatal(format!(
                "these tasks are too few: {} to learn from and {} to hold out",
                split.train.len(),
                split.test.len()
            ))
            .hint(format!(
                "a verdict takes at least {LEAST_DIFFERING} different tasks that the harness has not seen, and one more to learn from"
            )));
        }
        Ok(split)
    }

    pub fn train_domains(&self) -> usize {
        self.train.iter().map(|task| &task.domain).collect::<BTreeSet<_>>().len()
    }

    /// The most that `improve` does on these tasks, retries and judging aside.
    pub fn most_jobs(&self, recipe: &Recipe, identity: &Identity, repeats: usize) -> JobCount {
        let (each, train) = (recipe.jobs(identity, 1, false), self.train.len());
        // The survey draws the seed twice, and at k=1 refining uses only one of those.
        let learning = train * (each.rollouts + usize::from(identity.k == 1));
        JobCount {
            rollouts: learning + 2 * repeats * self.test.len(),
            improver_calls: train * each.improver_calls + 1,
        }
    }
}

/// An order in which every stretch has its share of each domain, and which more tasks hardly change.
fn mixed<'m, 'a>(mut tasks: Vec<&'m Fingerprinted<'a>>) -> Vec<&'m Fingerprinted<'a>> {
    tasks.sort_by_cached_key(|(task, _)| (&task.domain, Key::of([&task.id]).finish()));
    let domains = tasks.chunk_by(|a, b| a.0.domain == b.0.domain);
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
