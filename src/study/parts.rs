//! Which tasks `improve` learns from, and which it holds out.

use std::collections::BTreeSet;

use crate::bench::Task;
use crate::bench::split::Split;
use crate::error::{Error, Result};
use crate::method::records::Summary;
use crate::stats::LEAST_DIFFERING;
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode};

/// A task with its fingerprint.
type Marked<'a> = (&'a Task, String);

pub struct Parts<'a> {
    pub train: Vec<&'a Task>,
    pub test: Vec<Marked<'a>>,
    /// Of both parts' contents.
    pub fingerprint: String,
}

impl<'a> Parts<'a> {
    /// `is_known` says by a fingerprint whether the seed has learned from a task.
    pub fn of(
        tasks: &[Marked<'a>],
        split: Option<Split>,
        layout: &Layout,
        is_known: impl Fn(&String) -> bool,
    ) -> Result<Self> {
        let mut seen = BTreeSet::new();
        let distinct: Vec<_> =
            tasks.iter().filter(|(_, fingerprint)| seen.insert(fingerprint)).collect();
        // Once refined, a task has taught others through the library, whatever the split is now.
        let refined = Summary::all(layout)?.into_iter().map(|summary| summary.task_fingerprint);
        let mut learned: BTreeSet<_> = refined.collect();
        let to_train: BTreeSet<_> = split.iter().flat_map(|split| &split.train).collect();
        let taught = tasks.iter().filter(|(task, fingerprint)| {
            to_train.contains(&task.id)
                || layout.task_dir(Mode::Parallel, &task.id).exists()
                || is_known(fingerprint)
        });
        learned.extend(taught.map(|(_, fingerprint)| fingerprint.clone()));
        let mut room = match (&split, distinct.len()) {
            (Some(_), all) => all,
            // More than half are held out where only that leaves enough for a verdict.
            (None, all) if all > LEAST_DIFFERING => all.div_ceil(2).max(LEAST_DIFFERING),
            (None, all) => all.div_ceil(2),
        };
        let (test, train): (Vec<_>, Vec<_>) =
            mixed(distinct).into_iter().partition(|(_, fingerprint)| {
                let is_held_out = room > 0 && !learned.contains(fingerprint);
                room -= usize::from(is_held_out);
                is_held_out
            });
        let key =
            |part: &[&Marked]| Key::of(part.iter().map(|(_, fingerprint)| fingerprint)).finish();
        let parts = Self {
            fingerprint: key(&train) + &key(&test),
            train: train.into_iter().map(|(task, _)| *task).collect(),
            test: test.into_iter().cloned().collect(),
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
        Ok(parts)
    }
}

/// An order in which every stretch has its share of each domain, and which more tasks hardly change.
fn mixed<'m, 'a>(mut tasks: Vec<&'m Marked<'a>>) -> Vec<&'m Marked<'a>> {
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
