//! One `run` command: the method on a stream of tasks, and the record of how far it got.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::context::Study;
use crate::base::error::{Error, Result};
use crate::base::store::FormatVersion;
use crate::base::store::layout::{Identity, Layout, Mode, Protocol};
use crate::gateway::budget::{Bill, Caps};
use crate::gateway::model::Spend;
use crate::method::RunContext;
use crate::method::sweep::{self, DomainRecord, Listener};
use crate::sandbox::Terms;
use crate::tasks::choice::TaskFilter;
use crate::tasks::order::Domain;

/// The field names are those of the Python reference.
#[derive(Serialize)]
pub struct SweepRecord {
    format_version: FormatVersion,
    benchmark: String,
    substrate: String,
    k: usize,
    modes: Vec<Mode>,
    seed: Option<i64>,
    protocol: Protocol,
    variant: Option<String>,
    control: bool,
    tag: String,
    domain_order: Vec<String>,
    max_tasks: Option<usize>,
    only_tasks: (),
    started_at: Timestamp,
    finished_at: Timestamp,
    pub done: usize,
    pub failed: usize,
    #[serde(skip)]
    pub unfinished: usize,
    /// What this command has spent.
    pub usage: Spend,
    caps: Caps,
    pub bill: Bill,
    sandbox: Terms,
    stopped: Option<String>,
    /// What ended the command before all tasks were done.
    #[serde(skip)]
    pub stop: Option<Error>,
    n_domains: usize,
    domains: Vec<DomainRecord>,
}

impl SweepRecord {
    pub fn path(&self, layout: &Layout) -> PathBuf {
        let name = format!("{}-{}.json", self.tag, self.started_at.strftime("%Y%m%dT%H%M%SZ"));
        layout.sweeps_dir().join(name)
    }
}

/// `workers` is how many domains may run at once.
pub async fn run(
    study: &Study<'_>,
    context: &RunContext<'_>,
    domains: &[Domain],
    filter: &TaskFilter,
    workers: usize,
    listener: Listener<'_>,
) -> Result<SweepRecord> {
    let (runtime, started_at) = (context.runtime, Timestamp::now());
    let tasks = || domains.iter().flat_map(|domain| &domain.tasks);
    study.begin_run(context, filter.record(tasks())).await?;
    let records = sweep::sweep(context, domains, workers, listener).await?;
    let done = records.iter().map(|record| record.done).sum();
    let failed = records.iter().map(|record| record.failed).sum();
    let stop = runtime.require_running().err().filter(|_| done < tasks().count());
    let Identity { bench, substrate, k, seed, protocol, variant } = study.layout.identity.clone();
    Ok(SweepRecord {
        format_version: FormatVersion,
        benchmark: bench,
        substrate,
        k,
        modes: context.modes.to_vec(),
        seed,
        protocol,
        variant,
        control: context.has_control,
        tag: study.layout.identity.namespace(Mode::Parallel),
        domain_order: domains.iter().map(|domain| domain.name.clone()).collect(),
        max_tasks: filter.max_tasks,
        only_tasks: (),
        started_at,
        finished_at: Timestamp::now(),
        done,
        failed,
        unfinished: tasks().count() - done - failed,
        usage: runtime.spent(),
        caps: runtime.caps(),
        bill: runtime.bill(),
        sandbox: runtime.terms().clone(),
        stopped: stop.as_ref().map(|stop| stop.message.clone()),
        stop,
        n_domains: records.len(),
        domains: records,
    })
}
