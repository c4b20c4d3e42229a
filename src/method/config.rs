//! `config.json`: what a run was made with. A run may grow, but its models may not change.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::context::RunContext;
use super::recipe::Recipe;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::store::layout::{Identity, Layout};
use crate::base::store::{FormatVersion, files};
use crate::formats::harness::export::Ancestry;
use crate::gateway::model::{Effort, Model};
use crate::runtime::{JobKind, Worker, stored_results};
use crate::sandbox::Terms;
use crate::substrate::Name;
use crate::tasks::choice::Chosen;

pub const FILE: &str = "config.json";
const METHOD_VERSION: u32 = 2;
const ANY_RESULT: &[JobKind] = &[JobKind::Rollout, JobKind::Improver, JobKind::Verdict];
const IMPROVER: &[JobKind] = &[JobKind::Improver];

#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub format_version: FormatVersion,
    pub method_version: u32,
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub models: Models,
    pub judge: Option<String>,
    /// The sandbox of the latest `run` command. Each job's result records its own.
    #[serde(default)]
    pub sandbox: Option<Terms>,
    /// The tasks of the latest command.
    #[serde(flatten)]
    pub chosen: Chosen,
    pub last_run_at: jiff::Timestamp,
    /// Where the seed came from.
    #[serde(default)]
    pub ancestry: Ancestry,
    #[serde(default, flatten)]
    pub recipe: Recipe,
}

/// Whether the run has a stored job of one of these kinds.
fn has_jobs(layout: &Layout, kinds: &[JobKind]) -> bool {
    #[derive(Deserialize)]
    struct Stored {
        kind: JobKind,
    }
    let mut stored =
        layout.own_jobs_dirs().into_iter().flat_map(stored_results::<Stored>).flatten();
    stored.any(|job| kinds.contains(&job.kind))
}

fn refuse_differences(layout: &Layout, differences: &[String]) -> Result<()> {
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
    fn require_same(&self, recorded: &Self, layout: &Layout) -> Result<()> {
        let was_set = |flag: &str| recorded.flags().iter().any(|set| set.starts_with(flag));
        let differences =
            self.differences(recorded).into_iter().filter(|_| has_jobs(layout, IMPROVER));
        let in_words = |flag| match was_set(flag) {
            _ if flag == "--window" => format!("it had --window {}", recorded.window()),
            true => format!("it had another {flag}, which its {FILE} records"),
            false => format!("it had no {flag}"),
        };
        refuse_differences(layout, &Vec::from_iter(differences.map(in_words)))
    }
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Models {
    pub executor: String,
    executor_effort: Effort,
    pub improver: String,
    improver_effort: Effort,
    improver_channel: String,
    /// The judge model, if it grades as part of each rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grader: Option<String>,
}

impl Models {
    fn of(solver: &Worker, improver: &Worker, grader: Option<&Model>) -> Self {
        Self {
            grader: grader.map(|model| model.name.clone()),
            executor: solver.route.name().to_owned(),
            executor_effort: solver.effort,
            improver: improver.route.name().to_owned(),
            improver_effort: improver.effort,
            improver_channel: improver.substrate.name().as_str().to_owned(),
        }
    }

    /// Each setting, with the kinds of job that depend on it.
    fn named(&self) -> [(&'static str, String, &'static [JobKind]); 6] {
        [
            ("solver model", self.executor.clone(), ANY_RESULT),
            ("judge model", self.grader.clone().unwrap_or_else(|| "none".to_owned()), ANY_RESULT),
            ("solver effort", self.executor_effort.to_string(), ANY_RESULT),
            ("improver model", self.improver.clone(), IMPROVER),
            ("improver effort", self.improver_effort.to_string(), IMPROVER),
            ("improver channel", self.improver_channel.clone(), IMPROVER),
        ]
    }

    /// Results of different models in one run would not compare. A setting that no result rests
    /// on yet, such as a misspelt name, may be put right.
    fn require_same(&self, recorded: &Self, layout: &Layout) -> Result<()> {
        let mut differences = Vec::new();
        for ((name, then, kinds), (_, now, _)) in recorded.named().into_iter().zip(self.named()) {
            if then != now && has_jobs(layout, kinds) {
                differences.push(format!("the {name} was `{then}` and is now `{now}`"));
            }
        }
        refuse_differences(layout, &differences)
    }
}

impl Config {
    /// Records what a command refines, and with what. It refuses models or a recipe that the run's
    /// stored jobs were not made with. `judge` replaces the recorded one, if it is given.
    pub fn record(
        context: &RunContext,
        chosen: Chosen,
        ancestry: &Ancestry,
        judge: Option<&Model>,
    ) -> Result<Self> {
        let RunContext { layout, recipe, rollouts, .. } = *context;
        let models = Models::of(rollouts.solver, context.improver.worker, rollouts.grader);
        let (terms, mut judge) = (context.runtime.terms(), judge.map(|judge| judge.name.clone()));
        if let Some(recorded) = Self::load(layout)? {
            models.require_same(&recorded.models, layout)?;
            recipe.require_same(&recorded.recipe, layout)?;
            judge = judge.or(recorded.judge);
        }
        let config = Self {
            format_version: FormatVersion,
            method_version: METHOD_VERSION,
            identity: layout.identity.clone(),
            models,
            judge,
            sandbox: Some(terms.clone()),
            chosen,
            last_run_at: jiff::Timestamp::now(),
            ancestry: ancestry.clone(),
            recipe: recipe.clone(),
        };
        config.store(layout).map(|()| config)
    }

    /// The `--window` that a run began with. It stays, however many slots later commands have.
    pub fn recorded_window(layout: &Layout) -> Option<NonZeroUsize> {
        Self::load(layout).ok()?.map(|config| config.recipe.window.unwrap_or(NonZeroUsize::MIN))
    }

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
