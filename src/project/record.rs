//! What `apply` has done to a project, kept there so that it can be finished or taken back.

use std::path::Path;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::base::error::{At, Result};
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, files, users_file};
use crate::base::text;
use crate::formats::harness::export::{Ancestry, Learned, Manifest};

pub const FILE: &str = ".harness2-applied.json";

/// `None` is no file.
pub type Content = Option<Vec<u8>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub(super) before: Content,
    pub(super) after: Content,
    /// The harness's own version of the file, which is the base of the next `apply`.
    pub(super) ours: Content,
    pub is_code: bool,
    /// The mode of a file that is deleted, or brought back.
    #[serde(default)]
    pub(super) mode: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    format_version: FormatVersion,
    /// Every `apply` that has not been undone, the latest last. One that is under way is among them.
    pub applied: Vec<Vec<Change>>,
    /// What those harnesses have learned from. It stays until the last of them is taken back.
    #[serde(default)]
    pub learned: Learned,
    /// What a command had set out to write. It is still here if that command was stopped.
    #[serde(default)]
    pub unfinished: Option<Unfinished>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Unfinished {
    pub is_undo: bool,
    pub changes: Vec<Change>,
}

/// Where the harness in a folder comes from, be that an exported harness or a project with applied ones.
pub fn ancestry_of(dir: &Path) -> Result<Ancestry> {
    let mut ancestry = Manifest::load(dir)?.ancestry;
    if dir.is_dir() {
        ancestry.learned.add(Record::load(dir)?.learned);
    }
    Ok(ancestry)
}

impl Record {
    pub fn load(project: &Path) -> Result<Self> {
        Ok(files::read_json(&project.join(FILE))?.unwrap_or_default())
    }

    /// Tells each `apply` from the others.
    pub fn hashes(&self) -> impl Iterator<Item = String> {
        self.applied.iter().map(|changes| {
            let parts = changes
                .iter()
                .flat_map(|it| [it.path.as_bytes(), it.after.as_deref().unwrap_or_default()]);
            Key::of(parts).finish()
        })
    }

    pub fn save(&self, project: &Path) -> Result<()> {
        let file = project.join(FILE);
        // A link that came with a repository could lead anywhere.
        if file.is_symlink() {
            files::remove(&file)?;
        }

        users_file::replace(&file, &serde_json::to_vec(self).at(&file)?)
    }

    pub fn remove(project: &Path) -> Result<()> {
        files::remove(&project.join(FILE))
    }

    pub fn remove_drafts(project: &Path) {
        users_file::remove_drafts_beside(&project.join(FILE));
    }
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
