//! Benchmarks: where tasks come from, and how one is put before an agent.

pub mod custom;
pub mod deliverables;
mod inputs;
pub mod order;
mod profile;
pub mod shuffle;
pub mod split;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::inputs::Inputs;
pub use self::profile::Profile;
use crate::error::Result;
use crate::harness::{Surface, Tree};

#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    pub domain: String,
    /// Free of any grading criteria.
    pub text: String,
    pub source: Option<PathBuf>,
    /// A script that decides pass or fail. Only `judge` may look at it.
    pub check: Option<PathBuf>,
}

pub struct Limits {
    pub deadline: Duration,
    /// Characters of one trajectory in the evidence.
    pub trajectory: usize,
}

pub trait Bench {
    /// Sorted by id.
    fn tasks(&self) -> &[Task];

    /// The tree that every task starts from, and warnings about it.
    fn base_tree(&self, surface: &'static Surface) -> Result<(Tree, Vec<String>)>;

    fn profile(&self) -> &Profile;

    fn limits(&self) -> Limits;

    /// Paths that hold answers, which neither the agent nor the improver may see.
    fn answer_keys(&self) -> &globset::GlobSet;

    /// Whether domains with more tasks come first, rather than the order of their names.
    fn largest_domain_first(&self) -> bool;

    /// Where in a workspace the task's text and its source files go.
    fn places(&self) -> (&'static str, &'static str);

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
