//! For each file of a harness: the version that the project's file descends from, and the one that it is to become.

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;

use super::record::{Change, Content, Record};
use super::render::Rendering;
use crate::base::text;

/// Texts that are less alike than this are not versions of one file.
const MIN_LIKENESS: f32 = 0.3;

pub struct Versions<'a> {
    /// The project's main file of standing instructions.
    pub instructions: &'a str,
    pub wanted: &'a Rendering,
    /// The files of each seed that led to the harness, the oldest first.
    pub ancestors: Vec<BTreeMap<String, Vec<u8>>>,
    /// Whether the oldest of those was imported, from this project or from another.
    pub was_imported: bool,
    /// What harnesses have put into each file since that import.
    pub applied: BTreeMap<String, Content>,
}

/// What the harnesses of `record` have last put into each file, but for those that an import `follows`.
pub fn applied_since(record: &Record, follows: &BTreeSet<String>) -> BTreeMap<String, Content> {
    let since =
        record.applied.iter().zip(record.hashes()).filter(|(_, hash)| !follows.contains(hash));
    since.flat_map(|(changes, _)| changes).map(|it| (it.path.clone(), it.ours.clone())).collect()
}

impl Versions<'_> {
    /// The change to merge into each file. `read` gives what the project has now.
    pub fn changes(&self, read: impl Fn(&str) -> Content) -> Vec<Change> {
        let imported = self.ancestors.first().filter(|_| self.was_imported);
        let imported = imported.filter(|imported| self.is_origin_of(imported, &read));
        let earlier = self.ancestors.iter().flat_map(BTreeMap::keys).chain(self.applied.keys());
        let paths = BTreeSet::from_iter(self.wanted.files.keys().chain(earlier));
        paths
            .into_iter()
            .filter_map(|path| self.change(path, read(path), imported.and_then(|it| it.get(path))))
            .collect()
    }

    /// Whether this is the project that the files were imported from, where one that is missing has been deleted.
    fn is_origin_of(
        &self,
        imported: &BTreeMap<String, Vec<u8>>,
        read: impl Fn(&str) -> Content,
    ) -> bool {
        let is_still_there = |(path, then): (&String, &Vec<u8>)| {
            read(path).is_some_and(|now| {
                likeness(then, &now) >= MIN_LIKENESS
                    || text::decode(then).contains(text::decode(&now).trim())
            })
        };
        self.applied.contains_key(self.instructions) || imported.iter().any(is_still_there)
    }

    fn change(&self, path: &str, current: Content, at_import: Option<&Vec<u8>>) -> Option<Change> {
        let ours = self.wanted.files.get(path);
        let versions = || self.ancestors.iter().filter_map(|files| files.get(path));
        let nearest = current.as_ref().and_then(|current| nearest(versions(), current));
        let base = self.applied.get(path).map_or(nearest.or(at_import), Option::as_ref);
        let is_main = path == self.instructions;
        let (before, after) = match (base, &current, ours) {
            (None, _, None) => return None,
            // An earlier harness has added it, and the user has made it their own.
            (Some(base), Some(current), None) if versions().next().is_none() && base != current => {
                return None;
            }
            (None, Some(current), Some(ours)) if is_main || current.is_empty() => {
                (Some(current.clone()), Some(join(current, ours)))
            }
            // The project had no instructions, and the import gave the harness the usual ones.
            (_, None, Some(ours))
                if is_main && self.was_imported && !self.applied.contains_key(path) =>
            {
                (None, Some(ours.clone()).filter(|ours| self.ancestors[0].get(path) != Some(ours)))
            }
            _ => (base.cloned(), ours.cloned()),
        };
        let is_code = self.wanted.code.iter().any(|code| code == path);
        Some(Change {
            path: path.to_owned(),
            before,
            after,
            ours: ours.cloned(),
            is_code,
            mode: None,
        })
    }
}

fn likeness(a: &[u8], b: &[u8]) -> f32 {
    let text = |content| format!("{}\n", text::decode(content).trim_end());
    TextDiff::from_lines(text(a), text(b)).ratio()
}

/// The version that `current` most likely descends from, if any is alike enough.
fn nearest<'a>(versions: impl Iterator<Item = &'a Vec<u8>>, current: &[u8]) -> Option<&'a Vec<u8>> {
    let scored = versions.map(|version| (likeness(version, current), version));
    let (likeness, version) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= MIN_LIKENESS).then_some(version)
}

/// Puts instructions that have nothing in common with the user's own after those.
fn join(current: &[u8], ours: &[u8]) -> Vec<u8> {
    match (text::decode(current), text::decode(ours)) {
        (current, ours) if current.contains(ours.trim()) => current.into(),
        (current, ours) if ours.contains(current.trim()) => ours.into(),
        (current, ours) => {
            let line_ends = current.len() - current.trim_end_matches('\n').len();
            format!("{current}{}{ours}", "\n".repeat(2usize.saturating_sub(line_ends))).into()
        }
    }
}
