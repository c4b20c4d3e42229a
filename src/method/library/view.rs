//! The entries that one task sees in one mode. They are recorded at its first paid job, and kept on resume.
//!
//! A few are listed by id. Many are recorded as the last link of a chain that all tasks share, so that
//! what a task stores and hashes does not grow with the library.

use std::cell::RefCell;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Earlier};
use super::entry::Entry;
use super::folder::EntryFolder;
use crate::base::error::Result;
use crate::base::store::layout::{Layout, Protocol, TaskScope};
use crate::base::store::{FormatVersion, files};
use crate::runtime::Runtime;
use crate::tasks::Task;

/// The most entries that are listed by id, and all that the improver gets under `guarded`.
const FEW: usize = 8;

#[derive(Clone)]
pub enum Shown {
    Few(Vec<Entry>),
    Many { digest: String, count: usize, dir: PathBuf },
}

impl Default for Shown {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

#[derive(Default)]
pub struct View {
    pub shown: Shown,
    folder: Option<EntryFolder>,
    /// The records that [`Self::pin`] has yet to write, in order.
    unwritten: RefCell<Vec<(PathBuf, serde_json::Value)>>,
}

#[derive(Serialize, Deserialize)]
struct StoredView {
    format_version: FormatVersion,
    basis: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Entries(Vec<String>),
    Chain(String),
}

#[derive(Serialize, Deserialize)]
struct Link {
    format_version: FormatVersion,
    entry: String,
    previous: Option<String>,
}

fn link_path(layout: &Layout, digest: &str) -> PathBuf {
    layout.chains_dir().join(format!("{digest}.json"))
}

/// Reads the entries of a chain. Gives `None` if a part of it is gone.
fn follow(layout: &Layout, digest: &str) -> Option<Vec<Entry>> {
    let (mut entries, mut next) = (Vec::<Entry>::new(), Some(digest.to_owned()));
    let mut seen = std::collections::HashSet::new();
    while let Some(digest) = next.filter(|digest| seen.insert(digest.clone())) {
        let link: Link = files::read_json(&link_path(layout, &digest)).ok()??;
        entries.push(Entry::load(layout, &link.entry).ok()?);
        next = link.previous;
    }
    Some(entries)
}

impl Shown {
    pub fn count(&self) -> usize {
        match self {
            Self::Few(entries) => entries.len(),
            Self::Many { count, .. } => *count,
        }
    }

    /// The entries if they are few, and otherwise none.
    pub fn few(&self) -> &[Entry] {
        if let Self::Few(entries) = self { entries } else { &[] }
    }

    /// What stands for the entries in a job's key.
    pub fn key_parts(&self) -> Vec<&str> {
        match self {
            Self::Few(entries) => entries.iter().map(|entry| entry.id.as_str()).collect(),
            Self::Many { digest, .. } => vec![digest],
        }
    }
}

impl View {
    /// Opens the view that was stored for the task, or else makes one of the `earlier` entries.
    /// `basis` identifies the task's inputs and the seed: a view stored with another is ignored.
    pub fn open(
        runtime: &Runtime,
        layout: &Layout,
        scope: &TaskScope,
        task: &Task,
        basis: String,
        earlier: Earlier,
    ) -> Result<Self> {
        let path = scope.records.join("library_view.json");
        let is_guarded = layout.identity.protocol == Protocol::Guarded;
        let many = |digest: String, entries: &[&Entry]| {
            let idle = earlier.catalog.idle_folders.borrow_mut().pop();
            let mut folder = idle.map_or_else(|| runtime.work_dir().map(EntryFolder::new), Ok)?;
            folder.set_entries(entries)?;
            let shown = Shown::Many { digest, count: entries.len(), dir: folder.path() };
            Ok(Self { shown, folder: Some(folder), ..Self::default() })
        };
        let stored = files::read_json::<StoredView>(&path)?.filter(|stored| stored.basis == basis);
        match stored.map(|stored| stored.content) {
            Some(Content::Entries(ids)) => {
                if let Some(entries) = ids.iter().map(|id| Entry::load(layout, id).ok()).collect() {
                    return Ok(Self { shown: Shown::Few(entries), ..Self::default() });
                }
            }
            Some(Content::Chain(digest)) => {
                if let Some(entries) = follow(layout, &digest) {
                    return many(digest, &Vec::from_iter(&entries));
                }
            }
            None => {}
        }
        let (items, mut unwritten) = (earlier.items(), Vec::new());
        let (view, content) = match items.last().filter(|_| items.len() > FEW && !is_guarded) {
            None => {
                let entries = earlier.nearest(&task.text, FEW);
                let ids = entries.iter().map(|entry| entry.id.clone()).collect();
                (Self { shown: Shown::Few(entries), ..Self::default() }, Content::Entries(ids))
            }
            Some(last) => {
                let stored =
                    items.iter().rposition(|item| link_path(layout, &item.digest).exists());
                let mut previous = stored.map(|position| items[position].digest.clone());
                for item in &items[stored.map_or(0, |position| position + 1)..] {
                    let entry = item.entry.id.clone();
                    let link = Link { format_version: FormatVersion, entry, previous };
                    unwritten.push((link_path(layout, &item.digest), serde_json::json!(link)));
                    previous = Some(item.digest.clone());
                }
                let entries: Vec<_> = items.iter().map(|item| &item.entry).collect();
                (many(last.digest.clone(), &entries)?, Content::Chain(last.digest.clone()))
            }
        };
        let stored = StoredView { format_version: FormatVersion, basis, content };
        unwritten.push((path, serde_json::json!(stored)));
        Ok(Self { unwritten: unwritten.into(), ..view })
    }

    /// Keeps this view for good. Called once a paid job depends on it, and not before: a task that
    /// got nowhere should see the lessons that have come in since.
    pub fn pin(&self) -> Result<()> {
        self.unwritten.take().iter().try_for_each(|(path, record)| files::write_json(path, record))
    }

    /// Hands the folder of entries on to the next task. No job of this one may be running.
    pub fn close(self, catalog: &Catalog) {
        catalog.idle_folders.borrow_mut().extend(self.folder);
    }
}
