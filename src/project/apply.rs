//! Puts a harness into a project, and takes it out again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::Places;
use super::merge::merge;
use super::render::Renderer;
use crate::error::{At, Error, Result};
use crate::harness::Tree;
use crate::harness::export::Ancestry;
use crate::store::{FormatVersion, files};
use crate::substrate::Name;
use crate::text;

const RECORD: &str = ".harness2-applied.json";
/// Texts that are less alike than this are not versions of one file.
const KINSHIP: f32 = 0.3;

type Content = Option<Vec<u8>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    before: Content,
    after: Content,
    /// The harness's own version, from which the next one is told.
    ours: Content,
    pub is_code: bool,
}

/// Every `apply` that has not been undone, the latest last.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    format_version: FormatVersion,
    applied: Vec<Vec<Change>>,
}

pub struct Plan {
    project: PathBuf,
    record: Record,
    is_undo: bool,
    pub changes: Vec<Change>,
    /// Each path with what is at odds in it.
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
        TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(&format!("a/{}", self.path), &format!("b/{}", self.path))
            .to_string()
    }
}

fn likeness(a: &[u8], b: &[u8]) -> f32 {
    TextDiff::from_lines(
        format!("{}\n", text::decode(a).trim_end()),
        format!("{}\n", text::decode(b).trim_end()),
    )
    .ratio()
}

impl Plan {
    fn new(project: &Path, is_undo: bool) -> Result<Self> {
        let project = project.canonicalize().at(project)?;
        let record = files::read_json(&project.join(RECORD))?.unwrap_or_default();
        Ok(Self {
            project,
            record,
            is_undo,
            changes: Vec::new(),
            conflicts: Vec::new(),
            left_out: Vec::new(),
        })
    }

    /// `agent` is the program that is to load it, and `made_for` that of the tree.
    pub fn to_apply(
        tree: &Tree,
        (made_for, ancestry): (Name, &Ancestry),
        agent: Name,
        project: &Path,
    ) -> Result<Self> {
        let (mut plan, places, none) =
            (Self::new(project, false)?, Places::of(agent), BTreeMap::new());
        let origins = if agent == made_for { &ancestry.imported_from } else { &none };
        let origin = origins
            .get(tree.surface.always_on[0])
            .map(String::as_str)
            .filter(|name| project.join(name).exists());
        // Of the others, only these two fall back on another program's file.
        let found = places
            .instructions_in(agent, project)
            .filter(|name| !name.contains("CLAUDE") || matches!(agent, Name::Cc | Name::Oc));
        let instructions = origin.or(found).unwrap_or(places.instructions[0]);
        let renderer = Renderer { from: made_for, to: agent, instructions, origins };
        let wanted = renderer.render(&tree.texts(), tree.carried());
        let ancestors: Vec<_> = ancestry
            .ancestors
            .iter()
            .map(|texts| renderer.render(texts, tree.carried()).files)
            .collect();
        let applied: BTreeMap<_, _> = plan
            .record
            .applied
            .iter()
            .flatten()
            .map(|change| (change.path.clone(), change.ours.clone()))
            .collect();

        let imported = ancestors.first().filter(|_| !origins.is_empty());
        let standing = plan.read(instructions).ok().flatten();
        let is_home = imported.zip(standing).is_some_and(|(imported, standing)| {
            likeness(&imported[instructions], &standing) >= KINSHIP
                || text::decode(&imported[instructions]).contains(text::decode(&standing).trim())
                || applied.contains_key(instructions)
        });
        let paths: BTreeSet<_> =
            wanted.files.keys().chain(ancestors.iter().flat_map(BTreeMap::keys)).collect();
        for path in paths {
            let (ours, current) = (wanted.files.get(path), plan.read(path).ok().flatten());
            let versions = || ancestors.iter().filter_map(|files| files.get(path));
            let nearest = current.as_ref().and_then(|current| {
                versions()
                    .map(|version| (likeness(version, current), version))
                    .max_by(|a, b| a.0.total_cmp(&b.0))
            });
            let at_import = imported.and_then(|files| files.get(path)).filter(|_| is_home);
            let base = match applied.get(path) {
                Some(applied) => applied.as_ref(),
                None => nearest
                    .filter(|(likeness, _)| *likeness >= KINSHIP)
                    .map(|(_, version)| version)
                    .or(at_import),
            };
            if base.is_none() && ours.is_none() {
                continue;
            }
            // Instructions that have nothing in common are put after the user's own.
            let joined =
                current.as_ref().zip(ours).filter(|_| base.is_none() && path == instructions).map(
                    |(current, ours)| {
                        let (current, ours) = (text::decode(current), text::decode(ours));
                        if current.contains(ours.trim()) {
                            current
                        } else if ours.contains(current.trim()) {
                            ours
                        } else {
                            format!("{}\n\n{ours}", current.trim_end())
                        }
                        .into_bytes()
                    },
                );
            let (from, to) =
                if joined.is_some() { (current.as_ref(), joined.as_ref()) } else { (base, ours) };
            plan.add(path, from, to, ours.cloned(), wanted.code.contains(path));
        }
        Ok(Self { left_out: wanted.left_out, ..plan })
    }

    pub fn to_undo(project: &Path) -> Result<Self> {
        let mut plan = Self::new(project, true)?;
        let latest = plan.record.applied.pop().ok_or_else(|| {
            Error::fatal(format!("nothing has been applied to `{}`", project.display()))
        })?;
        for Change { path, before, after, .. } in latest {
            match plan.read(&path) {
                // To the byte, which a merge does not promise.
                Ok(current) if current == after => plan.changes.push(Change {
                    path,
                    before: after,
                    after: before,
                    ours: None,
                    is_code: false,
                }),
                _ => plan.add(&path, after.as_ref(), before.as_ref(), None, false),
            }
        }
        Ok(plan)
    }

    fn add(
        &mut self,
        path: &str,
        base: Option<&Vec<u8>>,
        wanted: Option<&Vec<u8>>,
        ours: Content,
        is_code: bool,
    ) {
        let merged = self.read(path).and_then(|before| {
            Ok((
                merge(path, base.map(Vec::as_slice), before.as_deref(), wanted.map(Vec::as_slice))?,
                before,
            ))
        });
        match merged {
            Ok((after, before)) if after != before => {
                self.changes.push(Change { path: path.to_owned(), before, after, ours, is_code })
            }
            Err(conflict) if base != wanted => self.conflicts.push((path.to_owned(), conflict)),
            _ => {}
        }
    }

    /// Where a path really leads, as a link between two of the project's files is to stay one.
    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let whole = self.project.join(path);
        let existing =
            whole.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&self.project);
        let real = existing.canonicalize().ok().map(|real| {
            real.join(whole.strip_prefix(existing).unwrap_or(&whole))
                .components()
                .collect::<PathBuf>()
        });
        let is_plain = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(name) if name != ".git"));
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
    pub fn carry_out(mut self) -> Result<()> {
        let record = self.project.join(RECORD);
        if !self.is_undo && !self.changes.is_empty() {
            self.record.applied.push(self.changes.clone());
            files::write_atomically(&record, serde_json::to_vec(&self.record).at(&record)?)?;
        }
        for Change { path, before, after, .. } in &self.changes {
            let real = self.locate(path).map_err(Error::fatal)?;
            match (before, after) {
                (_, None) => files::remove_with_parents(
                    &self.project,
                    &files::relative(&real, &self.project),
                )?,
                (None, Some(content)) => files::write_runnable(&real, content)?,
                (Some(_), Some(content)) => {
                    let mode = real.metadata().at(&real)?.permissions();
                    files::write_atomically(&real, content)
                        .and_then(|()| fs::set_permissions(&real, mode).at(&real))?;
                }
            }
        }
        match (self.is_undo, self.record.applied.is_empty()) {
            (false, _) => Ok(()),
            (true, true) => fs::remove_file(&record).at(record),
            (true, false) => {
                files::write_atomically(&record, serde_json::to_vec(&self.record).at(&record)?)
            }
        }
    }
}
