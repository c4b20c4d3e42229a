//! A public benchmark's data on this machine: where it comes from, and which of it is whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Task, Warned};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::{FormatVersion, files};

/// A public benchmark's data set.
pub struct Dataset {
    pub name: &'static str,
    /// The setting that names a copy that the user already has.
    pub setting: &'static str,
    /// The folder of domains, from the top of the data.
    pub tasks: &'static str,
    pub pins: &'static str,
}

#[derive(Deserialize)]
pub struct Origin {
    pub host: String,
    pub repository: String,
    pub revision: String,
}

/// What `setup` has fetched. A domain is listed once all its files are there and verified.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    #[serde(default)]
    format_version: FormatVersion,
    pub revision: String,
    /// The domains that are whole. `None` in the Python reference's receipt, where all are.
    pub domains: Option<BTreeSet<String>>,
}

impl Receipt {
    const FILE: &str = ".harness2-download.json";

    pub fn new(revision: &str) -> Self {
        let (revision, domains) = (revision.to_owned(), Some(BTreeSet::new()));
        Self { format_version: FormatVersion, revision, domains }
    }

    pub fn load(tasks_dir: &Path) -> Result<Option<Self>> {
        files::read_json(&tasks_dir.join(Self::FILE))
    }

    pub fn mark(&mut self, tasks_dir: &Path, domain: &str, is_whole: bool) -> Result<()> {
        let domains = self.domains.get_or_insert_with(|| {
            let folders = files::folders(tasks_dir).unwrap_or_default();
            folders.iter().map(|dir| files::name_of(dir)).collect()
        });
        if is_whole {
            domains.insert(domain.to_owned());
        } else {
            domains.remove(domain);
        }
        files::write_json(&tasks_dir.join(Self::FILE), self)
    }
}

impl Dataset {
    pub fn origin(&self) -> Origin {
        toml::from_str(self.pins).expect("the pins are valid")
    }

    pub fn root(&self, settings: &Settings) -> PathBuf {
        settings.data_dir(self.setting, self.name)
    }

    /// Reads the folders exactly two levels down. `read` gets each with its id, and gives `None`
    /// for one that is no task. Also gives warnings.
    pub fn discover(
        &self,
        settings: &Settings,
        mut read: impl FnMut(&Path, Task) -> Result<Option<Task>>,
    ) -> Result<Warned<Vec<Task>>> {
        let dir = self.root(settings).join(self.tasks);
        let (mut tasks, mut warnings) = (Vec::new(), Vec::new());
        let whole = Receipt::load(&dir).ok().flatten().and_then(|receipt| receipt.domains);
        for domain_dir in if dir.is_dir() { files::folders(&dir)? } else { Vec::new() } {
            let domain = files::name_of(&domain_dir);
            if whole.as_ref().is_some_and(|whole| !whole.contains(&domain)) {
                warnings.push(format!(
                    "`{domain}` is skipped, as its download did not finish; `harness2 setup {}` goes on with it",
                    self.name
                ));
                continue;
            }
            for folder in files::folders(&domain_dir)? {
                let id = format!("{domain}/{}", files::name_of(&folder));
                let task = Task { id: id.clone(), domain: domain.clone(), ..Task::default() };
                match read(&folder, task) {
                    Ok(task) => tasks.extend(task),
                    Err(error) => warnings.push(format!("`{id}` is skipped: {error}")),
                }
            }
        }
        if tasks.is_empty() {
            let why = super::first_in_brackets(&warnings);
            let Self { name, setting, tasks, .. } = self;
            let lack = if dir.is_dir() { "holds no task" } else { "does not exist" };
            let hint = format!(
                "run `harness2 setup {name}`, or set {setting} to a folder that holds `{tasks}`"
            );
            return Err(Error::fatal(format!("`{}` {lack}{why}", settings.show(&dir))).hint(hint));
        }
        tasks.sort_by(|a, b| a.id.cmp(&b.id));
        Ok((tasks, warnings))
    }
}

/// Reads a task's JSON file.
pub(super) fn parse<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&files::read_text(path)?).map_err(|error| {
        Error::failed(format!("its {} is not valid: {error}", files::name_of(path)))
    })
}
