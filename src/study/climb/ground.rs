//! What a climb needs done. The real one runs agents, and the tests have a simulated one.

use super::round::{Decision, Round};
use super::standing::Sample;
use super::state::{Aim, Cause, Climb};
use crate::base::error::Result;
use crate::gateway::model::Spend;
use crate::rollout::Label;

/// What one editor has made.
#[derive(Clone)]
pub struct Edit {
    pub label: Label,
    /// The new harness, or why there is none.
    pub harness: Result<String, Decision>,
    pub notes: String,
    pub diff: String,
    /// The number of the harness's characters.
    pub size: usize,
    pub usage: Spend,
}

/// An edit, with its rollout on the task that it was made for.
#[derive(Clone)]
pub struct Probe {
    pub edit: Edit,
    pub sample: Sample,
}

/// Failures that have one cause.
pub struct Group {
    pub name: String,
    pub promise: u8,
    pub tasks: Vec<String>,
}

/// Asking again for the same thing must give the same, and cost nothing. An error that does not
/// end the run is a fault of one task.
pub trait Ground {
    /// One scored rollout. Work that has no score is compared with that of `rival`, if there is one.
    async fn run(
        &self,
        task: &str,
        harness: &str,
        draw: Label,
        rival: Option<&Sample>,
    ) -> Result<Sample>;

    /// Sorts `failures` of `harness` into the `known` causes and new ones. Any may be left out.
    async fn diagnose(
        &self,
        harness: &str,
        failures: &[(&str, &Sample)],
        known: &[&Cause],
    ) -> Result<(Vec<Group>, Spend)>;

    /// Has the editor that `label` names work on the aim. A composer is given the `probes`.
    async fn edit(&self, aim: &Aim, label: Label, probes: &[Probe]) -> Result<Edit>;

    /// Makes the change from `start` to `edited` in `onto`. `None` if they conflict.
    fn rebase(&self, start: &str, edited: &str, onto: &str) -> Result<Option<String>>;

    fn size(&self, harness: &str) -> Result<usize>;

    /// Whether the caps leave room for one more round, beside those under way and the verdict.
    fn affords_round(&self, climb: &Climb) -> bool;

    fn store(&self, climb: &Climb) -> Result<()>;

    fn announce(&self, round: &Round);
}

/// Gives the inner error for a fault of one task, and the outer for one that ends the run.
pub(super) fn unless_stopped<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(stop) if stop.ends_run() => Err(stop),
        result => Ok(result.map_err(|fault| fault.with_hint())),
    }
}

/// Awaits all the work, and then gives each result unless the run has ended.
pub(super) async fn each<T>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<Result<T, String>>> {
    futures::future::join_all(work).await.into_iter().map(unless_stopped).collect()
}
