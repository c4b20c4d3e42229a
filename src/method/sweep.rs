//! A run over a stream of tasks. Domains run side by side. Within one, a task waits for the lessons of
//! those that are at least a window before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::StreamExt;
use futures::future::{FutureExt, TryFutureExt, join, join_all};
use futures::stream::FuturesOrdered;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::candidate::Observed;
use super::context::RunContext;
use super::library::{Catalog, Entry, Published};
use super::pending::{Libraries, PendingTask};
use super::records::{Status, Summary};
use super::task_run::TaskRun;
use crate::base::error::Result;
use crate::base::store::layout::{Mode, domain_slug};
use crate::base::store::stamps::Stamps;
use crate::tasks::order::Domain;

#[derive(Serialize)]
pub struct DomainRecord {
    pub domain: String,
    n_tasks: usize,
    seed: Option<i64>,
    pub done: usize,
    pub failed: usize,
    pub tasks: Vec<TaskRecord>,
}

#[derive(Serialize)]
pub struct TaskRecord {
    pub task: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    library_entries_before: BTreeMap<Mode, usize>,
}

/// Called as each task ends, with its domain, its position there and its summary.
pub type Listener<'a> = &'a dyn Fn(&Domain, usize, &TaskRecord, &Summary);

/// `workers` is how many domains may run at once. If the run stops, the records say how far it got.
pub async fn sweep(
    context: &RunContext<'_>,
    domains: &[Domain],
    workers: usize,
    listener: Listener<'_>,
) -> Result<Vec<DomainRecord>> {
    let RunContext { runtime, layout, recipe, .. } = context;
    let stamps = Stamps::at(layout.stamps());
    let freeze = |task| context.rollouts.freeze_with(task, &stamps);
    let frozen = domains.iter().map(|domain| domain.tasks.iter().map(freeze).collect());
    let frozen: Vec<Vec<_>> = frozen.collect::<Result<_>>()?;
    let workers = &Semaphore::new(workers.min(domains.len()));
    let runs = domains.iter().zip(&frozen).map(|(domain, tasks)| {
        let open = |(position, task)| {
            let followers = (tasks.len() - position - 1) / recipe.window();
            PendingTask::open(TaskRun::new(context, task, followers))
        };
        let tasks: Vec<_> = tasks.iter().enumerate().map(open).collect();
        let whole = recipe.jobs(&layout.identity, context.modes.len(), context.has_control);
        for task in &tasks {
            if task.is_finished() {
                runtime.progress().skip(whole.total());
            } else {
                let left = recipe.jobs(&layout.identity, task.modes.len(), task.lacks_control);
                runtime.announce(&task.run.task.id, left);
            }
        }
        async move {
            let _worker = workers.acquire().await;
            run_domain(context, domain, &tasks, listener).await
        }
    });
    Ok(join_all(runs).await)
}

async fn run_domain(
    context: &RunContext<'_>,
    domain: &Domain,
    pending_tasks: &[PendingTask<'_>],
    listener: Listener<'_>,
) -> DomainRecord {
    let bases = pending_tasks.iter().map(PendingTask::base_rollouts);
    let bases: Vec<_> = bases.map(|bases| bases.map_ok(Rc::new).shared()).collect();
    let catalogs: BTreeMap<_, _> =
        context.modes.iter().map(|mode| (*mode, Catalog::default())).collect();
    let in_turn = async {
        let library_of = |mode: &Mode| {
            Published::at(context.layout.library_dir(*mode).join(domain_slug(&domain.name)))
        };
        let mut libraries: Vec<_> = context.modes.iter().map(library_of).collect();
        let mut tasks = Vec::new();
        let mut open = FuturesOrdered::new();
        let mut waiting = pending_tasks.iter().zip(&bases).enumerate();
        loop {
            // Lessons are added in the tasks' order, so what a task sees does not depend on timing.
            let free = context.recipe.window() - open.len();
            for (position, (pending, bases)) in waiting.by_ref().take(free) {
                let earlier =
                    catalogs.iter().map(|(mode, catalog)| (*mode, catalog.so_far())).collect();
                open.push_back(async move {
                    let (record, summary) = run_task(pending, bases.clone().await, &earlier).await;
                    summary.iter().for_each(|summary| listener(domain, position, &record, summary));
                    (pending.run.task, record, summary)
                });
            }
            let Some((task, record, summary)) = open.next().await else { return tasks };
            tasks.push(record);
            let Some(summary) = summary else { continue };
            for (mode, library) in context.modes.iter().zip(&mut libraries) {
                let id = summary.answer(*mode).and_then(|answer| answer.library_entry.as_ref());
                let entry = id.map(|id| Entry::load(context.layout, id)).transpose();
                let publish =
                    |entry: Option<Entry>| library.show(&task.id, entry.as_ref()).map(|()| entry);
                match entry.and_then(publish) {
                    Ok(Some(entry)) => catalogs[mode].add(entry, &task.text),
                    Ok(None) => {}
                    Err(error) => context.runtime.halt(&error),
                }
            }
        }
    };
    // The base rollouts of later tasks fill the slots that the current tasks leave idle.
    let (tasks, _) = join(in_turn, join_all(bases.iter().cloned())).await;
    let count =
        |statuses: [Status; 2]| tasks.iter().filter(|task| statuses.contains(&task.status)).count();
    DomainRecord {
        domain: domain.name.clone(),
        n_tasks: tasks.len(),
        seed: context.layout.identity.seed,
        done: count([Status::Ok, Status::Skipped]),
        failed: count([Status::Partial, Status::BaseFailed]),
        tasks,
    }
}

/// Gives no summary if the run has stopped.
async fn run_task(
    pending: &PendingTask<'_>,
    bases: Result<Rc<Vec<Observed>>>,
    catalogs: &Libraries<'_, '_>,
) -> (TaskRecord, Option<Summary>) {
    let TaskRun { context, task, .. } = pending.run;
    let bases = bases.as_ref().map(|bases| bases.as_slice()).map_err(Clone::clone);
    let summary = match context.runtime.require_running() {
        Err(stop) if !pending.is_finished() => Err(stop),
        _ => pending.finish(bases, catalogs).await,
    };
    let summary = summary.inspect_err(|error| context.runtime.halt(error)).ok();
    let error = summary.as_ref().and_then(|summary| {
        let control = summary.control_error.as_ref().filter(|_| context.has_control);
        context.modes.iter().find_map(|mode| summary.problem(*mode)).or(control).cloned()
    });
    let status = match (&summary, &error) {
        (None, _) => Status::Stopped,
        (Some(summary), Some(_)) => summary.status,
        (Some(_), None) if pending.is_finished() => Status::Skipped,
        (Some(_), None) => Status::Ok,
    };
    context.runtime.dismiss(&task.id, summary.as_ref().map(|_| error.is_none()));
    let library_entries_before =
        catalogs.iter().map(|(mode, earlier)| (*mode, earlier.count)).collect();
    (TaskRecord { task: task.id.clone(), status, error, library_entries_before }, summary)
}
