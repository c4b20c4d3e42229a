//! The files of a harness in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use similar::TextDiff;

use super::front_matter::{self, FrontMatter};
use super::imported::{self, Imported};
use super::locks::{self, Locks};
use super::reading::{self, Found, STUB};
use super::rearrange::rearrange;
use super::{Component, Surface};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Fingerprint;
use crate::base::text;

/// A harness. It holds every always-on file, if only empty, and nothing that is off its surface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    pub surface: &'static Surface,
    files: BTreeMap<String, String>,
    locks: Arc<Locks>,
}

/// The result of reading a folder as a harness.
pub struct Reading {
    pub tree: Tree,
    /// The paths that were really there, which an empty always-on file need not be.
    pub found: Vec<String>,
    /// The paths that were left out of the tree, each with the reason unless it is just off the surface.
    pub strays: Vec<String>,
}

impl Tree {
    pub fn new<S: Into<String>>(
        surface: &'static Surface,
        files: impl IntoIterator<Item = (S, S)>,
    ) -> Self {
        let empty = surface.always_on.iter().map(|path| ((*path).to_owned(), String::new()));
        let given = files.into_iter().map(|(path, text)| (path.into(), text.into()));
        let files = empty.chain(given).filter(|(path, _)| surface.component(path).is_some());
        Self { surface, files: files.collect(), locks: Arc::default() }
    }

    /// A tree of nothing but standing instructions.
    pub fn of_text(surface: &'static Surface, text: &str) -> Self {
        Self::new(surface, [(surface.always_on[0], text)])
    }

    /// Reads a folder that the user chose, following its links.
    pub fn load(dir: &Path, surface: &'static Surface) -> Result<Reading> {
        let not_a_tree = || {
            Error::fatal(format!("`{}` is not a harness for {}", dir.display(), surface.name))
                .hint(format!("it must be a folder that holds `{}`", surface.always_on[0]))
        };
        if !dir.is_dir() {
            return Err(not_a_tree());
        }
        let reading = Self::load_parts(dir, surface)?;
        let always_on = reading.tree.surface.always_on;
        let is_tree = reading.found.iter().any(|path| always_on.contains(&path.as_str()));
        if is_tree { Ok(reading) } else { Err(not_a_tree()) }
    }

    /// Like [`Self::load`], for a folder that need not have standing instructions.
    pub fn load_parts(dir: &Path, surface: &'static Surface) -> Result<Reading> {
        let imported = Imported::load(dir)?;
        let own = imported.map_or(surface, |imported| surface.with_imported(imported));
        let mut locks = Locks::load(dir, own)?;
        if own.imported.is_some() {
            let record = dir.join(imported::FILE);
            locks.carried.insert(imported::FILE.to_owned(), fs::read(&record).at(&record)?);
        }
        let mut reading = Self::read(dir, own, &locks, true)?;
        let roomy = reading.tree.cap_with_room_to_grow();
        locks.raised_cap = if roomy > surface.always_on_cap { roomy } else { 0 };
        reading.tree.locks = Arc::new(locks);
        if own.imported.is_some_and(|imported| imported.substrate != surface.name) {
            reading = reading.tree.for_another_program(surface, reading.strays);
        }
        Ok(reading)
    }

    fn read(
        dir: &Path,
        surface: &'static Surface,
        locks: &Locks,
        follow_links: bool,
    ) -> Result<Reading> {
        let Found { texts, strays } = reading::read(dir, surface, locks, follow_links)?;
        let found = texts.keys().cloned().collect();
        Ok(Reading { tree: Self::new(surface, texts), found, strays })
    }

    /// This imported tree in the usual layout of `surface`. What has no place there is added to `strays`.
    fn for_another_program(&self, surface: &'static Surface, mut strays: Vec<String>) -> Reading {
        let moved = rearrange(self.surface, &self.files, self.carried(), surface);
        strays.extend(moved.left_out);
        let mut tree = Self::new(surface, moved.texts);
        let raised_cap = tree.cap_with_room_to_grow();
        tree.locks = Arc::new(Locks::carrying(moved.carried, raised_cap));
        Reading { found: tree.files.keys().cloned().collect(), tree, strays }
    }

    /// Reads a copy of this tree that an agent has edited. No link is followed, and locked files keep their text.
    pub fn read_edited(&self, dir: &Path) -> Result<Reading> {
        let empty = Self::new::<String>(self.surface, []);
        let mut reading = match dir.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            true => Self::read(dir, self.surface, &self.locks, false)?,
            false => Reading { tree: empty, found: Vec::new(), strays: Vec::new() },
        };
        let locked = self.files.iter().filter(|(path, _)| self.is_locked(path));
        reading.tree.files.extend(locked.map(|(path, text)| (path.clone(), text.clone())));
        reading.tree.locks = Arc::clone(&self.locks);
        Ok(reading)
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        self.contents()
            .try_for_each(|(path, content)| files::write_runnable(&dir.join(path), content))
    }

    /// Writes the tree where an agent is to load it, with the links that it had in its project.
    pub fn install(&self, dir: &Path) -> Result<()> {
        self.for_agent()
            .try_for_each(|(path, content)| files::write_runnable(&dir.join(path), content))?;
        let Some(imported) = self.surface.imported else { return Ok(()) };
        imported.links.keys().try_for_each(|name| imported.link(dir, name))
    }

    /// The files that an agent gets. The record of an import is not among them, since it quotes files of today.
    pub fn for_agent(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let is_absent = |path, content| {
            self.surface.imported.is_some() && self.surface.stands_for_no_file(path, content)
        };
        self.contents()
            .filter(move |(path, content)| *path != imported::FILE && !is_absent(path, content))
    }

    /// Whether an improver is shown a file. A locked file of the repository may tell of a task's solution.
    pub fn is_for_improver(&self, path: &str) -> bool {
        let Some(record) = self.surface.imported else { return true };
        let tells_of_today = record.of_repository.contains_key(path) && self.is_locked(path);
        !tells_of_today && ![imported::FILE, locks::FILE].contains(&path)
    }

    /// Notes that show an editor where each component goes. They are skipped on reading.
    pub fn stubs(&self) -> impl Iterator<Item = (String, String)> {
        let folders = self.surface.folders().into_iter();
        let stubs = folders
            .map(|(folder, note)| (format!("{folder}/{STUB}"), format!("<!-- {note} -->\n")));
        stubs.filter(|(path, _)| !self.has(path))
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    pub fn texts(&self) -> BTreeMap<String, String> {
        self.files.clone()
    }

    /// Every file as bytes, the locked files that are only carried included.
    pub fn contents(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files().map(|(path, text)| (path, text.as_bytes())).chain(self.carried())
    }

    pub fn carried(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.locks.carried.iter().map(|(path, content)| (path.as_str(), content.as_slice()))
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path) || self.locks.carried.contains_key(path)
    }

    pub fn is_locked(&self, path: &str) -> bool {
        self.locks.components.contains(path)
    }

    /// The paths of the locked files, cut to a number that suits a prompt.
    pub fn locked_names(&self) -> Vec<String> {
        let all = self.locks.components.iter().chain(self.locks.carried.keys());
        let mut names: Vec<_> = all
            .filter(|path| *path != locks::FILE && self.is_for_improver(path))
            .take(21)
            .cloned()
            .collect();
        names.iter_mut().skip(20).for_each(|last| *last = format!("the others in {}", locks::FILE));
        names
    }

    /// The limit on the always-on text. A long seed may still grow by a third of its surface's limit.
    pub fn always_on_cap(&self) -> usize {
        self.surface.always_on_cap.max(self.locks.raised_cap)
    }

    fn cap_with_room_to_grow(&self) -> usize {
        text::length(&self.always_on()) + self.surface.always_on_cap / 3
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    pub fn with(&self, path: &str, text: String) -> Self {
        let mut tree = self.clone();
        tree.files.insert(path.to_owned(), text);
        tree
    }

    /// The tree without the files that `is_gone` picks. An always-on file is left empty.
    pub fn without(&self, is_gone: impl Fn(&str) -> bool) -> Self {
        let mut locks = Locks::clone(&self.locks);
        locks.carried.retain(|path, _| !is_gone(path));
        let kept = self.files().filter(|(path, _)| !is_gone(path));
        Self { locks: Arc::new(locks), ..Self::new(self.surface, kept) }
    }

    pub fn components(&self) -> impl Iterator<Item = (Component<'_>, &str, &str)> {
        self.files().filter_map(|(path, text)| Some((self.surface.component(path)?, path, text)))
    }

    /// The name, path and text of each skill.
    pub fn skills(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.components().filter_map(|(component, path, text)| match component {
            Component::Skill(name) => Some((name, path, text)),
            _ => None,
        })
    }

    /// The name and header of each subagent.
    pub fn subagents(&self) -> impl Iterator<Item = (&str, FrontMatter<'_>)> {
        self.components().filter_map(|(component, _, text)| match component {
            Component::Subagent(name) => Some((name, front_matter::read(text))),
            _ => None,
        })
    }

    pub fn paths_of(&self, kind: Component<'static>) -> impl Iterator<Item = &str> {
        self.components().filter(move |(component, ..)| *component == kind).map(|(_, path, _)| path)
    }

    pub fn always_on(&self) -> String {
        self.surface.always_on.iter().map(|path| self.get(path).unwrap_or_default()).join("\n\n")
    }

    /// The tree's fingerprint, which equals that of the folder that [`Self::write`] makes.
    pub fn fingerprint(&self) -> String {
        let by_component: BTreeMap<_, _> =
            self.contents().map(|(path, text)| (Path::new(path), text)).collect();
        let mut fingerprint = Fingerprint::default();
        for (path, text) in by_component {
            fingerprint.add(path, text).expect("reading from memory cannot fail");
        }
        fingerprint.finish()
    }

    pub fn census(&self) -> String {
        let scripts = self.paths_of(Component::Script).chain(self.paths_of(Component::SkillScript));
        [
            text::count(self.skills().count(), "skill"),
            text::count(self.subagents().count(), "subagent"),
            text::count(scripts.count(), "script"),
            text::count(self.paths_of(Component::Plugin).count(), "plugin"),
            text::count(text::length(&self.always_on()), "always-on character"),
        ]
        .join(", ")
    }

    /// A unified diff from this tree to `other`, with each side's paths under its label.
    pub fn diff(&self, label: &str, other: &Self, other_label: &str) -> String {
        let paths: BTreeSet<_> = self.files.keys().chain(other.files.keys()).collect();
        let diffs = paths.into_iter().map(|path| {
            let (old, new) =
                (self.get(path).unwrap_or_default(), other.get(path).unwrap_or_default());
            let (from, to) = (format!("{label}/{path}"), format!("{other_label}/{path}"));
            TextDiff::from_lines(old, new).unified_diff().header(&from, &to).to_string()
        });
        diffs.collect()
    }

    /// The Jaccard index of two trees' sets of lines that are not blank.
    pub fn similarity(&self, other: &Self) -> f64 {
        let (ours, theirs) = (self.lines(), other.lines());
        match ours.union(&theirs).count() {
            0 => 1.0,
            union => ours.intersection(&theirs).count() as f64 / union as f64,
        }
    }

    fn lines(&self) -> BTreeSet<(&str, &str)> {
        let lines =
            self.files().flat_map(|(path, text)| text.lines().map(move |line| (path, line)));
        lines.filter(|(_, line)| !line.trim().is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::store::hash::fingerprint_dir;
    use crate::formats::harness::NATIVE;

    #[test]
    fn a_written_tree_reads_back_with_the_same_fingerprint() {
        let skills = [(".agents/skills/a/SKILL.md", "1"), (".agents/skills/a-b/SKILL.md", "2")];
        let (tree, dir) = (Tree::new(&NATIVE, skills), tempfile::tempdir().unwrap());
        tree.write(dir.path()).unwrap();
        assert_eq!(fingerprint_dir(dir.path()).unwrap(), tree.fingerprint());
        for (path, note) in tree.stubs() {
            files::write(&dir.path().join(path), note).unwrap();
        }
        let reading = Tree::new::<String>(&NATIVE, []).read_edited(dir.path()).unwrap();
        assert_eq!((reading.tree, reading.strays), (tree, vec![]));
    }

    #[test]
    fn a_seed_saved_on_windows_is_the_same_seed() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("agents.MD"), "\u{feff}Be brief.\r\n").unwrap();
        let tree = Tree::load(dir.path(), &NATIVE).unwrap().tree;
        assert_eq!(tree, Tree::new(&NATIVE, [("AGENTS.md", "Be brief.\n")]));
    }

    #[test]
    fn an_editors_links_and_huge_files_stay_out() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("notes/secret"), "key").unwrap();
        files::link(&dir.path().join("notes/secret"), &dir.path().join("MEMORY.md")).unwrap();
        files::write(&dir.path().join("TOOLS.md"), "x".repeat(300_000)).unwrap();
        let reading = Tree::new::<String>(&NATIVE, []).read_edited(dir.path()).unwrap();
        let strays = ["MEMORY.md (not an ordinary file)", "TOOLS.md (over 256 KB)", "notes/"];
        assert_eq!(reading.strays, strays);
        assert!(reading.found.is_empty());
    }

    #[test]
    fn diffs_and_similarity_look_at_lines() {
        let old = Tree::new(&NATIVE, [("AGENTS.md", "a\nb\n")]);
        let new = Tree::new(&NATIVE, [("AGENTS.md", "a\n\nc\n")]);
        let diff = old.diff("current", &new, "inv1");
        assert!(diff.starts_with("--- current/AGENTS.md\n+++ inv1/AGENTS.md\n"));
        assert_eq!(old.diff("a", &old, "b"), "");
        assert_eq!(old.similarity(&new), 1.0 / 3.0);
    }
}
