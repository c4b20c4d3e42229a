//! The library: for each domain, the harnesses that earlier tasks adopted, each with its lesson.
//!
//! An entry never changes, and is named by its content. So a task can keep seeing the entries that
//! it started with, whatever has become of the tasks that they came from.

use std::cell::Cell;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::records::{Experience, Selection};
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::store::hash::Key;
use crate::store::layout::{Layout, Mode, domain_slug, slug};
use crate::store::{FormatVersion, files};
use crate::text;

pub const INDEX: &str = "INDEX.md";
const CARD: &str = "entry.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    format_version: FormatVersion,
    pub id: String,
    task_id: String,
    census: String,
    cue: String,
    #[serde(skip)]
    pub dir: PathBuf,
}

impl Entry {
    /// The text of `EXPERIENCE.md`.
    pub fn page(selection: &Selection, tree: &Tree, experience: &Experience) -> String {
        let Experience { cue, lesson, evidence, confidence, edits } = experience;
        format!(
            "# {}\n\nAdopted: `{}` (`{}`)\n\nHarness: {}\n\n## Why it was chosen\n\n{}\n\n## Edits\n\n{edits}\n\n## Experience\n\n\
             - **cue**: {cue}\n- **lesson**: {lesson}\n- **evidence**: {evidence}\n- **confidence**: {confidence}\n",
            selection.task_id,
            selection.chosen_label,
            selection.chosen_run_id,
            tree.census(),
            selection.why
        )
    }

    pub fn create(
        layout: &Layout,
        task_id: &str,
        tree: &Tree,
        cue: &str,
        page: &str,
    ) -> Result<Self> {
        let id = Key::of([&tree.fingerprint(), page]).finish();
        let dir = layout.entries_dir().join(&id);
        let entry = Self {
            format_version: FormatVersion,
            id,
            task_id: task_id.to_owned(),
            census: tree.census(),
            cue: cue.to_owned(),
            dir,
        };
        let draft = files::draft_dir(&layout.entries_dir())?;
        tree.write(&draft.path().join("harness"))?;
        files::write(&draft.path().join("EXPERIENCE.md"), page)?;
        files::write_json(&draft.path().join(CARD), &entry)?;
        files::commit_dir(draft, &entry.dir)?;
        Ok(entry)
    }

    pub fn load(layout: &Layout, id: &str) -> Result<Self> {
        let dir = layout.entries_dir().join(id);
        Self::read(dir.clone())?
            .ok_or_else(|| Error::failed(format!("the library entry `{}` is gone", dir.display())))
    }

    fn read(dir: PathBuf) -> Result<Option<Self>> {
        Ok(files::read_json(&dir.join(CARD))?.map(|entry| Self { dir, ..entry }))
    }

    /// Where it is within a domain's library.
    pub fn place(&self) -> String {
        place_of(&self.task_id)
    }
}

fn place_of(task_id: &str) -> String {
    format!("harnesses/{}", slug(task_id))
}

pub fn index(entries: &[Entry]) -> String {
    let mut entries: Vec<_> = entries.iter().collect();
    entries.sort_by_cached_key(|entry| entry.place());
    let items = entries.iter().map(|entry| {
        let (Entry { task_id, census, cue, .. }, place) = (entry, entry.place());
        format!("\n## {task_id}\n\n- cue: {cue}\n- lesson: `{place}/EXPERIENCE.md`\n- harness: `{place}/harness/` ({census})\n")
    });
    format!(
        "# Library of {}\n{}",
        text::count(entries.len(), "earlier task"),
        items.collect::<String>()
    )
}

/// Makes the library that people read show a task's current entry, or none.
pub fn publish(
    layout: &Layout,
    mode: Mode,
    domain: &str,
    task_id: &str,
    entry: Option<&Entry>,
) -> Result<()> {
    let library = layout.library_dir(mode).join(domain_slug(domain));
    let dir = library.join(place_of(task_id));
    let shown = Entry::read(dir.clone()).ok().flatten();
    if shown.map(|shown| shown.id).as_ref() == entry.map(|entry| &entry.id)
        && (entry.is_none() || library.join(INDEX).exists())
    {
        return Ok(());
    }
    // Without an index, a crash in the middle is noticed and mended by the next run.
    std::fs::remove_file(library.join(INDEX)).ok();
    files::remove_dir(&dir)?;
    if let Some(entry) = entry {
        let draft = files::draft_dir(&library)?;
        files::copy_dir(&entry.dir, draft.path())?;
        files::commit_dir(draft, &dir)?;
    }
    let all = files::list(files::create_parent(&dir)?)?
        .into_iter()
        .filter_map(|dir| Entry::read(dir).ok()?);
    files::write_atomically(&library.join(INDEX), index(&all.collect::<Vec<_>>()))
}

/// The entries that one task sees in one mode.
pub struct View {
    pub entries: Vec<Entry>,
    path: PathBuf,
    basis: String,
    is_pinned: Cell<bool>,
}

#[derive(Serialize, Deserialize)]
struct StoredView {
    format_version: FormatVersion,
    basis: String,
    entries: Vec<String>,
}

impl View {
    pub fn none() -> Self {
        let (path, basis) = Default::default();
        Self { entries: Vec::new(), path, basis, is_pinned: Cell::new(true) }
    }

    /// The view that the task's paid work rests on, else the entries of the tasks before it.
    /// `basis` changes when that work must be done again anyway.
    pub fn open(
        layout: &Layout,
        mode: Mode,
        task_id: &str,
        basis: &str,
        earlier: &[Entry],
    ) -> Result<Self> {
        let path = layout.task_dir(mode, task_id).join("library_view.json");
        let stored = files::read_json::<StoredView>(&path)?.filter(|stored| stored.basis == basis);
        let pinned: Option<Vec<_>> = stored.and_then(|stored| {
            stored.entries.iter().map(|id| Entry::load(layout, id).ok()).collect()
        });
        Ok(Self {
            is_pinned: Cell::new(pinned.is_some()),
            entries: pinned.unwrap_or_else(|| earlier.to_vec()),
            path,
            basis: basis.to_owned(),
        })
    }

    /// Keeps this view for good. Called once a paid job depends on it, and not before: a task that
    /// got nowhere should see the lessons that have come in since.
    pub fn pin(&self) -> Result<()> {
        if self.is_pinned.replace(true) {
            return Ok(());
        }
        let entries = self.entries.iter().map(|entry| entry.id.clone()).collect();
        files::write_json(
            &self.path,
            &StoredView { format_version: FormatVersion, basis: self.basis.clone(), entries },
        )
    }
}
