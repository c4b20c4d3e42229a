//! Benchmarks: where tasks come from, and how one is put before an agent.

mod archive;
pub mod briefs;
pub mod custom;
pub mod data;
pub mod deliverables;
pub mod fetch;
pub mod harbor;
mod inputs;
pub mod jb;
pub mod lab;
pub mod order;
mod profile;
pub mod python;
pub mod seed;
pub mod shuffle;
pub mod split;
pub mod wb;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use self::inputs::Inputs;
pub use self::profile::Profile;
use crate::container;
use crate::error::Result;
use crate::harness::{Surface, Tree};
use crate::repository::Repository;
use crate::substrate::{Conduct, Name};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: String,
    pub domain: String,
    pub work_type: Option<String>,
    /// Free of any grading criteria.
    pub text: String,
    pub source: Option<PathBuf>,
    pub standard: Standard,
    /// The user's own standards, for the rating judge alone.
    pub criteria: Option<String>,
    pub venue: Venue,
}

/// Where the agent works.
#[derive(Clone, Debug, Default)]
pub enum Venue {
    /// A new folder with the task's source files.
    #[default]
    Folder,
    Container(Arc<container::Spec>),
    Repository(Arc<Repository>),
}

/// What an answer is held against. Only `judge` may look into the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Standard {
    /// A model rates it against the assignment.
    #[default]
    Rating,
    /// A script decides pass or fail.
    Check(PathBuf),
    /// So does a command.
    Command(CheckCommand),
    /// JobBench's weighted rubrics.
    Rubrics(PathBuf),
    /// LAB's criteria.
    Criteria(PathBuf),
    /// The container's own, which runs with the rollout.
    Verifier,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckCommand {
    pub command: String,
    /// Files to lay over the work first.
    pub hidden: Option<PathBuf>,
    pub timeout: Duration,
}

impl Task {
    pub fn repository(&self) -> Option<&Repository> {
        match &self.venue {
            Venue::Repository(repository) => Some(repository),
            _ => None,
        }
    }

    /// Keeps its repository, if it has one, at the present commit for the runs in `root`.
    pub fn pin(&self, root: &Path) -> Result<()> {
        self.repository().map_or(Ok(()), |repository| repository.pin(root))
    }

    pub fn has_check(&self) -> bool {
        matches!(self.standard, Standard::Check(_) | Standard::Command(_) | Standard::Verifier)
    }

    pub fn needs_judge_model(&self) -> bool {
        !matches!(self.standard, Standard::Check(_) | Standard::Command(_) | Standard::Verifier)
    }

    pub fn container(&self) -> Option<&container::Spec> {
        match &self.venue {
            Venue::Container(spec) => Some(spec),
            _ => None,
        }
    }
}

pub struct Limits {
    pub deadline: Duration,
    /// Characters of one trajectory in the evidence.
    pub trajectory: usize,
    /// Characters of one deliverable in the evidence.
    pub delivered_file: usize,
    /// Fewer characters than these count as nothing delivered.
    pub least_delivered: usize,
    /// Of a patch, editors get only the names of its files.
    pub names_only: bool,
    /// An agent that delivers nothing starts once more.
    pub has_second_try: bool,
    pub conduct: Conduct,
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
            conduct: Conduct::default(),
        }
    }
}

/// What a workspace holds beside the harness and `output/`.
#[derive(Default)]
pub struct Places {
    /// The task's text, unless that is among the source files or in the assignment.
    pub brief: Option<&'static str>,
    pub source: &'static str,
    /// Then all jobs share one copy of the source files.
    pub is_read_only: bool,
    /// The script that prints documents.
    pub has_reader: bool,
    /// Hidden files at the top of `output/` are no deliverables.
    pub drops_dot_files: bool,
}

pub trait Bench {
    /// Sorted by id.
    fn tasks(&self) -> &[Task];

    /// The tree that every task starts from, and warnings about it. Its surface may be narrower.
    fn base_tree(&self, surface: &'static Surface) -> Result<(Tree, Vec<String>)>;

    fn profile(&self, task: &Task) -> &Profile;

    fn limits(&self, substrate: Name) -> Limits;

    /// Paths that hold answers, which neither the agent nor the improver may see.
    fn answer_keys(&self) -> &globset::GlobSet;

    /// Whether domains with more tasks come first, rather than the order of their names.
    fn largest_domain_first(&self) -> bool {
        false
    }

    fn places(&self) -> Places;

    /// What the agent is told.
    fn assignment(&self, task: &Task, workspace: &Path) -> String;
}

/// Matches a whole relative path or any tail of it after a `/`. A `*` also crosses a `/`.
pub fn answer_key_globs(patterns: &[&str]) -> globset::GlobSet {
    let globs = patterns.iter().map(|pattern| {
        globset::Glob::new(&format!("**/{pattern}")).expect("a pattern in the source is valid")
    });
    globset::GlobSet::new(globs).expect("a pattern in the source is valid")
}
