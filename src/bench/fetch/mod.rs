//! Fetches a benchmark's tasks one domain at a time. A repeat verifies what is there, and gets the rest.

mod hub;
mod jb;
mod lab;
mod wb;

use std::path::PathBuf;

pub use self::jb::fetch as jb;
pub use self::lab::fetch as lab;
pub use self::wb::fetch as wb;
use super::data::{Dataset, Origin, Receipt};
use super::order;
use crate::console;
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::store::lock::Lock;
use crate::text;

pub struct Download {
    origin: Origin,
    root: PathBuf,
    tasks_dir: PathBuf,
    /// All, if empty.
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
        let (lock, tasks_dir) =
            (Lock::acquire(&root.with_extension("lock"), "harness2 setup"), root.join(data.tasks));
        let lock = lock.map_err(|error| error.hint("another setup is at work; wait for it"))?;
        let receipt = Receipt::load(&tasks_dir)?.unwrap_or_else(|| Receipt::new(&origin.revision));
        if receipt.revision != origin.revision {
            return Err(Error::fatal(format!(
                "`{}` holds revision {}, not {}",
                settings.show(&root),
                receipt.revision,
                origin.revision
            ))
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

fn announce(position: usize, domains: &[String], tasks: usize) {
    let (domain, tasks) = (&domains[position], text::count(tasks, "task"));
    console::talk(format!("[{}/{}] {domain}: {tasks}", position + 1, domains.len()));
}
