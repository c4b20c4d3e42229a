//! The files of a harness in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use similar::TextDiff;
use walkdir::WalkDir;

use super::file_check::MAX_FILE_BYTES;
use super::front_matter::{self, FrontMatter};
use super::locks::{self, Locks};
use super::{Component, Surface};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Fingerprint;
use crate::base::text;

const MAX_FILES: usize = 500;
const STUB: &str = "README.md";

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
        let is_tree = reading.found.iter().any(|path| surface.always_on.contains(&path.as_str()));
        if is_tree { Ok(reading) } else { Err(not_a_tree()) }
    }

    /// Like [`Self::load`], for a folder that need not have standing instructions.
    pub fn load_parts(dir: &Path, surface: &'static Surface) -> Result<Reading> {
        let mut locks = Locks::load(dir, surface)?;
        let mut reading = Self::read(dir, surface, &locks, true)?;
        let length = text::length(&reading.tree.always_on());
        locks.oversize = if length > surface.always_on_cap { length } else { 0 };
        reading.tree.locks = Arc::new(locks);
        Ok(reading)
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

    fn read(
        dir: &Path,
        surface: &'static Surface,
        locks: &Locks,
        follow_links: bool,
    ) -> Result<Reading> {
        let folders = surface.folders();
        let (mut found, mut strays) = (BTreeMap::new(), Vec::new());
        let walk = WalkDir::new(dir).follow_links(follow_links).min_depth(1).max_depth(12);
        let walk = walk.sort_by_file_name().into_iter();
        let mut entries =
            walk.filter_entry(|entry| !files::is_leftover(&files::name_of(entry.path())));
        while let Some(entry) = entries.next() {
            let path = entry.as_ref().map_or_else(walkdir::Error::path, |entry| Some(entry.path()));
            let name = files::relative(path.unwrap_or(dir), dir).to_string_lossy().into_owned();
            let Ok(entry) = entry else {
                strays.push(format!("{name} (unreadable)"));
                continue;
            };
            if entry.file_type().is_dir() {
                let top = name.split('/').next();
                let is_known = folders.iter().any(|(folder, _)| folder.split('/').next() == top);
                if !is_known && !locks.leads_to(&name) {
                    entries.skip_current_dir();
                    strays.push(name + "/");
                }
                continue;
            }
            let is_stub = folders.iter().any(|(folder, _)| name == format!("{folder}/{STUB}"));
            if is_stub || locks.leads_to(&name) {
                continue;
            }
            let proper = surface.respell(&name);
            let is_duplicate = proper != name && dir.join(&proper).exists();
            if surface.component(&proper).is_none() || is_duplicate {
                strays.push(name);
            } else if !entry.file_type().is_file() {
                strays.push(format!("{name} (not an ordinary file)"));
            } else if entry.metadata().at(entry.path())?.len() > MAX_FILE_BYTES {
                strays.push(format!("{name} (over {} KB)", MAX_FILE_BYTES >> 10));
            } else if found.len() == MAX_FILES {
                strays.push(format!("{name} (past the limit of {MAX_FILES} files)"));
                break;
            } else if let Ok(bytes) = fs::read(entry.path()) {
                found.insert(proper, text::decode(&bytes));
            } else {
                strays.push(format!("{name} (unreadable)"));
            }
        }
        let paths = found.keys().cloned().collect();
        Ok(Reading { tree: Self::new(surface, found), found: paths, strays })
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        self.contents()
            .try_for_each(|(path, content)| files::write_runnable(&dir.join(path), content))
    }

    /// Notes that show an editor where each component goes. They are skipped on reading.
    pub fn stubs(&self) -> impl Iterator<Item = (String, String)> {
        let folders = self.surface.folders().into_iter();
        folders.map(|(folder, note)| (format!("{folder}/{STUB}"), format!("<!-- {note} -->\n")))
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
        let mut names: Vec<_> = all.filter(|path| *path != locks::FILE).take(21).cloned().collect();
        names.iter_mut().skip(20).for_each(|last| *last = format!("the others in {}", locks::FILE));
        names
    }

    /// The limit on the always-on text. A seed that is over its surface's limit may keep its length.
    pub fn always_on_cap(&self) -> usize {
        self.surface.always_on_cap.max(self.locks.oversize)
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    pub fn with(&self, path: &str, text: String) -> Self {
        let mut tree = self.clone();
        tree.files.insert(path.to_owned(), text);
        tree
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

    /// The name and header of each subagent. One whose header is not valid fails validation.
    pub fn subagents(&self) -> impl Iterator<Item = (&str, FrontMatter<'_>)> {
        self.components().filter_map(|(component, _, text)| match component {
            Component::Subagent(name) => Some((name, front_matter::parse(text).ok()?)),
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
