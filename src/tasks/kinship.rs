//! Which tasks belong together. Copies of a task and the tasks of a group make one *family*, which is
//! held out as a whole or not at all.

use std::collections::{BTreeSet, HashMap};

use globset::GlobSet;

use super::{Bench, Inputs, Task, likeness};
use crate::base::error::Result;
use crate::base::store::blocking;
use crate::base::store::hash::Key;
use crate::formats::harness::export::Learned;

pub struct Kinship<'a>(HashMap<&'a str, Member>);

pub struct Member {
    pub fingerprint: String,
    marks: Vec<String>,
    /// A number that only the tasks of its family have.
    pub family: usize,
}

impl Member {
    /// What it shares with its copies, and with no other task.
    pub fn likeness(&self) -> &str {
        &self.marks[0]
    }
}

/// A task's likeness, and its group if it has one. Tasks that share a mark are kin.
fn marks(task: &Task, answer_keys: &GlobSet) -> Result<Vec<String>> {
    let likeness = task.likeness.get_or_init(|| likeness::of(task, answer_keys)).clone()?;
    Ok([likeness]
        .into_iter()
        .chain(task.group.iter().map(|name| format!("group {name}")))
        .collect())
}

/// Gives a task's marks without holding up the running jobs.
pub async fn marks_in_background(task: &Task, bench: &dyn Bench) -> Result<Vec<String>> {
    let (task, answer_keys) = (task.clone(), bench.answer_keys().clone());
    blocking(move || marks(&task, &answer_keys)).await
}

impl<'a> Kinship<'a> {
    /// Reads all tasks, since one that a command leaves out may tie two others together.
    pub fn of(bench: &'a dyn Bench) -> Result<Self> {
        let (tasks, answer_keys) = (bench.tasks(), bench.answer_keys());
        let marks: Vec<_> =
            tasks.iter().map(|task| marks(task, answer_keys)).collect::<Result<_>>()?;
        let families = families(&marks);
        let members = tasks.iter().zip(marks).zip(families).map(|((task, marks), family)| {
            let fingerprint = Inputs::fingerprint_of(task, answer_keys)?;
            Ok((task.id.as_str(), Member { fingerprint, marks, family }))
        });
        members.collect::<Result<_>>().map(Self)
    }

    pub fn member(&self, task: &Task) -> &Member {
        &self.0[task.id.as_str()]
    }

    /// The record of having learned from these tasks.
    pub fn learned<'t>(&self, tasks: impl IntoIterator<Item = &'t Task>) -> Learned {
        let mut learned = Learned::default();
        for task in tasks {
            let Member { fingerprint, marks, .. } = self.member(task);
            learned.tasks.insert(fingerprint.clone(), task.id.clone());
            learned.kin.extend(marks.iter().cloned());
        }
        learned
    }

    /// A hash of all tasks' contents.
    pub fn fingerprint(&self) -> String {
        Key::of(BTreeSet::from_iter(self.0.values().map(|member| &member.fingerprint))).finish()
    }

    /// The families of the tasks whose id `is_wanted`.
    pub fn families_of(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<usize> {
        self.0.iter().filter(|(id, _)| is_wanted(id)).map(|(_, member)| member.family).collect()
    }

    /// The families that a harness has learned from.
    pub fn families_in(&self, learned: &Learned) -> BTreeSet<usize> {
        self.families_of(|id| {
            let Member { fingerprint, marks, .. } = &self.0[id];
            learned.tasks.contains_key(fingerprint)
                || learned.kin.contains(&Learned::mark_of_id(id))
                || marks.iter().any(|mark| learned.kin.contains(mark))
        })
    }
}

/// For each task, the position of the first one that it is tied to by any chain of shared marks.
fn families(marks: &[Vec<String>]) -> Vec<usize> {
    let mut bearers = HashMap::<_, Vec<_>>::new();
    for (position, marks) in marks.iter().enumerate() {
        marks.iter().for_each(|mark| bearers.entry(mark).or_default().push(position));
    }
    let mut families = Vec::from_iter(0..marks.len());
    for first in 0..marks.len() {
        let mut reached = vec![first];
        while let Some(position) = reached.pop() {
            for kin in marks[position].iter().filter_map(|mark| bearers.remove(mark)).flatten() {
                families[kin] = first;
                reached.push(kin);
            }
        }
    }
    families
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_ties_two_groups_together() {
        let marks = [&["a", "x"][..], &["b"], &["c", "y"], &["d", "x"], &["d", "y"]];
        let marks = marks.map(|marks| Vec::from_iter(marks.iter().map(ToString::to_string)));
        assert_eq!(super::families(&marks), [0, 1, 0, 0, 0]);
    }
}
