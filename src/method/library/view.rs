//! The entries that one task sees in one mode. They are recorded at its first paid job, and kept on resume.
//!
//! A few are listed by id. Many are recorded as the last link of a chain that all tasks share, so that
//! what a task stores and hashes does not grow with the library.

use std::cell::RefCell;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Entry;
use super::shelf::{Earlier, Shelf};
use super::showcase::Showcase;
use crate::bench::Task;
use crate::error::Result;
use crate::method::Lab;
use crate::store::layout::{Layout, Mode};
use crate::store::{FormatVersion, files};

/// The most that are listed, and all that the improver gets under `guarded`.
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
    showcase: Option<Showcase>,
    /// What pinning has yet to write, in this order.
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

/// `None` if a part of it is gone.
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

    /// None, if they are many.
    pub fn few(&self) -> &[Entry] {
        if let Self::Few(entries) = self { entries } else { &[] }
    }

    /// What stands for it in a job's key.
    pub fn marks(&self) -> Vec<&str> {
        match self {
            Self::Few(entries) => entries.iter().map(|entry| entry.id.as_str()).collect(),
            Self::Many { digest, .. } => vec![digest],
        }
    }
}

impl View {
    pub fn none() -> Self {
        Self::default()
    }

    /// The view that the task's paid work rests on, else one of the `earlier` entries.
    /// `basis` changes when that work must be done again anyway.
    pub fn open(
        lab: &Lab,
        mode: Mode,
        task: &Task,
        basis: String,
        earlier: Earlier,
    ) -> Result<Self> {
        let (layout, path) =
            (lab.layout, lab.layout.task_dir(mode, &task.id).join("library_view.json"));
        let many = |digest: String, entries: &[&Entry]| {
            let idle = earlier.shelf.showcases.borrow_mut().pop();
            let mut showcase = idle.map_or_else(|| lab.queue.work_dir().map(Showcase::new), Ok)?;
            showcase.arrange(entries)?;
            let shown = Shown::Many { digest, count: entries.len(), dir: showcase.path() };
            Ok(Self { shown, showcase: Some(showcase), ..Self::default() })
        };
        match files::read_json::<StoredView>(&path)?
            .filter(|stored| stored.basis == basis)
            .map(|stored| stored.content)
        {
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
        let (view, content) = match items.last().filter(|_| items.len() > FEW && !lab.is_guarded())
        {
            None => {
                let entries = earlier.nearest(&task.text, FEW);
                let ids = entries.iter().map(|entry| entry.id.clone()).collect();
                (Self { shown: Shown::Few(entries), ..Self::default() }, Content::Entries(ids))
            }
            Some(last) => {
                let stored =
                    items.iter().rposition(|item| link_path(layout, &item.digest).exists());
                for (position, item) in
                    items.iter().enumerate().skip(stored.map_or(0, |stored| stored + 1))
                {
                    let previous =
                        position.checked_sub(1).map(|before| items[before].digest.clone());
                    let link = Link {
                        format_version: FormatVersion,
                        entry: item.entry.id.clone(),
                        previous,
                    };
                    unwritten.push((link_path(layout, &item.digest), serde_json::json!(link)));
                }
                let entries: Vec<_> = items.iter().map(|item| &item.entry).collect();
                (many(last.digest.clone(), &entries)?, Content::Chain(last.digest.clone()))
            }
        };
        unwritten.push((
            path,
            serde_json::json!(StoredView { format_version: FormatVersion, basis, content }),
        ));
        Ok(Self { unwritten: unwritten.into(), ..view })
    }

    /// Keeps this view for good. Called once a paid job depends on it, and not before: a task that
    /// got nowhere should see the lessons that have come in since.
    pub fn pin(&self) -> Result<()> {
        self.unwritten.take().iter().try_for_each(|(path, record)| files::write_json(path, record))
    }

    /// For when no job of the task is running.
    pub fn close(self, shelf: &Shelf) {
        shelf.showcases.borrow_mut().extend(self.showcase);
    }
}
