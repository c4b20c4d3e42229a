//! `config.json`: what a run was made with. A run may grow, but its models may not change.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::recipe::Recipe;
use crate::bench::split::Part;
use crate::console;
use crate::error::{Error, Result};
use crate::harness::export::Ancestry;
use crate::model::{Effort, Model};
use crate::queue::Worker;
use crate::sandbox::Terms;
use crate::store::layout::{Identity, Layout};
use crate::store::{FormatVersion, files};
use crate::substrate::Name;

pub const FILE: &str = "config.json";
pub const METHOD_VERSION: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub format_version: FormatVersion,
    pub method_version: u32,
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub models: Models,
    pub judge: Option<String>,
    /// Of the latest `run` command. Each job's result says what held for it.
    #[serde(default)]
    pub sandbox: Option<Terms>,
    /// The choice of tasks in the latest run, as ordered pairs of domain and id.
    pub tasks: Vec<(String, String)>,
    pub split: Part,
    pub max_tasks: Option<usize>,
    pub domains: Vec<String>,
    pub last_run_at: jiff::Timestamp,
    /// Of the seed.
    #[serde(default)]
    pub ancestry: Ancestry,
    #[serde(default, flatten)]
    pub recipe: Recipe,
    /// It was begun when `paper` was the default on every benchmark, so a command that names no
    /// protocol resumes it.
    #[serde(default = "is_unmarked")]
    pub predates_guarded: bool,
}

fn is_unmarked() -> bool {
    true
}

/// Whether a finished job has `mark` in its name.
fn is_used(layout: &Layout, mark: &str) -> bool {
    let mut names = layout.job_names();
    names.any(|name| name.contains(mark) && !name.contains(".valid.") && !name.contains(".aside"))
}

fn refusal(layout: &Layout, differences: &[String]) -> Result<()> {
    if differences.is_empty() {
        return Ok(());
    }
    Err(Error::fatal(format!(
        "the run in `{}` was made with other settings: {}",
        layout.run_dir().display(),
        differences.join("; ")
    ))
    .hint("set them back to resume it, or keep this run beside it with --variant NAME, or set HARNESS2_RUNS_DIR to a new folder"))
}

impl Recipe {
    pub fn require_same(&self, recorded: &Self, layout: &Layout) -> Result<()> {
        let was_set = |flag: &str| recorded.flags().iter().any(|set| set.starts_with(flag));
        let differences =
            self.differences(recorded).into_iter().filter(|_| is_used(layout, ".a1."));
        let in_words = |flag| match was_set(flag) {
            _ if flag == "--window" => format!("it had --window {}", recorded.window()),
            true => format!("it had another {flag}, which its {FILE} records"),
            false => format!("it had no {flag}"),
        };
        refusal(layout, &Vec::from_iter(differences.map(in_words)))
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Models {
    pub executor: String,
    executor_effort: Effort,
    pub improver: String,
    improver_effort: Effort,
    improver_channel: String,
    /// The judge, where it grades with the rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grader: Option<String>,
}

impl Models {
    pub fn of(solver: &Worker, improver: &Worker, grader: Option<&Model>) -> Self {
        Self {
            grader: grader.map(|model| model.name.clone()),
            executor: solver.route.name().to_owned(),
            executor_effort: solver.effort,
            improver: improver.route.name().to_owned(),
            improver_effort: improver.effort,
            improver_channel: improver.substrate.name().as_str().to_owned(),
        }
    }

    /// Each setting, with a part of the name of the jobs that depend on it.
    fn named(&self) -> [(&'static str, String, &'static str); 6] {
        [
            ("solver model", self.executor.clone(), ""),
            ("judge model", self.grader.clone().unwrap_or_else(|| "none".to_owned()), ""),
            ("solver effort", self.executor_effort.to_string(), ""),
            ("improver model", self.improver.clone(), ".a1."),
            ("improver effort", self.improver_effort.to_string(), ".a1."),
            ("improver channel", self.improver_channel.clone(), ".a1."),
        ]
    }

    /// Results of different models in one run would not compare. A setting that no result rests
    /// on yet, such as a misspelt name, may be put right.
    pub fn require_same(&self, recorded: &Self, layout: &Layout) -> Result<()> {
        let pairs = recorded
            .named()
            .into_iter()
            .zip(self.named())
            .filter(|(then, now)| then != now && is_used(layout, then.2));
        let differences: Vec<_> = pairs
            .map(|((name, then, _), (_, now, _))| {
                format!("the {name} was `{then}` and is now `{now}`")
            })
            .collect();
        refusal(layout, &differences)
    }
}

impl Config {
    pub fn path(layout: &Layout) -> PathBuf {
        layout.run_dir().join(FILE)
    }

    pub fn load(layout: &Layout) -> Result<Option<Self>> {
        files::read_json(&Self::path(layout)).map_err(|error| {
            error.hint("if another program made this run, set HARNESS2_RUNS_DIR to a new folder")
        })
    }

    pub fn substrate(&self) -> Result<Name> {
        let name = &self.identity.substrate;
        Name::parse(name)
            .ok_or_else(|| Error::fatal(format!("this version has no substrate `{name}`")))
    }

    pub fn store(&self, layout: &Layout) -> Result<()> {
        files::write_json(&Self::path(layout), self)
    }

    /// Every run in a runs folder, the latest first.
    pub fn all(runs: &Path) -> Vec<Self> {
        let read = |dir: PathBuf| {
            files::read_json(&dir.join(FILE)).inspect_err(|error| console::warn(error)).ok()?
        };
        let mut configs: Vec<Self> = Layout::run_dirs(runs).into_iter().filter_map(read).collect();
        configs.sort_by_key(|config| std::cmp::Reverse(config.last_run_at));
        configs
    }
}
