//! A conversation on disk. It is saved before each call and each tool, so a crash loses nothing that was paid for.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::agent::history::History;
use crate::base::error::{At, Error, Result};
use crate::base::store::lock::Lock;
use crate::base::store::{FormatVersion, files};
use crate::base::text;
use crate::sandbox::Secrets;

const FILE: &str = "conversation.json";
/// Stands for the id of the conversation that was saved last.
pub const LATEST: &str = "latest";

#[derive(Serialize, Deserialize)]
struct Saved<H> {
    format_version: FormatVersion,
    saved_at: jiff::Timestamp,
    first_request: String,
    history: H,
}

#[derive(Serialize)]
pub struct Listed {
    pub id: String,
    pub saved_at: jiff::Timestamp,
    pub first_request: String,
}

pub struct Journal {
    pub id: String,
    dir: PathBuf,
    _lock: Lock,
}

/// A project's conversations, the latest first. One that cannot be read is left out.
pub fn list(project: &Path) -> Vec<Listed> {
    let read = |dir: PathBuf| {
        let Saved::<serde::de::IgnoredAny> { saved_at, first_request, .. } =
            files::read_json(&dir.join(FILE)).ok()??;
        Some(Listed { id: files::name_of(&dir), saved_at, first_request })
    };
    let dirs = files::folders(&project.join("conversations")).unwrap_or_default();
    let mut listed: Vec<_> = dirs.into_iter().filter_map(read).collect();
    listed.sort_by_key(|conversation| std::cmp::Reverse(conversation.saved_at));
    listed
}

impl Journal {
    pub fn open(project: &Path, resume: Option<&str>) -> Result<(Self, History)> {
        let all = project.join("conversations");
        let id = match resume.map(str::trim) {
            None => {
                let now = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
                Some(format!("{now}-{:04x}", fastrand::u16(..)))
            }
            Some(LATEST) => list(project).into_iter().next().map(|latest| latest.id),
            Some(id) => Some(id.to_lowercase())
                .filter(|id| !id.contains('/') && all.join(id).join(FILE).exists()),
        };
        let id = id.ok_or_else(|| {
            Error::fatal("this workspace has no such conversation")
                .hint("`harness2 agent conversations` lists those that it has")
        })?;
        let dir = all.join(&id);
        let lock = Lock::acquire_or(&dir.join("lock"), "harness2 agent", |holder| {
            Error::fatal(format!("the conversation {id} is in use by {holder}"))
                .hint("end that session, or start a new conversation")
        })?;
        let saved = files::read_json::<Saved<History>>(&dir.join(FILE))?;
        Ok((Self { id, dir, _lock: lock }, saved.map(|saved| saved.history).unwrap_or_default()))
    }

    pub fn ledger(&self) -> PathBuf {
        self.dir.join("spend.jsonl")
    }

    pub fn save(&self, history: &History, secrets: &Secrets) -> Result<()> {
        let path = self.dir.join(FILE);
        let first_request = text::one_line(text::head(history.first_request(), 80));
        let saved_at = jiff::Timestamp::now();
        let saved = Saved { format_version: FormatVersion, saved_at, first_request, history };
        files::write_atomically(&path, secrets.redact(serde_json::to_string(&saved).at(&path)?))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if !self.dir.join(FILE).exists() {
            files::remove_dir(&self.dir).ok();
        }
    }
}
