//! The method: Propose, Probe, Compose; then select, reflect and remember.
//!
//! It is plain async code that awaits jobs, and resuming is running it again. No score reaches it,
//! unless the user asks for that.

mod checks;
pub mod config;
mod contained;
mod control;
pub mod distill;
mod evidence;
pub mod forecast;
mod guard;
mod improver;
mod leaks;
mod library;
pub mod plain;
pub mod prompts;
pub mod recipe;
pub mod records;
mod refine;
mod reflect;
mod replies;
mod rollout;
mod select;
mod stage;
pub mod sweep;
mod task;
mod trial;
mod vet;

use std::path::PathBuf;

pub use self::checks::Checks;
use self::recipe::Recipe;
pub use self::rollout::{Rollout, text_path};
pub use self::vet::vet_base;
use crate::bench::{Bench, Limits};
use crate::container::Engine;
use crate::error::Result;
use crate::harness::Tree;
use crate::model::Model;
use crate::queue::{Queue, Worker};
use crate::store::layout::{Layout, Mode, Protocol};

/// Everything that stays the same through a run.
#[derive(Clone)]
pub struct Lab<'a> {
    pub queue: &'a Queue,
    pub bench: &'a dyn Bench,
    pub layout: &'a Layout,
    pub modes: &'a [Mode],
    pub base: &'a Tree,
    pub solver: &'a Worker,
    pub improver: &'a Worker,
    /// For checking that scripts compile.
    pub python: Option<PathBuf>,
    pub engine: Option<&'a Engine>,
    /// The model of the verifiers that ask one.
    pub grader: Option<&'a Model>,
    pub recipe: Recipe,
    /// Asked only if the recipe says so.
    pub checks: &'a dyn Checks,
    pub has_control: bool,
}

impl Lab<'_> {
    fn limits(&self) -> Limits {
        self.bench.limits(self.solver.substrate.name())
    }

    /// Removes those that an earlier command left.
    pub async fn clear_containers(&self) -> Result<()> {
        match self.engine {
            Some(engine) => engine.clear_all(&self.layout.containers_dir()).await,
            None => Ok(()),
        }
    }

    fn is_guarded(&self) -> bool {
        self.layout.identity.protocol == Protocol::Guarded
    }
}

/// Awaits everything, then reports the gravest error. Stopping at the first one would throw away
/// jobs that are being paid for.
async fn all<T>(work: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let results = futures::future::join_all(work).await;
    let mut errors = results.iter().filter_map(|result| result.as_ref().err());
    match errors.find(|error| error.ends_run()) {
        Some(error) => Err(error.clone()),
        None => results.into_iter().collect(),
    }
}
