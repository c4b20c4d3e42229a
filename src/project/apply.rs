//! Puts a harness into a project, and takes it out again.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::merge::merge;
use super::record::{Change, Content, Record, Unfinished, ancestry_of};
use super::render::Renderer;
use super::saved_text::NOT_TEXT;
use super::versions::{Versions, applied_since};
use crate::base::error::{At, Error, Result};
use crate::base::store::{files, users_file};
use crate::base::text;
use crate::formats::harness::export::{MANIFEST, Texts};
use crate::formats::harness::rearrange::rearrange;
use crate::formats::harness::{Reading, Tree, locks};
use crate::substrate::Name;
use crate::tasks::{custom, seed};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Apply,
    Undo,
    /// The rest of an `apply` that was stopped.
    FinishApply,
    FinishUndo,
}

pub struct ChangeSet {
    project: PathBuf,
    record: Record,
    /// Keeps a second `apply` out of the project, where its file system has locks.
    _lock: File,
    pub purpose: Purpose,
    pub changes: Vec<Change>,
    /// Each path with its conflict.
    pub conflicts: Vec<(String, String)>,
    pub left_out: Vec<String>,
}

impl ChangeSet {
    fn new(project: &Path, purpose: Purpose) -> Result<Self> {
        let project = project.canonicalize().at(project)?;
        let lock = File::open(&project).at(&project)?;
        lock.lock().ok();
        let record = Record::load(&project)?;
        let (changes, conflicts, left_out) = Default::default();
        Ok(Self { project, record, _lock: lock, purpose, changes, conflicts, left_out })
    }

    /// What is left of an `apply` or an undo that a kill or a full disk has stopped, if any has.
    pub fn to_finish(project: &Path) -> Result<Option<Self>> {
        let mut set = Self::new(project, Purpose::FinishApply)?;
        let Some(Unfinished { is_undo, changes }) = &set.record.unfinished else { return Ok(None) };
        if *is_undo {
            set.purpose = Purpose::FinishUndo;
        }
        changes.clone().into_iter().for_each(|change| set.repeat(change));
        Ok(Some(set))
    }

    /// The changes that put the harness in `dir` where `agent` loads it, or else the program that it was made for.
    pub fn to_apply(dir: &Path, agent: Option<Name>, project: &Path) -> Result<Self> {
        let (mut from, mut ancestry) = (seed::substrate_of(dir)?, ancestry_of(dir)?);
        let (Reading { mut tree, strays, .. }, to) =
            (Tree::load(dir, from.surface())?, agent.unwrap_or(from));
        let mut set = Self::new(project, Purpose::Apply)?;
        let unknown = strays.iter().filter(|path| {
            tree.surface.imported.is_some() && ![MANIFEST, ".git/"].contains(&path.as_str())
        });
        set.left_out.extend(
            unknown
                .map(|path| format!("{path} (new here; name it in {} to apply it)", locks::FILE)),
        );
        if to != from {
            ancestry.imported_from.clear();
        }
        if to != from && tree.surface.imported.is_some() {
            let moved =
                |texts: &Texts| rearrange(tree.surface, texts, tree.carried(), to.surface());
            let (now, then) =
                (moved(&tree.texts()), ancestry.ancestors.first().map(moved).unwrap_or_default());
            // For the other program these are no parts, so there is no version to merge an edit from.
            let edited = now
                .carried
                .iter()
                .filter(|(path, it)| then.carried.get(*path).is_some_and(|then| then != *it));
            set.left_out.extend(
                edited.map(|(path, _)| format!("the edits to {path}")).chain(now.left_out.clone()),
            );
            ancestry.ancestors =
                ancestry.ancestors.iter().map(|texts| moved(texts).texts).collect();
            (tree, from) = (Tree::load(dir, to.surface())?.tree, to);
        }
        let renderer = Renderer::new(&tree, (from, to), &ancestry.imported_from, project);
        let own = set.read(renderer.instructions).ok().flatten();
        let is_stand_in = |seed: &Texts| {
            tree.surface.imported.is_some()
                && seed.values().any(|text| text == custom::SEED)
                && !text::decode(&own.unwrap_or_default()).contains(custom::SEED.trim())
        };
        // The sentences that stood in for a project's missing instructions are no edit to apply.
        let stand_in =
            if ancestry.ancestors.first().is_some_and(is_stand_in) { custom::SEED } else { "" };
        let render = |texts: &Texts| {
            renderer.render(
                &texts
                    .iter()
                    .map(|(path, text)| (path.clone(), text.replacen(stand_in, "", 1)))
                    .collect(),
            )
        };
        let wanted = render(&tree.texts());
        let versions = Versions {
            instructions: renderer.instructions,
            wanted: &wanted,
            ancestors: ancestry.ancestors.iter().map(|texts| render(texts).files).collect(),
            was_imported: !ancestry.ancestors.is_empty()
                && (tree.surface.imported.is_some() || !ancestry.imported_from.is_empty()),
            applied: applied_since(&set.record, &ancestry.follows_applies),
        };
        for change in versions.changes(|path| set.read(path).ok().flatten()) {
            let is_text = |content: &Content| {
                content.as_deref().is_none_or(|it| text::decode_strictly(it).is_some())
            };
            match change.path == renderer.instructions && !is_text(&change.before) {
                true => set.conflicts.push((change.path, NOT_TEXT.to_owned())),
                false => set.merge_in(change),
            }
        }
        set.record.learned.add(ancestry.learned.clone());
        set.left_out.extend(wanted.left_out);
        Ok(set)
    }

    pub fn to_undo(project: &Path) -> Result<Self> {
        let mut set = Self::new(project, Purpose::Undo)?;
        let latest = set.record.applied.last().cloned().ok_or_else(|| {
            Record::remove_drafts(&set.project);
            Error::fatal(format!("nothing has been applied to `{}`", project.display()))
        })?;
        for Change { path, before, after, mode, .. } in latest {
            set.repeat(Change { path, before: after, after: before, mode, ..Change::default() });
        }
        Ok(set)
    }

    /// Adds a recorded change. A file that is as recorded gets the very bytes, which a merge does not promise.
    fn repeat(&mut self, change: Change) {
        match self.read(&change.path) {
            Ok(current) if current == change.before => self.push(change),
            _ => self.merge_in(change),
        }
    }

    /// Adds a change to a file that the user may have changed too.
    fn merge_in(&mut self, change: Change) {
        let (path, base, wanted) =
            (&change.path, change.before.as_deref(), change.after.as_deref());
        let merged = self
            .read(path)
            .and_then(|before| Ok((merge(path, base, before.as_deref(), wanted)?, before)));
        match merged {
            Ok((after, before)) if after != before => self.push(Change { before, after, ..change }),
            Err(conflict) if base != wanted => self.conflicts.push((change.path, conflict)),
            _ => {}
        }
    }

    fn push(&mut self, mut change: Change) {
        let real = self.locate(&change.path).unwrap_or_default();
        let is_twin = |other: &&Change| self.locate(&other.path).as_ref() == Ok(&real);
        let obstacle = match self.changes.iter().find(is_twin) {
            Some(twin) if twin.after == change.after => return,
            Some(twin) => {
                Some(format!("it is the same file as `{}`, which changes otherwise", twin.path))
            }
            None => users_file::obstacle(&real).map(str::to_owned),
        };
        if change.after.is_none() {
            change.mode = real.metadata().ok().map(|file| file.permissions().mode() & 0o7777);
        }
        match obstacle {
            Some(why) => self.conflicts.push((change.path, why)),
            None => self.changes.push(change),
        }
    }

    /// Follows links, so that a link between two of the project's files stays a link.
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let whole = self.project.join(path);
        let existing =
            whole.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&self.project);
        let rest = whole.strip_prefix(existing).unwrap_or(&whole);
        let real = existing.canonicalize().ok().map(|real| PathBuf::from_iter(&real.join(rest)));
        real.filter(|real| {
            files::is_plain(path) && real.strip_prefix(&self.project).is_ok_and(files::is_plain)
        })
        .ok_or("it leads out of the project".to_owned())
    }

    fn read(&self, path: &str) -> Result<Content, String> {
        match fs::read(self.locate(path)?) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| error.to_string()),
        }
    }

    /// Records what is to be written, writes each file in one step, and records that it is done.
    pub fn execute(mut self) -> Result<()> {
        let is_undo = matches!(self.purpose, Purpose::Undo | Purpose::FinishUndo);
        Record::remove_drafts(&self.project);
        let record = &mut self.record;
        if self.purpose == Purpose::Apply && self.changes.is_empty() {
            // A project that has the harness's text already has learned from its tasks all the same.
            return if record.learned.tasks.is_empty() {
                Ok(())
            } else {
                record.save(&self.project)
            };
        }
        if self.purpose == Purpose::Apply {
            record.applied.push(self.changes.clone());
        }
        if matches!(self.purpose, Purpose::Apply | Purpose::Undo) {
            record.unfinished = Some(Unfinished { is_undo, changes: self.changes.clone() });
            record.save(&self.project)?;
        }
        self.write().map_err(|error| {
            error.hint("the project is changed only in part; once that is mended, the same command finishes it")
        })?;
        self.record.unfinished = None;
        if is_undo && self.record.applied.pop().is_some() && self.record.applied.is_empty() {
            return Record::remove(&self.project);
        }
        self.record.save(&self.project)
    }

    fn write(&self) -> Result<()> {
        for Change { path, before, after, mode, .. } in &self.changes {
            let real = self.locate(path).map_err(Error::fatal)?;
            match after {
                None => fs::remove_file(&real).at(&real)?,
                Some(content) if before.is_some() => users_file::replace(&real, content)?,
                Some(content) => users_file::replace_with_mode(&real, content, |usual| {
                    let runs = if files::is_runnable(content) { (usual & 0o444) >> 2 } else { 0 };
                    mode.unwrap_or(usual | runs)
                })?,
            }
        }
        // A stopped command may have left drafts and empty folders, also for files that it never wrote.
        let latest = self.record.applied.last().into_iter().flatten();
        for real in latest.filter_map(|change| self.locate(&change.path).ok()) {
            users_file::remove_drafts_beside(&real);
            files::remove_empty_parents(&self.project, &files::relative(&real, &self.project));
        }
        Ok(())
    }
}
