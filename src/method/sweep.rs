//! A run over a stream of tasks. Domains run side by side. Within one, a task waits for the lessons of
//! those that are at least a window before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::StreamExt;
use futures::future::{FutureExt, join, join_all};
use futures::stream::FuturesOrdered;
use serde::Serialize;
use tokio::sync::Semaphore;

use super::library::{Entry, Published, Shelf};
use super::records::{Status, Summary};
use super::task::{Case, Shelves};
use super::{Lab, Rollout};
use crate::bench::order::Domain;
use crate::bench::{Inputs, Task};
use crate::error::Result;
use crate::store::layout::{Mode, domain_slug};
use crate::store::stamps::Stamps;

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

/// `workers` is how many domains may run at once. If the queue stops, the records say how far it got.
pub async fn sweep(
    lab: &Lab<'_>,
    domains: &[Domain],
    workers: usize,
    listener: Listener<'_>,
) -> Result<Vec<DomainRecord>> {
    let stamps = Stamps::at(lab.layout.stamps());
    let of_domain =
        |domain: &Domain| domain.tasks.iter().map(|task| freeze_with(lab, task, &stamps)).collect();
    let inputs: Vec<Vec<_>> = domains.iter().map(of_domain).collect::<Result<_>>()?;
    let workers = Semaphore::new(workers.min(domains.len()));
    let runs = domains.iter().zip(&inputs).map(|(domain, inputs)| {
        let tasks = domain.tasks.iter().zip(inputs).enumerate();
        let cases: Vec<_> = tasks
            .map(|(position, (task, inputs))| {
                Case::open(
                    lab,
                    task,
                    inputs,
                    (domain.tasks.len() - position - 1) / lab.recipe.window(),
                )
            })
            .collect();
        let whole = lab.recipe.plan(&lab.layout.identity, lab.modes.len(), lab.has_control);
        lab.queue.skip(
            (whole.rollouts + whole.improver_calls)
                * cases.iter().filter(|case| case.is_finished()).count(),
        );
        for case in cases.iter().filter(|case| !case.is_finished()) {
            let plan =
                lab.recipe.plan(&lab.layout.identity, case.pending.len(), case.lacks_control);
            lab.queue.plan(&case.task.id, plan);
        }
        let workers = &workers;
        async move {
            let _worker = workers.acquire().await;
            run_domain(lab, domain, &cases, listener).await
        }
    });
    Ok(join_all(runs).await)
}

/// Fixes what the task's jobs will read.
pub fn freeze(lab: &Lab, task: &Task) -> Result<Inputs> {
    freeze_with(lab, task, &Stamps::default())
}

fn freeze_with(lab: &Lab, task: &Task, stamps: &Stamps) -> Result<Inputs> {
    // Without money, what has been paid for can still be read.
    lab.queue
        .require_running()
        .or_else(|stop| if stop.is_out_of_money() { Ok(()) } else { Err(stop) })?;
    task.pin(&lab.layout.root)?;
    Inputs::freeze(
        task,
        lab.bench.answer_keys(),
        lab.bench.places().is_read_only,
        &lab.layout.inputs_dir(),
        stamps,
    )
}

async fn run_domain(
    lab: &Lab<'_>,
    domain: &Domain,
    cases: &[Case<'_>],
    listener: Listener<'_>,
) -> DomainRecord {
    let bases: Vec<_> = cases
        .iter()
        .map(|case| case.base_rollouts().map(|bases| bases.map(Rc::new)).shared())
        .collect();
    let shelves: BTreeMap<_, _> = lab.modes.iter().map(|mode| (*mode, Shelf::default())).collect();
    let in_turn = async {
        let library_of = |mode: &Mode| {
            Published::at(lab.layout.library_dir(*mode).join(domain_slug(&domain.name)))
        };
        let mut libraries: Vec<_> = lab.modes.iter().map(library_of).collect();
        let (mut tasks, mut open, mut waiting) =
            (Vec::new(), FuturesOrdered::new(), cases.iter().zip(&bases).enumerate());
        loop {
            // Lessons are shelved in the tasks' order, so what a task sees does not depend on timing.
            for (position, (case, bases)) in waiting.by_ref().take(lab.recipe.window() - open.len())
            {
                let earlier = shelves.iter().map(|(mode, shelf)| (*mode, shelf.so_far())).collect();
                open.push_back(async move {
                    let (record, summary) = run_task(case, bases.clone().await, &earlier).await;
                    summary.iter().for_each(|summary| listener(domain, position, &record, summary));
                    (case.task, record, summary)
                });
            }
            let Some((task, record, summary)) = open.next().await else { return tasks };
            for ((mode, library), summary) in
                lab.modes.iter().zip(&mut libraries).zip(summary.iter().cycle())
            {
                let id = summary.answer(*mode).and_then(|answer| answer.library_entry.as_ref());
                let entry = id.map(|id| Entry::load(lab.layout, id)).transpose();
                match entry.and_then(|entry| library.show(&task.id, entry.as_ref()).map(|()| entry))
                {
                    Ok(entry) => {
                        entry.into_iter().for_each(|entry| shelves[mode].add(entry, &task.text))
                    }
                    Err(error) => lab.queue.halt(&error),
                }
            }
            tasks.push(record);
        }
    };
    // The base rollouts of later tasks fill the slots that the task in turn leaves idle.
    let (tasks, _) = join(in_turn, join_all(bases.iter().cloned())).await;
    let count =
        |statuses: [Status; 2]| tasks.iter().filter(|task| statuses.contains(&task.status)).count();
    DomainRecord {
        domain: domain.name.clone(),
        n_tasks: tasks.len(),
        seed: lab.layout.identity.seed,
        done: count([Status::Ok, Status::Skipped]),
        failed: count([Status::Partial, Status::BaseFailed]),
        tasks,
    }
}

/// There is no summary if the run has stopped.
async fn run_task(
    case: &Case<'_>,
    bases: Result<Rc<Vec<Rollout>>>,
    shelves: &Shelves<'_, '_>,
) -> (TaskRecord, Option<Summary>) {
    let (lab, bases) =
        (case.lab, bases.as_ref().map(|bases| bases.as_slice()).map_err(Clone::clone));
    let summary = match lab.queue.require_running() {
        Err(stop) if !case.is_finished() => Err(stop),
        _ => case.finish(bases, shelves).await,
    };
    let summary = summary.inspect_err(|error| lab.queue.halt(error)).ok();
    let error = summary.as_ref().and_then(|summary| {
        let control = summary.control_error.as_ref().filter(|_| lab.has_control);
        lab.modes.iter().find_map(|mode| summary.problem(*mode)).or(control).cloned()
    });
    let status = match (&summary, &error) {
        (None, _) => Status::Stopped,
        (Some(summary), Some(_)) => summary.status,
        (Some(_), None) if case.is_finished() => Status::Skipped,
        (Some(_), None) => Status::Ok,
    };
    lab.queue.dismiss(&case.task.id, summary.as_ref().map(|_| error.is_none()));
    let library_entries_before =
        shelves.iter().map(|(mode, earlier)| (*mode, earlier.count)).collect();
    (TaskRecord { task: case.task.id.clone(), status, error, library_entries_before }, summary)
}
