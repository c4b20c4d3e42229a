//! What mining works with.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Layout, TaskScope};
use crate::mining::folder::Config;
use crate::mining::suite::Overrides;
use crate::runtime::{Runtime, Worker};
use crate::tasks::benchmark::BenchName;
use crate::tasks::repository::{Repository, git, is_url};

use super::record::{STATE_DIR, Source};

/// The repository that is mined.
pub struct Origin {
    /// Its address, or its real path.
    location: String,
    /// Its git folder on this machine.
    pub source: PathBuf,
    pub head: String,
}

impl Origin {
    pub fn open(typed: &str, settings: &Settings) -> Result<Self> {
        let source = match is_url(typed) {
            true => git::mirror(typed, "HEAD", &settings.cache_dir())?,
            false => git::top_of(&settings.expand(typed.as_ref()))
                .map_err(|error| error.hint("name the folder that has `.git`, or an address"))?,
        };
        let head = git::resolve(&source, "HEAD").ok_or_else(|| {
            Error::fatal(format!("`{typed}` has no commit")).hint("commit the code first")
        })?;
        // A login in an address would be written into every task.
        let location =
            if is_url(typed) { git::without_password(typed) } else { source.display().to_string() };
        Ok(Self { location, source, head })
    }

    /// The settings with which jobs run that make the tasks in `dir`.
    pub fn for_jobs(&self, dir: &Path, settings: Settings) -> Settings {
        let mut settings = BenchName::Custom.for_jobs(settings);
        settings.repositories.extend([self.source.clone(), dir.to_owned()]);
        settings
    }
}

pub struct Miner<'a> {
    pub runtime: &'a Runtime,
    pub settings: &'a Settings,
    pub origin: &'a Origin,
    /// The folder of tasks.
    pub dir: &'a Path,
    pub overrides: &'a Overrides,
    /// The agent that writes the briefs. `None` makes them without a model.
    pub writer: Option<&'a Worker>,
    /// The number and the seconds of the test runs that this command has made.
    pub test_runs: Cell<(usize, f64)>,
}

impl Miner<'_> {
    /// Where the jobs of mining in the folder of tasks `dir` are, and the bill of `harness2 mine`.
    pub fn layout(dir: &Path) -> Layout {
        Layout::for_mining(&dir.join(STATE_DIR))
    }

    pub(super) fn scope(&self, source: Source, candidate: &str) -> TaskScope {
        Self::layout(self.dir).scope(&format!("{source}/{candidate:.12}"))
    }

    pub(super) fn repository(&self, commit: &str, setup: Option<String>) -> Arc<Repository> {
        Arc::new(Repository::at(
            self.origin.source.clone(),
            commit.to_owned(),
            setup,
            self.settings,
        ))
    }

    /// The start of the `task.toml` of a task in `repository`.
    pub(super) fn config(&self, task: &str, repository: &Repository) -> Config {
        let (source, dir) = (&self.origin.source, files::resolve(&self.dir.join(task)));
        // Tasks within the repository move with it.
        let within =
            dir.starts_with(source).then(|| files::relative(source, &dir).display().to_string());
        Config {
            repo: within.unwrap_or(self.origin.location.clone()),
            rev: repository.commit.clone(),
            setup: repository.setup.clone().unwrap_or_default(),
            network: "model",
            ..Config::default()
        }
    }
}
