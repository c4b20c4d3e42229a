//! A run over a stream of tasks. Domains run side by side, and a domain's tasks one after another,
//! because each waits for the lessons of those before it.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::{FutureExt, join, join_all};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::Lab;
use super::library::{self, Entry};
use super::records::{Status, Summary};
use super::task::{Case, Shelves};
use crate::bench::order::Domain;
use crate::bench::{Inputs, Task};
use crate::error::Result;
use crate::store::layout::Mode;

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
    let of_domain = |domain: &Domain| domain.tasks.iter().map(|task| freeze(lab, task)).collect();
    let inputs: Vec<Vec<_>> = domains.iter().map(of_domain).collect::<Result<_>>()?;
    let workers = Semaphore::new(workers.min(domains.len()));
    let runs = domains.iter().zip(&inputs).map(|(domain, inputs)| {
        let tasks = domain.tasks.iter().zip(inputs).enumerate();
        let cases: Vec<_> = tasks
            .map(|(position, (task, inputs))| {
                Case::open(lab, task, inputs, domain.tasks.len() - position - 1)
            })
            .collect();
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
    let in_turn = async {
        let mut shelves: Shelves = lab.modes.iter().map(|mode| (*mode, Vec::new())).collect();
        let mut tasks = Vec::new();
        for (position, (case, bases)) in cases.iter().zip(&bases).enumerate() {
            let library_entries_before =
                shelves.iter().map(|(mode, entries)| (*mode, entries.len())).collect();
            let mut record = TaskRecord {
                task: case.task.id.clone(),
                status: Status::Stopped,
                error: None,
                library_entries_before,
            };
            let bases = bases.clone().await;
            match run_task(
                case,
                bases.as_ref().map(|bases| bases.as_slice()).map_err(Clone::clone),
                &mut shelves,
            )
            .await
            {
                Ok(summary) => {
                    let control = summary.control_error.as_ref().filter(|_| lab.has_control);
                    record.error = lab
                        .modes
                        .iter()
                        .find_map(|mode| summary.problem(*mode))
                        .or(control)
                        .cloned();
                    record.status = match (&record.error, case.is_finished()) {
                        (Some(_), _) => summary.status,
                        (None, true) => Status::Skipped,
                        (None, false) => Status::Ok,
                    };
                    listener(domain, position, &record, &summary);
                }
                Err(error) => lab.queue.halt(&error),
            }
            lab.queue.dismiss(&case.task.id);
            tasks.push(record);
        }
        tasks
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

async fn run_task(
    case: &Case<'_>,
    bases: Result<&[super::Rollout]>,
    shelves: &mut Shelves,
) -> Result<Summary> {
    let (layout, task) = (case.lab.layout, case.task);
    if !case.is_finished() {
        case.lab.queue.require_running()?;
    }
    let summary = case.finish(bases, shelves).await?;
    for (mode, shelf) in shelves {
        let id = summary.answer(*mode).and_then(|answer| answer.library_entry.as_ref());
        let entry = id.map(|id| Entry::load(layout, id)).transpose()?;
        library::publish(layout, *mode, &task.domain, &task.id, entry.as_ref())?;
        shelf.extend(entry);
    }
    Ok(summary)
}
