//! One entry of the library: a task's adopted harness, with its lesson.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::layout::{Layout, slug};
use crate::base::store::{FormatVersion, files};
use crate::base::text;
use crate::formats::harness::Tree;
use crate::method::records::{Experience, Selection};

pub const INDEX: &str = "INDEX.md";
const RECORD: &str = "entry.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    format_version: FormatVersion,
    pub id: String,
    pub(super) task_id: String,
    census: String,
    pub(super) cue: String,
    #[serde(skip)]
    pub dir: PathBuf,
}

impl Entry {
    /// The text of `EXPERIENCE.md`.
    pub fn page(selection: &Selection, tree: &Tree, experience: &Experience) -> String {
        let Experience { cue, lesson, evidence, confidence, edits } = experience;
        let Selection { task_id, chosen_label, chosen_run_id, why, .. } = selection;
        let census = tree.census();
        format!(
            "# {task_id}\n\nAdopted: `{chosen_label}` (`{chosen_run_id}`)\n\nHarness: {census}\n\n\
             ## Why it was chosen\n\n{why}\n\n## Edits\n\n{edits}\n\n## Experience\n\n\
             - **cue**: {cue}\n- **lesson**: {lesson}\n- **evidence**: {evidence}\n- **confidence**: {confidence}\n"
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
        let entry = Self {
            format_version: FormatVersion,
            dir: layout.entries_dir().join(&id),
            id,
            task_id: task_id.to_owned(),
            census: tree.census(),
            cue: cue.to_owned(),
        };
        let draft = files::draft_dir(&layout.entries_dir())?;
        tree.write(&draft.path().join("harness"))?;
        files::write(&draft.path().join("EXPERIENCE.md"), page)?;
        files::write_json(&draft.path().join(RECORD), &entry)?;
        files::commit_dir(draft, &entry.dir)?;
        Ok(entry)
    }

    pub fn load(layout: &Layout, id: &str) -> Result<Self> {
        let dir = layout.entries_dir().join(id);
        Self::read(dir.clone())?
            .ok_or_else(|| Error::failed(format!("the library entry `{}` is gone", dir.display())))
    }

    pub(super) fn read(dir: PathBuf) -> Result<Option<Self>> {
        Ok(files::read_json(&dir.join(RECORD))?.map(|entry| Self { dir, ..entry }))
    }

    /// The entry's folder within a domain's library.
    pub fn place(&self) -> String {
        place_of(&self.task_id)
    }
}

pub(super) fn place_of(task_id: &str) -> String {
    format!("harnesses/{}", slug(task_id))
}

pub fn index<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let entries = entries.into_iter().sorted_by_cached_key(|entry| entry.place());
    let count = text::count(entries.len(), "earlier task");
    let mut items = entries.map(|entry| {
        let (Entry { task_id, census, cue, .. }, place) = (entry, entry.place());
        format!("\n## {task_id}\n\n- cue: {cue}\n- lesson: `{place}/EXPERIENCE.md`\n- harness: `{place}/harness/` ({census})\n")
    });
    format!("# Library of {count}\n{}", items.join(""))
}
