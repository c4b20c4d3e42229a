//! `task.toml`. Each key holds for all tasks in and below its folder, unless a nearer file has it too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::bench::{CheckCommand, Standard, Task, Venue};
use crate::error::{Error, Result};
use crate::repository::{self, AGENT_FILES, Repository};
use crate::settings::Settings;
use crate::store::files;

pub const FILE: &str = "task.toml";
pub const CRITERIA: &str = "CRITERIA.md";
const HIDDEN: &str = "hidden";
const CHECK_SECONDS: u32 = 600;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    repo: Option<String>,
    rev: Option<String>,
    setup: Option<String>,
    check: Option<String>,
    /// Of the check, in seconds.
    timeout: Option<std::num::NonZeroU32>,
    /// The text of each CRITERIA.md so far.
    #[serde(skip)]
    criteria: Vec<String>,
}

/// Each revision is opened once, however many tasks it has.
#[derive(Default)]
pub struct Repositories {
    open: BTreeMap<(String, String, Option<String>), Arc<Repository>>,
    pub warnings: Vec<String>,
}

impl Config {
    /// What holds in `dir`, a folder below the one that this is of.
    pub fn within(&self, dir: &Path, settings: &Settings) -> Result<Self> {
        let (own, above) = (Self::read(dir, settings)?, self.clone());
        let criteria = files::find_ignoring_case(dir, CRITERIA)
            .map(|path| files::read_text(&path))
            .transpose()?;
        // An empty value takes back what was inherited.
        let pick = |own: Option<String>, above: Option<String>| {
            own.or(above).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        Ok(Self {
            repo: pick(own.repo, above.repo),
            rev: pick(own.rev, above.rev),
            setup: pick(own.setup, above.setup),
            check: pick(own.check, above.check),
            timeout: own.timeout.or(above.timeout),
            criteria: above.criteria.into_iter().chain(pick(criteria, None)).collect(),
        })
    }

    fn read(dir: &Path, settings: &Settings) -> Result<Self> {
        let Some(path) = files::find_ignoring_case(dir, FILE) else { return Ok(Self::default()) };
        let name = settings.show(&path);
        let table: toml::Table = files::parse_toml(&name, &files::read_text(&path)?)?;
        let table: toml::Table =
            table.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        let mut config: Self = table.try_into().map_err(|error| {
            Error::fatal(format!("`{name}`: {}", crate::text::one_line(&error.to_string())))
        })?;
        config.repo = config.repo.map(|location| match location.trim() {
            location if location.is_empty() || repository::is_url(location) => location.to_owned(),
            path => {
                let path = if path.starts_with('~') {
                    settings.expand(path.as_ref())
                } else {
                    dir.join(path)
                };
                path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()
            }
        });
        Ok(config)
    }

    /// Gives the task in `dir` its repository, its check and its criteria.
    pub fn complete(
        &self,
        mut task: Task,
        dir: &Path,
        repositories: &mut Repositories,
        settings: &Settings,
    ) -> Result<Task> {
        let hidden = files::find_ignoring_case(dir, HIDDEN).filter(|path| path.is_dir());
        task.criteria = (!self.criteria.is_empty()).then(|| self.criteria.join("\n\n"));
        if let Some(location) = &self.repo {
            let repository = repositories.get(location, self, settings)?;
            let secrets =
                hidden.iter().cloned().chain(["check.py", CRITERIA].map(|name| dir.join(name)));
            if let Some(secret) =
                secrets.filter(|path| path.exists()).find(|path| repository.has(path))
            {
                return Err(Error::fatal(format!(
                    "`{}` is committed in the repository, so the agent could read it",
                    settings.show(&secret)
                ))
                .hint("keep the tasks outside it, or give an earlier `rev`"));
            }
            task.venue = Venue::Repository(repository);
        } else if self.rev.is_some() || self.setup.is_some() {
            return Err(Error::fatal("its task.toml has `rev` or `setup`, but no `repo`")
                .hint("add `repo`, a path or an address"));
        }
        // A task's own check.py is nearer than any task.toml.
        if let Some(command) = self.check.clone().filter(|_| task.standard == Standard::Rating) {
            let timeout =
                Duration::from_secs(self.timeout.map_or(CHECK_SECONDS, Into::into).into());
            task.standard = Standard::Command(CheckCommand { command, hidden, timeout });
        }
        Ok(task)
    }
}

impl Repositories {
    fn get(
        &mut self,
        location: &str,
        config: &Config,
        settings: &Settings,
    ) -> Result<Arc<Repository>> {
        let key = (
            location.to_owned(),
            config.rev.clone().unwrap_or("HEAD".to_owned()),
            config.setup.clone(),
        );
        if let Some(open) = self.open.get(&key) {
            return Ok(Arc::clone(open));
        }
        let (repository, notice) =
            Repository::open(location, &key.1, config.setup.clone(), settings)?;
        let has_harness = || AGENT_FILES[..2].iter().any(|name| repository.has(name.as_ref()));
        let warnings = [
            notice,
            (settings.get("HARNESS2_CUSTOM_SEED").is_none() && has_harness())
                .then(|| "the repository's own AGENTS.md or CLAUDE.md is kept from the agent; `harness2 init --from REPOSITORY` makes it the base harness".to_owned()),
            repository.has(".gitmodules".as_ref()).then(|| "submodules are not checked out; `setup` in task.toml can fetch them".to_owned()),
        ];
        let new: Vec<_> = warnings
            .into_iter()
            .flatten()
            .filter(|warning| !self.warnings.contains(warning))
            .collect();
        self.warnings.extend(new);
        Ok(Arc::clone(self.open.entry(key).or_insert(Arc::new(repository))))
    }
}

/// The repositories on this machine that any task.toml names.
pub fn local_repositories(settings: &Settings) -> Vec<PathBuf> {
    let dirs = walkdir::WalkDir::new(settings.tasks_dir())
        .follow_links(true)
        .max_depth(2)
        .into_iter()
        .flatten();
    let named = dirs
        .filter(|entry| entry.file_type().is_dir())
        .filter_map(|dir| Config::read(dir.path(), settings).ok()?.repo);
    let named: std::collections::BTreeSet<_> =
        named.map(|location| PathBuf::from(location.trim_start_matches("file://"))).collect();
    named.into_iter().filter(|path| path.is_absolute()).collect()
}
