//! Puts a step's changes into the user's folder: all of them, and once, whenever the process is killed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changes::{self, Edit, Version};
use crate::error::Result;
use crate::store::{FormatVersion, files};

const JOURNAL: &str = "landing";
const RECORD: &str = "step.json";
const FILES: &str = "files";

#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    pub format_version: FormatVersion,
    pub id: String,
    pub key: String,
    pub tries: u32,
    pub files: Vec<String>,
    pub reply: String,
}

pub struct Landings<'a> {
    /// The plan's records.
    pub records: PathBuf,
    pub folder: &'a Path,
}

impl Landings<'_> {
    fn path(&self, id: &str) -> PathBuf {
        self.records.join(format!("done/{id}.json"))
    }

    pub fn of(&self, id: &str, key: &str) -> Result<Option<Landed>> {
        Ok(files::read_json::<Landed>(&self.path(id))?.filter(|landed| landed.key == key))
    }

    /// From the rename that commits the journal, the step counts as done.
    pub fn land(&self, landed: &Landed, edits: &[Edit]) -> Result<()> {
        let draft = files::draft_dir(&self.records)?;
        changes::apply(edits, &draft.path().join(FILES))?;
        files::write_json(&draft.path().join(RECORD), landed)?;
        files::commit_dir(draft, &self.records.join(JOURNAL))?;
        self.finish()
    }

    /// Carries out the journal, if there is one.
    pub fn finish(&self) -> Result<()> {
        let journal = self.records.join(JOURNAL);
        if let Some(landed) = files::read_json::<Landed>(&journal.join(RECORD))? {
            let edits = landed
                .files
                .iter()
                .map(|path| Ok((path.clone(), Version::at(&journal.join(FILES).join(path))?)));
            changes::apply(&edits.collect::<Result<Vec<_>>>()?, self.folder)?;
            files::write_json(&self.path(&landed.id), &landed)?;
            // First, or a journal with half its files would read as their deletion.
            files::remove(&journal.join(RECORD))?;
        }
        files::remove_dir(&journal)
    }
}
