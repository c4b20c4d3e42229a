//! `task.toml`. Each key holds for all tasks in and below its folder, unless a nearer file has it too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text;
use crate::formats::test_results::Format;
use crate::tasks::repository::{self, Repository, git};
use crate::tasks::{CheckCommand, Environment, Grading, Solution, Task};

const UNUSED_HARNESS: &str = "the repository's own AGENTS.md or CLAUDE.md is kept from the agent; \
    --project REPOSITORY or `harness2 init --from REPOSITORY` makes it the seed";
pub const FILE: &str = "task.toml";
pub const CRITERIA: &str = "CRITERIA.md";
pub const SOLUTIONS: [&str; 2] = ["solution", "solution.diff"];
pub const HIDDEN: &str = "hidden";
pub const START: &str = "start.diff";
pub const TESTS: &str = "tests.txt";
const CHECK_SECONDS: u32 = 600;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    repo: Option<String>,
    rev: Option<String>,
    setup: Option<String>,
    check: Option<String>,
    group: Option<String>,
    /// The check's time limit, in seconds.
    timeout: Option<std::num::NonZeroU32>,
    results: Option<String>,
    ignore_test_edits: Option<bool>,
    network: Option<String>,
    date: Option<toml::Value>,
    planted: Option<bool>,
    /// The text of each CRITERIA.md from the top folder down to this one.
    #[serde(skip)]
    criteria: Vec<String>,
}

/// Each revision is opened once, however many tasks it has.
pub struct Repositories<'a> {
    settings: &'a Settings,
    open: BTreeMap<(String, String, Option<String>), Arc<Repository>>,
    pub warnings: Vec<String>,
}

impl Config {
    /// The config that holds in `dir`, which lies below this config's folder.
    pub fn within(&self, dir: &Path, settings: &Settings) -> Result<Self> {
        let (own, above) = (Self::read(dir, settings)?, self.clone());
        let criteria = files::find_ignoring_case(dir, CRITERIA);
        let criteria = criteria.as_deref().map(files::read_text).transpose()?;
        // An empty value takes back what was inherited.
        let pick = |own: Option<String>, above: Option<String>| {
            own.or(above).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        Ok(Self {
            repo: pick(own.repo, above.repo),
            rev: pick(own.rev, above.rev),
            setup: pick(own.setup, above.setup),
            check: pick(own.check, above.check),
            group: pick(own.group, above.group),
            timeout: own.timeout.or(above.timeout),
            results: pick(own.results, above.results),
            ignore_test_edits: own.ignore_test_edits.or(above.ignore_test_edits),
            network: pick(own.network, above.network),
            date: own.date.or(above.date),
            planted: own.planted.or(above.planted),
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
            Error::fatal(format!("`{name}`: {}", text::one_line(&error.to_string())))
        })?;
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path).display().to_string();
        config.repo = config.repo.map(|location| match location.trim() {
            location if location.is_empty() || repository::is_url(location) => location.to_owned(),
            path if path.starts_with('~') => real(settings.expand(path.as_ref())),
            path => real(dir.join(path)),
        });
        Ok(config)
    }

    /// Gives the task in `dir` its repository, check, criteria, solution and group.
    pub fn complete(&self, mut task: Task, dir: &Path, repos: &mut Repositories) -> Result<Task> {
        let hidden = files::find_ignoring_case(dir, HIDDEN).filter(|path| path.is_dir());
        task.criteria = (!self.criteria.is_empty()).then(|| self.criteria.join("\n\n"));
        task.group = self.group.as_ref().map(|name| text::one_line(name).to_lowercase());
        task.solution = self.solution(dir, &task)?;
        (task.is_offline, task.date) = (self.is_offline()?, self.date()?);
        task.is_planted = self.planted.unwrap_or_default();
        let start = files::find_ignoring_case(dir, START);
        if let Some(location) = &self.repo {
            let mut repository = repos.get(location, self)?;
            if let Some(start) = &start {
                repository = Arc::new(repository.starting_from(git::read_diff(start)?));
            }
            let own = ["check.py", CRITERIA, START, TESTS].into_iter().chain(SOLUTIONS);
            let own = Vec::from_iter(own.filter_map(|name| files::find_ignoring_case(dir, name)));
            let mut secrets = hidden.iter().chain(&own).filter(|path| path.exists());
            if let Some(secret) = secrets.find(|path| repository.has(path)) {
                let secret = repos.settings.show(secret);
                let message = format!(
                    "`{secret}` is committed in the repository, so the agent could read it"
                );
                return Err(Error::fatal(message)
                    .hint("keep the tasks outside it, or give an earlier `rev`"));
            }
            task.environment = Environment::Repository(repository);
        } else if start.is_some() {
            return Err(Error::fatal("it has a start.diff, but no `repo`")
                .hint("add `repo` to its task.toml"));
        } else if self.rev.is_some() || self.setup.is_some() {
            return Err(Error::fatal("its task.toml has `rev` or `setup`, but no `repo`")
                .hint("add `repo`, a path or an address"));
        }
        // A task's own check.py is nearer than any task.toml.
        if let Some(command) = self.check.clone().filter(|_| task.grading == Grading::Rating) {
            let timeout =
                Duration::from_secs(self.timeout.map_or(CHECK_SECONDS, Into::into).into());
            let results = self.results()?;
            let tests = results.and_then(|_| files::find_ignoring_case(dir, TESTS));
            let ignores_test_edits = self.ignore_test_edits.unwrap_or_default();
            task.grading = Grading::Command(CheckCommand {
                command,
                hidden,
                timeout,
                results,
                tests,
                ignores_test_edits,
            });
        }
        Ok(task)
    }

    fn is_offline(&self) -> Result<bool> {
        match &self.network {
            Some(other) if !other.eq_ignore_ascii_case("model") => {
                Err(Error::fatal(format!("`network` is `{other}`"))
                    .hint("a task can only close it, with `model`; --network opens it for a run"))
            }
            network => Ok(network.is_some()),
        }
    }

    fn results(&self) -> Result<Option<Format>> {
        let named =
            self.results.as_ref().map(|name| toml::Value::from(name.to_lowercase()).try_into());
        named.transpose().map_err(|error| {
            Error::fatal(format!("`results`: {}", text::one_line(&error.to_string())))
        })
    }

    fn date(&self) -> Result<Option<Timestamp>> {
        let written =
            self.date.as_ref().map(|date| date.as_str().map_or(date.to_string(), str::to_owned));
        let read = |written: String| {
            let in_utc = || TimeZone::UTC.to_timestamp(written.parse().ok()?).ok();
            written.parse().ok().or_else(in_utc).ok_or_else(|| {
                Error::fatal(format!("`date` is `{written}`"))
                    .hint("write it as 2026-08-19 or 2026-08-19T14:30:00Z")
            })
        };
        written.filter(|written| !written.trim().is_empty()).map(read).transpose()
    }

    fn solution(&self, dir: &Path, task: &Task) -> Result<Option<Solution>> {
        let [folder, diff] = SOLUTIONS.map(|name| files::find_ignoring_case(dir, name));
        let refuse = |why: &str, hint: &str| Err(Error::fatal(why).hint(hint));
        match (folder.filter(|path| path.is_dir()), diff) {
            (Some(_), Some(_)) => refuse("it has both solution/ and solution.diff", "keep one"),
            (None, Some(_)) if self.repo.is_none() => {
                refuse("it has a solution.diff, but no `repo`", "put its deliverables in solution/")
            }
            (Some(_), None) if self.repo.is_some() && task.has_check() => refuse(
                "its check.py reads a diff, and its solution is a folder",
                "give it as solution.diff",
            ),
            (folder, diff) => Ok(folder.map(Solution::Files).or(diff.map(Solution::Diff))),
        }
    }
}

impl<'a> Repositories<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, open: BTreeMap::new(), warnings: Vec::new() }
    }

    fn get(&mut self, location: &str, config: &Config) -> Result<Arc<Repository>> {
        let settings = self.settings;
        let rev = config.rev.as_deref().unwrap_or("HEAD");
        let key = (location.to_owned(), rev.to_owned(), config.setup.clone());
        if let Some(open) = self.open.get(&key) {
            return Ok(Arc::clone(open));
        }
        let (repository, notice) = Repository::open(location, rev, config.setup.clone(), settings)?;
        let has_harness =
            || ["AGENTS.md", "CLAUDE.md"].iter().any(|name| repository.has(name.as_ref()));
        let unused = (!settings.has_seed() && has_harness()).then(|| UNUSED_HARNESS.to_owned());
        self.warnings.extend(notice.into_iter().chain(unused));
        Ok(Arc::clone(self.open.entry(key).or_insert(Arc::new(repository))))
    }
}

/// The repositories on this machine that any task.toml names.
pub fn local_repositories(settings: &Settings) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(settings.tasks_dir()).follow_links(true).max_depth(2);
    let dirs = entries.into_iter().flatten().filter(|entry| entry.file_type().is_dir());
    let named = dirs.filter_map(|dir| Config::read(dir.path(), settings).ok()?.repo);
    let paths = named.map(|location| PathBuf::from(location.trim_start_matches("file://")));
    paths.filter(|path| path.is_absolute()).sorted().dedup().collect()
}
