//! A job, one attempt at it, and the folder that it leaves.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use super::Queue;
use super::slurm::{Cluster, Launch};
use crate::agent::Web;
use crate::budget::{Payer, Role};
use crate::console;
use crate::error::{At, Error, Kind, Result};
use crate::gateway::Lease;
use crate::model::{Model, Spend};
use crate::sandbox::{Ended, Exit, Network, Program, Sandbox};
use crate::store::hash::{Key, fingerprint_files};
use crate::store::layout::{Layout, Mode};
use crate::store::scratch::WorkDir;
use crate::store::{FormatVersion, blocking, files};

/// From this attempt on, a crash that comes again may be the agent's own doing.
const TELLING_ATTEMPT: u32 = 3;

const RESULT: &str = "result.json";
pub(super) const STREAM: &str = "stream.jsonl";
pub(super) const STDERR: &str = "stderr.log";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    Rollout,
    Improver,
    Validation,
    Verdict,
}

pub struct Job {
    pub kind: JobKind,
    /// Who pays for its model calls. `None` for a job that is free.
    pub role: Option<Role>,
    pub task: String,
    pub run_id: String,
    pub dir: PathBuf,
    /// The length of the longest chain of jobs that waits for this one.
    pub priority: usize,
    /// The part of that chain which lies within its own task.
    pub steps_left: usize,
    /// Whether the caller counted it in [`Queue::expect`].
    pub expected: bool,
    /// Another run or command may ask for the same job at the same time.
    pub is_shared: bool,
}

impl Job {
    /// `inputs` must hash the contents of everything that the result depends on. The run id is
    /// added here, so that jobs with equal inputs are still independent draws.
    pub fn new(
        layout: &Layout,
        kind: JobKind,
        mode: Mode,
        task: &str,
        label: &str,
        inputs: Key,
    ) -> Self {
        let run_id = layout.run_id(mode, task, label);
        let dir = layout.job_dir(mode, task, label, &inputs.with(&run_id).finish());
        Self {
            kind,
            role: None,
            task: task.to_owned(),
            run_id,
            dir,
            priority: 0,
            steps_left: 0,
            expected: true,
            is_shared: false,
        }
    }
}

/// A finished job, as `result.json` has it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Done<T> {
    format_version: FormatVersion,
    kind: JobKind,
    pub run_id: String,
    #[serde(flatten)]
    pub result: T,
    pub usage: Spend,
    cost_usd: Option<f64>,
    pub(super) wall_clock_seconds: f64,
    #[serde(default)]
    pub confined: bool,
    #[serde(default)]
    network: Network,
    completed_at: String,
    /// Of the job's files, this one and the logs aside.
    pub fingerprint: String,
    #[serde(skip)]
    pub dir: PathBuf,
    /// It came from disk and cost nothing now.
    #[serde(skip)]
    pub cached: bool,
}

impl<T: DeserializeOwned> Done<T> {
    /// An error says how the folder is damaged.
    pub fn load(dir: &Path) -> Result<Option<Self>> {
        if !dir.exists() {
            return Ok(None);
        }
        match files::read_json::<Self>(&dir.join(RESULT))? {
            Some(done) if done.fingerprint == fingerprint(dir)? => {
                Ok(Some(Self { dir: dir.to_owned(), cached: true, ..done }))
            }
            _ => Err(Error::failed(format!("the files in `{}` have changed", dir.display()))),
        }
    }
}

fn fingerprint(dir: &Path) -> Result<String> {
    let mut names = files::walk(dir)?;
    names.retain(|name| {
        ![RESULT, STREAM, STDERR].iter().any(|unchecked| name == Path::new(unchecked))
    });
    fingerprint_files(dir, &names)
}

pub(super) fn set_aside(dir: &Path) -> Result<()> {
    if !dir.exists() {
        return Ok(());
    }
    let mut names = (1..).map(|number| dir.with_added_extension(format!("aside{number}")));
    let aside = names.find(|name| !name.exists()).expect("the numbers do not run out");
    fs::rename(dir, aside).at(dir)
}

/// What a job's work is given: a draft of its folder, a scratch folder, programs and models.
pub struct Attempt<'a> {
    queue: &'a Queue,
    pub job: &'a Job,
    pub work: WorkDir,
    number: u32,
    /// Where its programs expect the gateway.
    pub(super) port: u16,
    /// In Slurm's queue.
    waited: Cell<Duration>,
    pub(super) has_lost_node: Cell<bool>,
    draft: TempDir,
    spend: Cell<Spend>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(queue: &'a Queue, job: &'a Job, number: u32) -> Result<Self> {
        let (work, draft) = (queue.sandbox.work_dir()?, files::draft_dir(&queue.drafts)?);
        files::create_dir(&work.workspace())?;
        let port = queue.cluster.as_ref().map_or(queue.gateway.port, Cluster::next_port);
        Ok(Self {
            queue,
            job,
            work,
            number,
            port,
            waited: Cell::default(),
            has_lost_node: Cell::default(),
            draft,
            spend: Cell::default(),
        })
    }

    /// Whether the job has crashed so often that one more crash is evidence.
    pub(super) fn is_telling(&self) -> bool {
        self.number >= TELLING_ATTEMPT
    }

    /// The time since `start` that was not spent waiting for a node.
    pub(super) fn worked_since(&self, start: Instant) -> Duration {
        start.elapsed().saturating_sub(self.waited.get())
    }

    /// Becomes the job's folder if the work succeeds.
    pub fn dir(&self) -> &Path {
        self.draft.path()
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.queue.sandbox
    }

    /// The web tools that the run's network and settings allow.
    pub(super) fn web(&self) -> Web {
        Web {
            reads: self.queue.terms().policy.network != Network::Model,
            searches: self.queue.can_search(),
        }
    }

    fn role(&self) -> Role {
        self.job.role.expect("a job that calls a model has a role")
    }

    pub fn lease(&self, model: &Model) -> Result<Lease> {
        self.queue.gateway.lease(&self.job.run_id, self.role(), model)
    }

    /// For a grader that runs with the rollout.
    pub fn lease_for_judge(&self, model: &Model) -> Result<Lease> {
        self.queue.gateway.lease(&self.job.run_id, Role::Judge, model)
    }

    /// For an agent that reaches its model by itself, and so can only be held back from starting.
    pub fn require_room(&self) -> Result<()> {
        self.queue.budget.require_room()
    }

    /// Charges what such an agent says that it has spent.
    pub fn charge_unmetered(&self, model: &str, spend: Spend) -> Result<()> {
        self.charge(spend);
        self.queue.notices.progress.spent(spend);
        let payer =
            Payer { job: self.job.run_id.clone(), role: self.role(), model: model.to_owned() };
        self.queue.budget.book(&payer, spend)
    }

    pub fn charge(&self, spend: Spend) {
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
        self.unless_cut_short(self.run_for_as_long_as_allowed(program, input, stop).await)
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

    /// Like [`Self::run`], but also gives the output of a program that was cut short.
    pub(super) async fn run_for_as_long_as_allowed(
        &self,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        self.launch(&self.work, program, input, stop).await
    }

    async fn launch(
        &self,
        work: &WorkDir,
        program: Program,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let (Queue { sandbox, cut, notices, .. }, job) = (self.queue, self.job);
        let stop = async {
            cut.run_until_cancelled(stop).await;
        };
        let Some(cluster) = self.queue.cluster.as_ref().filter(|_| program.is_heavy) else {
            return sandbox.run(program, input, work, stop).await;
        };
        let (secrets, submitted) = (sandbox.plan(program, input, work, self.port)?, Instant::now());
        notices.progress.moved(job, self.number, false, None);
        let on_start = &|node: &str| {
            self.waited.set(self.waited.get() + submitted.elapsed());
            notices.progress.moved(job, self.number, true, Some(node));
            notices.log.record("placed", "Slurm gave it a node", json!({"job": job.run_id, "node": node, "waited_seconds": submitted.elapsed().as_secs()}));
        };
        let on_setback = &|why: &str| {
            notices.log.record("resubmitted", why, json!({"job": job.run_id}));
            console::talk(format!("{}: Slurm did not start it ({why}); asking again", job.run_id));
        };
        // Work that is free, or paid for in part, is worth the wait after a halt too.
        let is_unbegun = job.role.is_some() && self.waited.get().is_zero();
        let unwanted = if is_unbegun { &self.queue.stopped } else { cut };
        let exit = cluster
            .run(
                sandbox,
                Launch {
                    name: &job.run_id,
                    work,
                    port: self.port,
                    cut,
                    unwanted,
                    on_start,
                    on_setback,
                },
                stop,
            )
            .await
            .inspect_err(|error| self.has_lost_node.set(error.kind == Kind::Transient))?;
        sandbox.output(exit.ok_or_else(|| self.queue.why_cut())?, work, &secrets)
    }

    pub(super) fn cut(&self) -> &tokio_util::sync::CancellationToken {
        &self.queue.cut
    }

    pub(super) fn unless_cut_short(&self, ended: Result<Ended>) -> Result<Ended> {
        let was_stopped = !ended.as_ref().is_ok_and(|ended| ended.exit != Exit::Stopped);
        if was_stopped && self.queue.cut.is_cancelled() { Err(self.queue.why_cut()) } else { ended }
    }

    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.queue.cut.run_until_cancelled(work).await.ok_or_else(|| self.queue.why_cut())
    }

    pub(super) async fn commit<T: Serialize>(self, result: T, started: Instant) -> Result<Done<T>> {
        let took = self.worked_since(started);
        let (usage, draft, dir, work) =
            (self.spend.get(), self.draft, self.job.dir.clone(), self.work);
        let (drafted, terms) = (draft.path().to_owned(), self.queue.terms());
        let done = Done {
            format_version: FormatVersion,
            kind: self.job.kind,
            run_id: self.job.run_id.clone(),
            result,
            usage,
            cost_usd: usage.usd(),
            wall_clock_seconds: took.as_micros() as f64 / 1e6,
            confined: terms.confines_files(),
            network: terms.policy.network,
            completed_at: format!("{:.0}", jiff::Timestamp::now()),
            fingerprint: blocking(move || fingerprint(&drafted)).await?,
            dir: dir.clone(),
            cached: false,
        };
        files::write(
            &draft.path().join(RESULT),
            serde_json::to_string_pretty(&done).at(&dir)? + "\n",
        )?;
        blocking(move || files::commit_dir(draft, &dir).map(|()| drop(work))).await?;
        Ok(done)
    }
}
