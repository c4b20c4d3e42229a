//! Which tasks `improve` learns from, and which it holds out.

use std::collections::BTreeSet;

use crate::bench::split::Split;
use crate::bench::{Task, shuffle};
use crate::error::{Error, Result};
use crate::stats::LEAST_DIFFERING;
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};

const SEED: i64 = 42;

pub struct Parts<'a> {
    pub train: Vec<&'a Task>,
    /// Each with its fingerprint.
    pub test: Vec<(&'a Task, String)>,
    /// Of both parts' contents.
    pub fingerprint: String,
}

impl<'a> Parts<'a> {
    /// `is_known` says by a fingerprint whether the seed has learned from a task.
    pub fn of(
        tasks: &[(&'a Task, String)],
        split: Option<Split>,
        layout: &Layout,
        is_known: impl Fn(&String) -> bool,
    ) -> Result<Self> {
        let mut seen = BTreeSet::new();
        let distinct: Vec<_> =
            tasks.iter().filter(|(_, fingerprint)| seen.insert(fingerprint)).collect();
        let split =
            split.map_or_else(|| halve(distinct.iter().map(|(task, _)| *task), layout), Ok)?;
        let (to_train, to_test): (BTreeSet<_>, BTreeSet<_>) =
            (split.train.iter().collect(), split.test.iter().collect());
        // Once refined, a task has taught others through the library, whatever the split is now.
        let was_refined = |task: &Task| layout.task_dir(Mode::Parallel, &task.id).exists();
        let learned: BTreeSet<_> = tasks
            .iter()
            .filter(|(task, fingerprint)| {
                to_train.contains(&task.id) || was_refined(task) || is_known(fingerprint)
            })
            .map(|(_, fingerprint)| fingerprint)
            .collect();
        let train = distinct.iter().filter(|(_, fingerprint)| learned.contains(fingerprint));
        let test = distinct.iter().filter(|(task, fingerprint)| {
            to_test.contains(&task.id) && !learned.contains(fingerprint)
        });
        let fingerprint = Key::of(learned.iter().copied()).with("test");
        let fingerprint = test.clone().fold(fingerprint, |key, (_, task)| key.with(task)).finish();
        let mut parts = Self {
            fingerprint,
            train: train.map(|(task, _)| *task).collect(),
            test: test.map(|test| (*test).clone()).collect(),
        };
        if parts.train.is_empty() || parts.test.is_empty() {
            return Err(Error::fatal(format!(
                "these tasks are too few: {} to learn from and {} to hold out",
                parts.train.len(),
                parts.test.len()
            ))
            .hint(format!(
                "a verdict takes at least {LEAST_DIFFERING} different tasks that the harness has not seen, and one more to learn from"
            )));
        }
        // Where a cap allows only some, they are of all domains.
        parts.train.sort_by_key(|task| &task.id);
        shuffle::with_text(&mut parts.train, "train");
        Ok(parts)
    }
}

/// More than half are held out where only that leaves enough for a verdict.
fn halve<'t>(tasks: impl Iterator<Item = &'t Task>, layout: &Layout) -> Result<Split> {
    let tasks: Vec<_> = tasks.cloned().collect();
    let least = if tasks.len() > LEAST_DIFFERING { LEAST_DIFFERING } else { 0 };
    Split::with_test_size(&layout.identity.bench, &tasks, SEED, tasks.len().div_ceil(2).max(least))
}
