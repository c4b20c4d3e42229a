//! One attempt at a job: what its work may use, and how its result is stored.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;

use super::job::{Done, Job, RESULT, fingerprint};
use super::services::Services;
use super::slurm::{Cluster, Launch};
use crate::agent::Web;
use crate::base::console;
use crate::base::error::{At, Error, Kind, Result};
use crate::base::store::scratch::WorkDir;
use crate::base::store::{FormatVersion, blocking, files};
use crate::gateway::Lease;
use crate::gateway::budget::{Payer, Role};
use crate::gateway::model::{Model, Spend};
use crate::sandbox::{Ended, Exit, Network, Program, Resource, Sandbox};

/// From this attempt on, a repeated crash may be blamed on the agent.
const BLAMED_ATTEMPT: u32 = 3;

/// What a job's work is given: a draft of its folder, a scratch folder, programs and models.
pub struct Attempt<'a> {
    services: &'a Services,
    pub job: &'a Job,
    pub work: WorkDir,
    number: u32,
    /// The port at which its programs expect the gateway.
    pub(super) port: u16,
    /// The time that it has spent in Slurm's queue.
    waited: Cell<Duration>,
    pub(super) has_lost_node: Cell<bool>,
    /// Whether its agent has a closed network, whatever the run's is.
    pub(super) is_offline: Cell<bool>,
    draft: TempDir,
    spend: Cell<Spend>,
    request_changes: RefCell<BTreeSet<String>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(services: &'a Services, job: &'a Job, number: u32) -> Result<Self> {
        let (work, draft) = (services.sandbox.work_dir()?, files::draft_dir(&services.drafts)?);
        files::create_dir(&work.workspace())?;
        let port = services.cluster.as_ref().map_or(services.gateway.port, Cluster::next_port);
        Ok(Self {
            services,
            job,
            work,
            number,
            port,
            waited: Cell::default(),
            has_lost_node: Cell::default(),
            is_offline: Cell::default(),
            draft,
            spend: Cell::default(),
            request_changes: RefCell::default(),
        })
    }

    /// Whether the job has been tried so often that another crash counts as the agent's outcome.
    pub(super) fn crash_is_agents_fault(&self) -> bool {
        self.number >= BLAMED_ATTEMPT
    }

    /// The time since `start` that was not spent waiting for a node.
    pub(super) fn worked_since(&self, start: Instant) -> Duration {
        start.elapsed().saturating_sub(self.waited.get())
    }

    /// The draft that becomes the job's folder if the work succeeds.
    pub fn dir(&self) -> &Path {
        self.draft.path()
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.services.sandbox
    }

    /// The web tools that the run's network and settings allow.
    pub(super) fn web(&self) -> Web {
        let reads = self.network() != Network::Model;
        Web { reads, searches: reads && self.services.gateway.can_search() }
    }

    fn network(&self) -> Network {
        let terms = &self.sandbox().terms;
        if self.is_offline.get() && terms.confines_files() {
            Network::Model
        } else {
            terms.policy.network
        }
    }

    fn role(&self) -> Role {
        self.job.role.expect("a job that calls a model has a role")
    }

    pub fn lease(&self, model: &Model) -> Result<Lease> {
        self.services.gateway.lease(&self.job.run_id, self.role(), model)
    }

    /// Leases a model for a grader that runs with the rollout, on the judge's bill.
    pub fn lease_for_judge(&self, model: &Model) -> Result<Lease> {
        self.services.gateway.lease(&self.job.run_id, Role::Judge, model)
    }

    /// Checks the caps for an agent that reaches its model by itself, and so cannot be stopped later.
    pub fn require_room(&self) -> Result<()> {
        self.services.budget.require_room()
    }

    /// Charges what an agent that bypasses the gateway says that it has spent.
    pub fn charge_unmetered(&self, model: &str, spend: Spend) -> Result<()> {
        self.charge(spend);
        self.services.notices.progress.spent(spend);
        let payer =
            Payer { job: self.job.run_id.clone(), role: self.role(), model: model.to_owned() };
        self.services.budget.book(&payer, spend)
    }

    /// Takes what a lease has spent, and how its requests were changed, into the job's record.
    pub fn record(&self, lease: &Lease) {
        self.charge(lease.spend());
        self.request_changes.borrow_mut().extend(lease.changes());
    }

    /// See [`crate::gateway::Gateway::served_context`].
    pub(super) async fn served_context(&self, model: &Model) -> Result<Option<u32>> {
        self.unless_interrupted(self.services.gateway.served_context(model)).await
    }

    fn charge(&self, spend: Spend) {
        self.spend.set(self.spend.get() + spend);
    }

    pub fn spend(&self) -> Spend {
        self.spend.get()
    }

    /// Runs a program in the workspace until it ends, `stop` resolves or the run is cut short.
    pub async fn run(
        &self,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        self.unless_cut_short(self.launch(&self.work, program, input, stop).await)
    }

    /// Like [`Self::run`], in another folder and with no input.
    pub async fn run_in(
        &self,
        work: &WorkDir,
        program: Program,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        self.unless_cut_short(self.launch(work, program, "", stop).await)
    }

    /// Runs a program here or on a node. Unlike [`Self::run`], it gives the output even after an abort.
    pub(super) async fn launch(
        &self,
        work: &WorkDir,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        // A shortage may end with the job that caused it, before the other jobs' supervisors see it.
        let shortages = &self.services.shortages;
        let (mut reports, since) = (shortages.subscribe(), shortages.subscribe());
        let stop = async {
            tokio::select! { () = stop => {}, _ = reports.changed() => {} }
        };
        let ended = self.place(work, Program { is_watched: true, ..program }, input, stop).await;
        let reported = since.has_changed().unwrap_or(false).then(|| Exit::Starved(*since.borrow()));
        let used_up = match ended.as_ref().map(|ended| &ended.exit) {
            Ok(Exit::OverLimit { resource, ran_out: true } | Exit::Starved(resource)) => {
                Some(*resource)
            }
            Err(error) if error.kind == Kind::DiskFull => Some(Resource::Disk),
            _ => None,
        };
        // Slurm's nodes share only their disk.
        let is_shared =
            |resource: &Resource| self.services.cluster.is_none() || *resource == Resource::Disk;
        if let Some(resource) = used_up.filter(is_shared) {
            shortages.send_replace(resource);
        }
        let ended = ended?;
        match (&ended.exit, &reported) {
            (exit @ Exit::OverLimit { .. }, _) => Err(Error::failed(format!("the job {exit}"))),
            (exit @ Exit::Starved(_), _) | (_, Some(exit)) => {
                Err(Error::shortage(format!("the job {exit}")))
            }
            _ => Ok(ended),
        }
    }

    async fn place(
        &self,
        work: &WorkDir,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let Services { sandbox, notices, .. } = self.services;
        let (job, abort) = (self.job, self.abort());
        let stop = async {
            abort.run_until_cancelled(stop).await;
        };
        let Some(cluster) = self.services.cluster.as_ref().filter(|_| program.is_heavy) else {
            return sandbox.run(program, input, work, stop).await;
        };
        let (secrets, submitted) =
            (sandbox.write_launch_spec(program, input, work, self.port)?, Instant::now());
        notices.progress.moved(job, self.number, false, None);
        let on_start = &|node: &str| {
            self.waited.set(self.waited.get() + submitted.elapsed());
            notices.progress.moved(job, self.number, true, Some(node));
            notices.log.record("placed", "Slurm gave it a node", json!({"job": job.run_id, "node": node, "waited_seconds": submitted.elapsed().as_secs()}));
        };
        let on_resubmit = &|why: &str| {
            notices.log.record("resubmitted", why, json!({"job": job.run_id}));
            console::talk(format!("{}: Slurm did not start it ({why}); asking again", job.run_id));
        };
        // After a halt, a job still waits for a node if it is free or already partly paid for.
        let is_unbegun = job.role.is_some() && self.waited.get().is_zero();
        let give_up = if is_unbegun { &self.services.stop.no_more_jobs() } else { abort };
        let launch = Launch { job, work, port: self.port, abort, give_up, on_start, on_resubmit };
        let exit = cluster.run(sandbox, launch, stop).await;
        let exit =
            exit.inspect_err(|error| self.has_lost_node.set(error.kind == Kind::Transient))?;
        sandbox.output(exit.ok_or_else(|| self.services.stop.abort_reason())?, work, &secrets)
    }

    /// Cancelled when running jobs must end.
    pub(super) fn abort(&self) -> &tokio_util::sync::CancellationToken {
        &self.services.stop.abort
    }

    pub(super) fn unless_cut_short(&self, ended: Result<Ended>) -> Result<Ended> {
        let was_stopped = !ended.as_ref().is_ok_and(|ended| ended.exit != Exit::Stopped);
        if was_stopped && self.abort().is_cancelled() {
            return Err(self.services.stop.abort_reason());
        }
        ended
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let result = self.abort().run_until_cancelled(work).await;
        result.ok_or_else(|| self.services.stop.abort_reason())
    }

    pub(super) async fn commit<T: Serialize>(self, result: T, started: Instant) -> Result<Done<T>> {
        let (took, network) = (self.worked_since(started), self.network());
        let Self { services, job, work, draft, spend, request_changes, .. } = self;
        let usage = spend.get();
        let dir = job.dir.clone();
        let (drafted, terms) = (draft.path().to_owned(), &services.sandbox.terms);
        let done = Done {
            format_version: FormatVersion,
            kind: job.kind,
            run_id: job.run_id.clone(),
            result,
            usage,
            cost_usd: usage.usd(),
            wall_clock_seconds: took.as_micros() as f64 / 1e6,
            confined: terms.confines_files(),
            network,
            conditions: job.conditions.clone(),
            request_changes: request_changes.into_inner(),
            completed_at: format!("{:.0}", jiff::Timestamp::now()),
            fingerprint: blocking(move || fingerprint(&drafted)).await?,
            dir: dir.clone(),
            cached: false,
        };
        let json = serde_json::to_string_pretty(&done).at(&dir)?;
        files::write(&draft.path().join(RESULT), json + "\n")?;
        blocking(move || files::commit_dir(draft, &dir).map(|()| drop(work))).await?;
        Ok(done)
    }
}
