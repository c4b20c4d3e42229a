//! Benchmarks: where tasks come from, and how one is put before an agent.

mod archive;
pub mod benchmark;
pub mod briefs;
pub mod choice;
pub mod custom;
pub mod data;
pub mod deliverables;
pub mod examples;
pub mod fetch;
pub mod harbor;
mod inputs;
pub mod jb;
pub mod kinship;
pub mod lab;
mod likeness;
pub mod order;
mod profile;
pub mod python;
pub mod repository;
pub mod seed;
pub mod setup;
pub mod shuffle;
pub mod split;
pub mod wb;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use globset::GlobSet;

pub use self::inputs::Inputs;
pub use self::profile::Profile;
use crate::base::error::Result;
use crate::formats::harness::{Surface, Tree};
use crate::formats::test_results::Format;
use crate::runtime::container;
use crate::substrate::{AgentLimits, Name};
use crate::tasks::repository::Repository;

/// A value, and the warnings that reading it gave.
pub type Warned<T> = (T, Vec<String>);

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: String,
    pub domain: String,
    pub work_type: Option<String>,
    /// The task's description, which is free of any grading criteria.
    pub text: String,
    pub source: Option<PathBuf>,
    pub grading: Grading,
    /// The user's own criteria, for the rating judge alone.
    pub criteria: Option<String>,
    pub environment: Environment,
    /// Work that passes the check. Only `judge` may read it.
    pub solution: Option<Solution>,
    /// Tasks of one group fall on one side of any split.
    pub group: Option<String>,
    /// Whether its agent and its check reach no web, whatever the run's network is.
    pub is_offline: bool,
    /// When the work was really done. The newest tasks are the ones held out.
    pub date: Option<jiff::Timestamp>,
    /// Whether its problem was made up. Such a task is held out only where real ones are too few.
    pub is_planted: bool,
    /// Kept once it is known, since finding it reads all the task's files.
    pub likeness: Arc<OnceLock<Result<String>>>,
}

#[derive(Clone, Debug)]
pub enum Solution {
    /// A folder of deliverables, or of files to lay over the repository.
    Files(PathBuf),
    Diff(PathBuf),
}

/// Where the agent works.
#[derive(Clone, Debug, Default)]
pub enum Environment {
    /// A new folder with the task's source files.
    #[default]
    Folder,
    Container(Arc<container::Spec>),
    Repository(Arc<Repository>),
}

/// How an answer is graded. Only `judge` may read the file that a variant names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Grading {
    /// A model rates it against the assignment.
    #[default]
    Rating,
    /// A script decides pass or fail.
    Check(PathBuf),
    /// A command decides pass or fail.
    Command(CheckCommand),
    /// JobBench's weighted rubrics.
    Rubrics(PathBuf),
    /// LAB's criteria.
    Criteria(PathBuf),
    /// The container's own verifier, which runs with the rollout.
    Verifier,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckCommand {
    pub command: String,
    /// Files to lay over the work first.
    pub hidden: Option<PathBuf>,
    pub timeout: Duration,
    /// How the command reports each test.
    pub results: Option<Format>,
    /// The file that lists the tests which must pass. Without one, the exit status decides.
    pub tests: Option<PathBuf>,
    /// Whether the work's changes to test files are left out.
    pub ignores_test_edits: bool,
}

impl Task {
    pub fn repository(&self) -> Option<&Repository> {
        match &self.environment {
            Environment::Repository(repository) => Some(repository),
            _ => None,
        }
    }

    /// Keeps the task's repository, if it has one, at the present commit for the runs in `root`.
    pub fn pin(&self, root: &Path) -> Result<()> {
        self.repository().map_or(Ok(()), |repository| repository.pin(root))
    }

    /// The task's own time for a rollout, if it states one.
    pub fn deadline(&self) -> Option<Duration> {
        self.container()?.deadline
    }

    pub fn has_check(&self) -> bool {
        matches!(self.grading, Grading::Check(_) | Grading::Command(_) | Grading::Verifier)
    }

    pub fn needs_judge_model(&self) -> bool {
        !self.has_check()
    }

    pub fn container(&self) -> Option<&container::Spec> {
        match &self.environment {
            Environment::Container(spec) => Some(spec),
            _ => None,
        }
    }
}

pub struct Limits {
    pub deadline: Duration,
    /// The most characters of one trajectory in the evidence.
    pub trajectory: usize,
    /// The most characters of one deliverable in the evidence.
    pub delivered_file: usize,
    /// Fewer characters than these count as nothing delivered.
    pub least_delivered: usize,
    /// The improver sees only the names of a patch's files.
    pub names_only: bool,
    /// An agent that delivers nothing starts once more.
    pub has_second_try: bool,
    pub agent_limits: AgentLimits,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(2400),
            trajectory: 8_000_000,
            delivered_file: usize::MAX,
            least_delivered: 0,
            names_only: false,
            has_second_try: false,
            agent_limits: AgentLimits::default(),
        }
    }
}

/// What a workspace holds beside the harness and `output/`.
#[derive(Default)]
pub struct Places {
    /// The file for the task's text, unless that is among the source files or in the assignment.
    pub brief: Option<&'static str>,
    pub source: &'static str,
    /// A second path to the source files: the one that they have in the task's own folder.
    pub source_alias: Option<&'static str>,
    /// The source files are read-only, so all jobs share one copy.
    pub is_read_only: bool,
    /// The workspace has the script that prints documents.
    pub has_reader: bool,
    /// Hidden files at the top of `output/` are no deliverables.
    pub drops_dot_files: bool,
}

pub trait Bench {
    /// All tasks, sorted by id.
    fn tasks(&self) -> &[Task];

    /// The tree that every task starts from, and warnings about it. Its surface may be narrower.
    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>>;

    fn profile(&self, task: &Task) -> &Profile;

    fn limits(&self, _substrate: Name) -> Limits {
        Limits::default()
    }

    /// Paths that hold answers, which neither the agent nor the improver may see.
    fn answer_keys(&self) -> &GlobSet {
        static NONE: GlobSet = GlobSet::empty();
        &NONE
    }

    /// What the user has had to tell their agent in past work, for the improver to read.
    fn corrections(&self) -> Option<&str> {
        None
    }

    /// Whether domains with more tasks come first, rather than the order of their names.
    fn largest_domain_first(&self) -> bool {
        false
    }

    fn places(&self) -> Places {
        Places::default()
    }

    /// What the agent is told. Its paths start with `workspace`, so an empty one makes them relative.
    fn assignment(&self, task: &Task, _workspace: &Path) -> String {
        task.text.clone()
    }
}

/// The first warning as an aside, for the error that no task was found.
fn first_in_brackets(warnings: &[String]) -> String {
    warnings.first().map(|warning| format!(" ({warning})")).unwrap_or_default()
}

/// Matches a whole relative path or any tail of it after a `/`. A `*` also crosses a `/`.
pub fn answer_key_globs(patterns: &[&str]) -> GlobSet {
    let globs = patterns.iter().map(|pattern| {
        globset::Glob::new(&format!("**/{pattern}")).expect("a pattern in the source is valid")
    });
    GlobSet::new(globs).expect("a pattern in the source is valid")
}
