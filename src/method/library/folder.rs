//! A large library as one folder, which all jobs of a task are shown. The next task takes it over, and
//! adds only what has come in since.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{Entry, INDEX, index};
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;

pub struct EntryFolder {
    dir: WorkDir,
    /// The place of each entry that it holds, by id.
    shown: HashMap<String, String>,
}

impl EntryFolder {
    pub fn new(dir: WorkDir) -> Self {
        Self { dir, shown: HashMap::new() }
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().to_owned()
    }

    /// Makes the folder hold these entries and no others.
    pub fn set_entries(&mut self, entries: &[&Entry]) -> Result<()> {
        let wanted: HashMap<_, _> = entries.iter().map(|entry| (&entry.id, *entry)).collect();
        for (_, place) in self.shown.extract_if(|id, _| !wanted.contains_key(id)) {
            files::remove_dir(&self.dir.path().join(place))?;
        }
        for entry in entries {
            if !self.shown.contains_key(&entry.id) {
                files::copy_dir(&entry.dir, &self.dir.path().join(entry.place()))?;
                self.shown.insert(entry.id.clone(), entry.place());
            }
        }
        files::write(&self.dir.path().join(INDEX), index(entries.iter().copied()))
    }
}
