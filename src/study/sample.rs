//! The tasks that an evaluation runs.

use std::collections::BTreeSet;

use super::harness::Harness;
use crate::tasks::choice::TaskFilter;
use crate::tasks::kinship::Kinship;
use crate::tasks::{Task, shuffle};

pub struct Sample<'a> {
    pub tasks: Vec<&'a Task>,
    /// Whether neither harness has learned from any of the tasks, or from their kin.
    pub held_out: bool,
    /// The ids of the tasks that a harness has learned from, or that repeat another task.
    pub left_out: Vec<String>,
}

impl<'a> Sample<'a> {
    /// Tasks that a harness came from are run only if there is no other. `filter` limits those that remain.
    pub fn of(
        candidates: &[&'a Task],
        kinship: &Kinship,
        arms: [&Harness; 2],
        filter: &TaskFilter,
    ) -> Self {
        let learned = BTreeSet::from_iter(
            arms.iter().flat_map(|arm| kinship.families_in(&arm.ancestry.learned)),
        );
        let is_new = |task: &Task| !learned.contains(&kinship.member(task).family);
        let (held_out, mut seen) = (candidates.iter().any(|task| is_new(task)), BTreeSet::new());
        let (mut tasks, left_out): (Vec<_>, Vec<_>) =
            candidates.iter().copied().partition(|task| {
                is_new(task) == held_out && seen.insert(kinship.member(task).likeness())
            });
        filter.limit(&mut tasks);
        // If a cap ends it early, the tasks that were done are of all domains.
        tasks.sort_by_key(|task| &task.id);
        shuffle::with_text(&mut tasks, "evaluation");
        Self {
            tasks,
            held_out,
            left_out: left_out.into_iter().map(|task| task.id.clone()).collect(),
        }
    }
}
