//! Puts a harness into a project, and takes it out again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::merge::merge;
use super::render::Renderer;
use crate::base::error::{At, Error, Result};
use crate::base::store::{FormatVersion, files};
use crate::base::text;
use crate::formats::harness::Tree;
use crate::formats::harness::export::{Ancestry, Learned, Manifest};
use crate::substrate::Name;

const RECORD: &str = ".harness2-applied.json";
/// Texts that are less alike than this are not versions of one file.
const MIN_LIKENESS: f32 = 0.3;

type Content = Option<Vec<u8>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    before: Content,
    after: Content,
    /// The harness's own version of the file, which is the base of the next `apply`.
    ours: Content,
    pub is_code: bool,
}

/// Every `apply` that has not been undone, the latest last.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    format_version: FormatVersion,
    applied: Vec<Vec<Change>>,
    /// What those harnesses have learned from. It stays until the last of them is taken back.
    #[serde(default)]
    learned: Learned,
}

/// Where the harness in a folder comes from, be that an exported harness or a project with applied ones.
pub fn ancestry_of(dir: &Path) -> Result<Ancestry> {
    let mut ancestry = Manifest::load(dir)?.ancestry;
    let record: Option<Record> =
        if dir.is_dir() { files::read_json(&dir.join(RECORD))? } else { None };
    ancestry.learned.add(record.unwrap_or_default().learned);
    Ok(ancestry)
}

#[derive(Default)]
pub struct ChangeSet {
    project: PathBuf,
    record: Record,
    is_undo: bool,
    pub changes: Vec<Change>,
    /// Each path with its conflict.
    pub conflicts: Vec<(String, String)>,
    pub left_out: Vec<String>,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "add",
            (_, None) => "delete",
            _ => "change",
        }
    }

    pub fn diff(&self) -> String {
        let [before, after] = [&self.before, &self.after]
            .map(|content| text::decode_strictly(content.as_deref().unwrap_or_default()));
        let Some((before, after)) = before.zip(after) else {
            return format!("{} is a binary file\n", self.path);
        };
        let [old, new] = ["a", "b"].map(|side| format!("{side}/{}", self.path));
        TextDiff::from_lines(&before, &after).unified_diff().header(&old, &new).to_string()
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
        (current, ours) => format!("{}\n\n{ours}", current.trim_end()).into(),
    }
}

impl ChangeSet {
    fn new(project: &Path, is_undo: bool) -> Result<Self> {
        let project = project.canonicalize().at(project)?;
        let record = files::read_json(&project.join(RECORD))?.unwrap_or_default();
        Ok(Self { project, record, is_undo, ..Self::default() })
    }

    /// The changes that put `tree`, which was made for `made_for`, where `agent` loads it.
    pub fn to_apply(
        tree: &Tree,
        (made_for, ancestry): (Name, &Ancestry),
        agent: Name,
        project: &Path,
    ) -> Result<Self> {
        let mut set = Self::new(project, false)?;
        set.record.learned.add(ancestry.learned.clone());
        let (layout, none) = (&agent.descriptor().project, BTreeMap::new());
        let origins = if agent == made_for { &ancestry.imported_from } else { &none };
        let origin = origins.get(tree.surface.always_on[0]).map(String::as_str);
        let origin = origin.filter(|name| project.join(name).exists());
        let is_loaded = |name: &&str| layout.reads_claude_md || !name.contains("CLAUDE");
        let found = layout.instructions_in(project).filter(is_loaded);
        let instructions = origin.or(found).unwrap_or(layout.instructions[0]);
        let renderer = Renderer { from: made_for, to: agent, instructions, origins };
        let wanted = renderer.render(&tree.texts(), tree);
        let render = |texts| renderer.render(texts, tree).files;
        let ancestors: Vec<_> = ancestry.ancestors.iter().map(render).collect();
        let earlier = set.record.applied.iter().flatten();
        let applied: BTreeMap<_, _> =
            earlier.map(|change| (change.path.clone(), change.ours.clone())).collect();

        let imported = ancestors.first().filter(|_| !origins.is_empty());
        let standing = set.read(instructions).ok().flatten();
        let is_origin = imported.zip(standing).is_some_and(|(imported, standing)| {
            likeness(&imported[instructions], &standing) >= MIN_LIKENESS
                || text::decode(&imported[instructions]).contains(text::decode(&standing).trim())
                || applied.contains_key(instructions)
        });
        let paths: BTreeSet<_> =
            wanted.files.keys().chain(ancestors.iter().flat_map(BTreeMap::keys)).collect();
        for path in paths {
            let (ours, current) = (wanted.files.get(path), set.read(path).ok().flatten());
            let versions = ancestors.iter().filter_map(|files| files.get(path));
            let nearest = current.as_ref().and_then(|current| nearest(versions, current));
            let at_import = imported.and_then(|files| files.get(path)).filter(|_| is_origin);
            let base = applied.get(path).map_or(nearest.or(at_import), Option::as_ref);
            if base.is_none() && ours.is_none() {
                continue;
            }
            let is_unrelated = base.is_none() && path == instructions;
            let both = current.as_ref().zip(ours).filter(|_| is_unrelated);
            let joined = both.map(|(current, ours)| join(current, ours));
            let (from, to) =
                if joined.is_some() { (current.as_ref(), joined.as_ref()) } else { (base, ours) };
            set.add(path, from, to, ours.cloned(), wanted.code.contains(path));
        }
        Ok(Self { left_out: wanted.left_out, ..set })
    }

    pub fn to_undo(project: &Path) -> Result<Self> {
        let mut set = Self::new(project, true)?;
        let latest = set.record.applied.pop().ok_or_else(|| {
            Error::fatal(format!("nothing has been applied to `{}`", project.display()))
        })?;
        for Change { path, before, after, .. } in latest {
            match set.read(&path) {
                // This restores the very bytes, which a merge does not promise.
                Ok(current) if current == after => {
                    let (before, after) = (after, before);
                    set.changes.push(Change { path, before, after, ours: None, is_code: false });
                }
                _ => set.add(&path, after.as_ref(), before.as_ref(), None, false),
            }
        }
        Ok(set)
    }

    fn add(
        &mut self,
        path: &str,
        base: Option<&Vec<u8>>,
        wanted: Option<&Vec<u8>>,
        ours: Content,
        is_code: bool,
    ) {
        let (base, wanted) = (base.map(Vec::as_slice), wanted.map(Vec::as_slice));
        let merged = self
            .read(path)
            .and_then(|before| Ok((merge(path, base, before.as_deref(), wanted)?, before)));
        match merged {
            Ok((after, before)) if after != before => {
                self.changes.push(Change { path: path.to_owned(), before, after, ours, is_code })
            }
            Err(conflict) if base != wanted => self.conflicts.push((path.to_owned(), conflict)),
            _ => {}
        }
    }

    /// Follows links, so that a link between two of the project's files stays a link.
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let whole = self.project.join(path);
        let existing =
            whole.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&self.project);
        let rest = whole.strip_prefix(existing).unwrap_or(&whole);
        let real = existing.canonicalize().ok().map(|real| PathBuf::from_iter(&real.join(rest)));
        let is_ordinary =
            |part: Component| matches!(part, Component::Normal(name) if name != ".git");
        let is_plain = Path::new(path).components().all(is_ordinary);
        real.filter(|real| is_plain && real.starts_with(&self.project))
            .ok_or("it leads out of the project".to_owned())
    }

    fn read(&self, path: &str) -> Result<Content, String> {
        match fs::read(self.locate(path)?) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| error.to_string()),
        }
    }

    /// The record is written first and removed last, so that `--undo` can mend a crash.
    pub fn execute(mut self) -> Result<()> {
        let project = &self.project;
        let file = project.join(RECORD);
        let save =
            |record: &Record| files::write_atomically(&file, serde_json::to_vec(record).at(&file)?);
        // A project that has the harness's text already has learned from its tasks all the same.
        if !self.is_undo && (!self.changes.is_empty() || !self.record.learned.tasks.is_empty()) {
            self.record
                .applied
                .extend(Some(self.changes.clone()).filter(|changes| !changes.is_empty()));
            save(&self.record)?;
        }
        for Change { path, before, after, .. } in &self.changes {
            let real = self.locate(path).map_err(Error::fatal)?;
            match (before, after) {
                (_, None) => files::remove_with_parents(project, &files::relative(&real, project))?,
                (None, Some(content)) => files::write_runnable(&real, content)?,
                (Some(_), Some(content)) => {
                    let mode = real.metadata().at(&real)?.permissions();
                    files::write_atomically(&real, content)?;
                    fs::set_permissions(&real, mode).at(&real)?;
                }
            }
        }
        match (self.is_undo, self.record.applied.is_empty()) {
            (false, _) => Ok(()),
            (true, true) => fs::remove_file(&file).at(&file),
            (true, false) => save(&self.record),
        }
    }
}
