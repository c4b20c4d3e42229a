//! Fetches a benchmark's tasks one domain at a time. A repeat verifies what is there, and gets the rest.

mod hub;
mod jb;
mod lab;
mod wb;

use std::path::{Path, PathBuf};

pub use self::jb::fetch as jb;
pub use self::lab::fetch as lab;
pub use self::wb::fetch as wb;
use super::data::{Dataset, Origin, Receipt};
use super::order;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::lock::Lock;
use crate::base::{console, text};

pub struct Download {
    origin: Origin,
    root: PathBuf,
    tasks_dir: PathBuf,
    /// The domains to fetch, or none for all.
    only_domains: Vec<String>,
    receipt: Receipt,
    _lock: Lock,
}

impl Download {
    pub fn begin(
        data: &Dataset,
        origin: Origin,
        only_domains: Vec<String>,
        settings: &Settings,
    ) -> Result<Self> {
        let root = data.root(settings);
        let (lock, tasks_dir) = (lock(&root)?, root.join(data.tasks));
        let receipt = Receipt::load(&tasks_dir)?.unwrap_or_else(|| Receipt::new(&origin.revision));
        if receipt.revision != origin.revision {
            let (root, held) = (settings.show(&root), receipt.revision);
            let message = format!("`{root}` holds revision {held}, not {}", origin.revision);
            return Err(Error::fatal(message)
                .hint("runs may rest on it; move it away, or give that --revision"));
        }
        Ok(Self { origin, root, tasks_dir, only_domains, receipt, _lock: lock })
    }

    /// Those of the benchmark's domains that are wanted.
    fn choose<'a>(&self, all: impl Iterator<Item = &'a String> + Clone) -> Result<Vec<String>> {
        if all.clone().next().is_none() {
            return Err(Error::fatal(format!("revision {} has no task", self.origin.revision)));
        }
        if self.only_domains.is_empty() {
            return Ok(all.cloned().collect());
        }
        self.only_domains.iter().map(|name| order::find_domain(name, all.clone())).collect()
    }

    fn mark(&mut self, domain: &str, is_whole: bool) -> Result<()> {
        self.receipt.mark(&self.tasks_dir, domain, is_whole)
    }
}

fn lock(root: &Path) -> Result<Lock> {
    Lock::acquire(&root.with_extension("lock"), "harness2 setup")
        .map_err(|error| error.hint("another setup is at work; wait for it"))
}

fn announce(position: usize, domains: &[String], tasks: usize) {
    let (domain, tasks) = (&domains[position], text::count(tasks, "task"));
    console::talk(format!("[{}/{}] {domain}: {tasks}", position + 1, domains.len()));
}
