//! Puts a step's changes into the user's folder: whole and only once, even if the process is killed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::changes::{self, Edit, Version};
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, files, users_file};
use crate::base::{console, text};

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

#[derive(Serialize, Deserialize)]
struct Journal {
    #[serde(flatten)]
    landed: Landed,
    /// The hash that each file had, if it was there. The user may edit it before a replay.
    #[serde(default)]
    earlier: BTreeMap<String, Option<String>>,
    #[serde(default)]
    folders: Vec<String>,
}

pub struct Landings<'a> {
    /// The folder of the plan's records.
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

    /// Writes the edits to a journal and carries it out. The step is done once that is committed.
    pub fn land(&self, landed: &Landed, edits: &[Edit], folders: &[String]) -> Result<()> {
        if self.records.join(JOURNAL).exists() {
            return Err(Error::fatal("another step has landed only in part")
                .hint("run the same command again"));
        }
        let missing = folders.iter().filter(|name| !self.folder.join(name).is_dir());
        for path in edits.iter().map(|(path, _)| path).chain(missing) {
            self.require_writable(path)?;
        }
        for (path, _) in edits.iter().filter(|(_, version)| version.is_some()) {
            if let Some(why) = users_file::obstacle(&self.folder.join(path)) {
                return Err(Error::failed(format!("`{path}` cannot land: {why}"))
                    .hint("then run the same command again; the agent's work is kept"));
            }
        }
        let earlier = edits.iter().map(|(path, _)| Ok((path.clone(), self.hash_at(path)?)));
        let earlier = earlier.collect::<Result<_>>()?;
        let journal = Journal { landed: landed.clone(), earlier, folders: folders.to_vec() };
        let draft = files::draft_dir(&self.records)?;
        changes::apply(edits, &[], &draft.path().join(FILES))?;
        files::write_json(&draft.path().join(RECORD), &journal)?;
        files::commit_dir(draft, &self.records.join(JOURNAL))?;
        self.finish()
    }

    /// Checked beforehand, since a journal that cannot be carried out holds up every other step.
    fn require_writable(&self, path: &str) -> Result<()> {
        let target = self.folder.join(path);
        let parent = target.ancestors().skip(1).find(|dir| dir.is_dir()).unwrap_or(self.folder);
        access(parent, Access::WRITE_OK | Access::EXEC_OK).map_err(|_| {
            let parent = parent.display();
            Error::failed(format!("`{path}` cannot land, since `{parent}` is not writable"))
                .hint("make it writable and run the same command again; the agent's work is kept")
        })
    }

    fn hash_at(&self, path: &str) -> Result<Option<String>> {
        Ok(Version::at(&self.folder.join(path))?.as_ref().map(hash))
    }

    /// Carries out the journal, if there is one.
    pub fn finish(&self) -> Result<()> {
        let journal = self.records.join(JOURNAL);
        let record = journal.join(RECORD);
        let Some(Journal { landed, earlier, folders }) = files::read_json(&record)? else {
            return files::remove_dir(&journal);
        };
        let (mut edits, mut changed) = (Vec::new(), Vec::new());
        for path in &landed.files {
            let version = Version::at(&journal.join(FILES).join(path))?;
            users_file::remove_drafts_beside(&self.folder.join(path));
            let current = self.hash_at(path)?;
            if version.is_none() && current.is_none() {
                continue;
            }
            let is_untouched = earlier.get(path).is_none_or(|earlier| *earlier == current);
            if is_untouched || current == version.as_ref().map(hash) {
                edits.push((path.clone(), version));
            } else {
                changed.push(path.clone());
            }
        }
        let deletions = edits.iter().filter(|(_, version)| version.is_none());
        let deleted: Vec<_> = deletions.map(|(path, _)| PathBuf::from(path)).collect();
        let is_deleted = |name: &Path| deleted.iter().any(|path| path == name);
        let obstructed =
            edits.extract_if(.., |(path, _)| changes::is_obstructed(path, self.folder, is_deleted));
        changed.extend(obstructed.map(|(path, _)| path));
        changes::apply(&edits, &folders, self.folder)?;
        if !changed.is_empty() {
            let what = "these have changed since it began to land, and stay as they are";
            console::warn(format!("{}: {what}: {}", landed.id, text::some_names(&changed)));
        }
        files::write_json(&self.path(&landed.id), &landed)?;
        // The record goes first: in a half-removed journal, missing files would read as deletions.
        files::remove(&record)?;
        files::remove_dir(&journal)
    }
}

fn hash(version: &Version) -> String {
    Key::of([&version.bytes]).finish()
}
