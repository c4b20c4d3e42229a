//! Many rollouts at once. No fault in one throws away another that is being paid for.

use std::collections::BTreeMap;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::runner::{FrozenTask, Runner};
use crate::base::error::{Error, Result};
use crate::runtime::{JobCount, Runtime};
use crate::tasks::Task;

/// Awaits all the work of one task, and then gives the gravest error if there was any.
pub async fn all<T>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    gravest(join_all(work).await)
}

/// All the values, or else an error that ends the run, or else the first.
pub fn gravest<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let mut errors = results.iter().filter_map(|result| result.as_ref().err());
    match errors.find(|error| error.ends_run()) {
        Some(error) => Err(error.clone()),
        None => results.into_iter().collect(),
    }
}

/// Gives the result of `work` for each item, in their order. Only as many are open at once as can
/// keep the slots full, since each may hold much in memory.
pub async fn side_by_side<I, T>(
    runtime: &Runtime,
    items: impl IntoIterator<Item = I>,
    work: impl AsyncFn(I) -> T,
) -> Vec<T> {
    let work = stream::iter(items.into_iter().enumerate())
        .map(async |(position, item)| (position, work(item).await));
    let results: BTreeMap<_, _> = work.buffer_unordered(runtime.width()).collect().await;
    results.into_values().collect()
}

/// What came of working on many tasks. Each list is in the tasks' order.
pub struct Batch<'t, T> {
    pub done: Vec<(&'t Task, T)>,
    pub faults: Vec<(&'t Task, Error)>,
    /// What stopped the run before the other tasks were done.
    pub stop: Option<Error>,
}

impl Runner<'_> {
    /// Does `work` on each task, given with its position. `jobs` says how many jobs a task takes, so
    /// that under a cap a task begins only when it is likely to be finished.
    pub async fn for_each<'t, T>(
        &self,
        tasks: &[&'t Task],
        jobs: impl Fn(&Task) -> JobCount,
        work: impl AsyncFn(usize, &FrozenTask<'t>) -> Result<T>,
    ) -> Batch<'t, T> {
        let runtime = self.runtime;
        tasks.iter().for_each(|task| runtime.announce(&task.id, jobs(task)));
        let results =
            side_by_side(runtime, tasks.iter().copied().enumerate(), async |(position, task)| {
                runtime.admit(&task.id, tasks.len() - position).await;
                let result = async { work(position, &self.freeze(task)?).await }.await;
                let is_stopped = result.as_ref().is_err_and(Error::ends_run);
                runtime.dismiss(&task.id, (!is_stopped).then_some(result.is_ok()));
                result
            });
        let mut batch = Batch { done: Vec::new(), faults: Vec::new(), stop: None };
        for (&task, result) in tasks.iter().zip(results.await) {
            match result {
                Ok(value) => batch.done.push((task, value)),
                Err(error) if error.ends_run() => batch.stop = batch.stop.or(Some(error)),
                Err(error) => batch.faults.push((task, error)),
            }
        }
        batch
    }
}
