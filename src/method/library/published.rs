//! The copy of a domain's library that is kept in the runs folder for people to read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::entry::{Entry, INDEX, index, place_of};
use crate::base::error::Result;
use crate::base::store::files;

pub struct Published {
    dir: PathBuf,
    /// The entries by task, read from the folder at the first change.
    entries: Option<BTreeMap<String, Entry>>,
}

impl Published {
    pub fn at(dir: PathBuf) -> Self {
        Self { dir, entries: None }
    }

    /// Makes the folder show a task's current entry, or none.
    pub fn show(&mut self, task_id: &str, entry: Option<&Entry>) -> Result<()> {
        let (dir, index_path) = (self.dir.join(place_of(task_id)), self.dir.join(INDEX));
        let shown = Entry::read(dir.clone()).ok().flatten();
        if shown.map(|shown| shown.id).as_ref() == entry.map(|entry| &entry.id)
            && (entry.is_none() || index_path.exists())
        {
            return Ok(());
        }
        // Without an index, a crash in the middle is noticed and mended by the next run.
        std::fs::remove_file(&index_path).ok();
        files::remove_dir(&dir)?;
        let mut entries = match self.entries.take() {
            Some(entries) => entries,
            None => {
                let dirs = files::list(files::create_parent(&dir)?)?;
                let found = dirs.into_iter().filter_map(|dir| Entry::read(dir).ok()?);
                found.map(|entry| (entry.task_id.clone(), entry)).collect()
            }
        };
        entries.remove(task_id);
        if let Some(entry) = entry {
            let draft = files::draft_dir(&self.dir)?;
            files::copy_dir(&entry.dir, draft.path())?;
            files::commit_dir(draft, &dir)?;
            entries.insert(task_id.to_owned(), entry.clone());
        }
        files::write_atomically(&index_path, index(self.entries.insert(entries).values()))
    }
}
