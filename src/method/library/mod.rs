//! The library: for each domain, the harnesses that earlier tasks adopted, each with its lesson.
//!
//! An entry never changes, and is named by its content. So a task can keep seeing the entries that
//! it started with, whatever has become of the tasks that they came from.

mod published;
mod shelf;
mod showcase;
mod view;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::published::Published;
pub use self::shelf::{Earlier, Shelf};
pub use self::view::{Shown, View};
use super::records::{Experience, Selection};
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::store::hash::Key;
use crate::store::layout::{Layout, slug};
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

pub fn index<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let mut entries: Vec<_> = entries.into_iter().collect();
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
