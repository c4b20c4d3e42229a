//! Runs a job's program on a Slurm node. Its folders are on the shared file system, and all else goes
//! through the hub, so the queue, the gateway and the sandbox are the same as for a local job.

mod hub;
pub mod node;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use self::hub::{Connection, Hub};
use self::node::{NodeConfig, Report};
use super::job::Job;
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;
use crate::base::text;
use crate::sandbox::{Ended, Exit, Kernel, Program, Sandbox};

/// Slurm goes on sending jobs to a dead node until it notices, by default after five minutes.
const MAX_LAUNCHES: u32 = 16;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long `srun` may take to end after its program has.
const SRUN_EXIT_TIME: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = node::HEARTBEAT.saturating_mul(12);
const MAX_REPORT_BYTES: u64 = 64 << 10;
/// The gateway's ports on a node, which lie below those that Linux hands out by itself.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const FLAGS: [(&str, &str); 4] = [
    ("HARNESS2_SLURM_PARTITION", "--partition"),
    ("HARNESS2_SLURM_ACCOUNT", "--account"),
    ("HARNESS2_SLURM_CPUS", "--cpus-per-task"),
    ("HARNESS2_SLURM_MEMORY", "--mem"),
];
/// The variables that `srun` gets. `SLURM_JOB_ID` and the like would put every job into our own allocation.
const PASSED: [&str; 6] =
    ["PATH", "HOME", "USER", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"];

#[derive(Clone)]
pub struct Slurm {
    srun: Program,
    /// This machine's address for the nodes, in place of the one that Slurm gives them.
    host: Option<String>,
    port: u16,
    /// The scratch folder, unless the user has named one.
    pub shared_scratch: PathBuf,
}

impl Slurm {
    /// Has Slurm check the settings, since a wrong one would fail every job.
    pub fn new(settings: &Settings) -> Result<Self> {
        let path = settings.find_program("srun").ok_or_else(|| {
            Error::fatal("--launcher slurm needs `srun` on the PATH")
                .hint("run this on the cluster's login node")
        })?;
        let more = shlex::split(settings.get("HARNESS2_SLURM_ARGS").unwrap_or_default());
        let more = more.ok_or_else(|| Error::fatal("HARNESS2_SLURM_ARGS has an open quote"))?;
        let flags =
            FLAGS.iter().filter_map(|(name, flag)| Some(format!("{flag}={}", settings.get(name)?)));
        let one_task = ["--nodes=1", "--ntasks=1", "--input=none"];
        let mut srun = Program::new(path).args(one_task).args(flags).args(more);
        for name in PASSED {
            srun.env.extend(settings.get(name).map(|value| (name.to_owned(), value.to_owned())));
        }

        let mut dry_run = std::process::Command::new(&srun.path);
        dry_run.args(&srun.args).args(["--test-only", "true"]).env_clear().envs(&srun.env);
        let tried = dry_run.output().at(&srun.path)?;
        if !tried.status.success() {
            return Err(Error::fatal(format!("Slurm would take no job: {}", last_words(&text::decode(&tried.stderr))))
                .hint("check HARNESS2_SLURM_PARTITION, _ACCOUNT, _CPUS, _MEMORY and _ARGS against `sinfo`"));
        }
        Ok(Self {
            srun,
            host: settings.get("HARNESS2_SLURM_HOST").map(str::to_owned),
            port: settings.parse("HARNESS2_SLURM_PORT")?.unwrap_or(0),
            shared_scratch: settings.cache_dir().with_file_name("harness2-scratch"),
        })
    }
}

pub struct Cluster {
    slurm: Slurm,
    hub: Hub,
    next_port: Cell<u16>,

    /// A job has reached a node, so the set-up is sound.
    has_reached_node: Cell<bool>,
}

/// A program whose launch spec is in `work`.
pub struct Launch<'a> {
    pub job: &'a Job,
    pub work: &'a WorkDir,
    /// The port at which the program expects the gateway on its own loopback.
    pub port: u16,
    /// Cancelled when running jobs must end.
    pub abort: &'a CancellationToken,
    /// Cancelled when the job should no longer wait for a node, which `abort` implies.
    pub give_up: &'a CancellationToken,
    /// Called with the node's name when the program starts.
    pub on_start: &'a dyn Fn(&str),
    /// Called with Slurm's error message if it could not start the program and is asked again.
    pub on_resubmit: &'a dyn Fn(&str),
}

impl Cluster {
    pub async fn open(slurm: Slurm, sandbox: &Sandbox) -> Result<Self> {
        let hub = Hub::open(slurm.port, sandbox.relay_sockets()).await?;
        Ok(Self {
            slurm,
            hub,
            next_port: Cell::new(fastrand::u16(PORTS)),

            has_reached_node: Cell::new(false),
        })
    }

    /// Jobs that share a node each need their own port for the gateway.
    pub fn next_port(&self) -> u16 {
        let next = self.next_port.get() + 1;
        self.next_port.replace(if PORTS.contains(&next) { next } else { PORTS.start })
    }

    /// `stop` is polled only once the program runs, so that waiting in Slurm's queue takes none of its time.
    /// Gives `None` if the job gave up waiting for a node.
    pub async fn run(
        &self,
        sandbox: &Sandbox,
        launch: Launch<'_>,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Exit>> {
        let (mut stop, mut launches) = (std::pin::pin!(stop), 0);
        loop {
            let srun = match self.try_once(sandbox, &launch, &mut stop).await? {
                Ok(exit) => return Ok(Some(exit)),
                Err(_) if launch.give_up.is_cancelled() => return Ok(None),
                Err(srun) => srun,
            };
            let why = match setup_error(&srun.stderr) {
                Some(error) if !self.has_reached_node.get() => return Err(error),
                Some(error) => error.message,
                None => last_words(&srun.stderr),
            };
            launches += 1;
            if launches == MAX_LAUNCHES {
                let message = format!("Slurm did not start it in {MAX_LAUNCHES} tries: {why}");
                return Err(Error::failed(message));
            }
            (launch.on_resubmit)(&why);
            let pause = tokio::time::sleep(Duration::from_millis(250 << launches).min(MAX_PAUSE));
            if launch.give_up.run_until_cancelled(pause).await.is_none() {
                return Ok(None);
            }
        }
    }

    /// The inner error is how `srun` ended, if the program never started.
    async fn try_once(
        &self,
        sandbox: &Sandbox,
        launch: &Launch<'_>,
        stop: impl Future<Output = ()>,
    ) -> Result<Result<Exit, Ended>> {
        let ((ticket, arrival), own) = (self.hub.expect()?, sandbox.work_dir()?);
        let config = NodeConfig {
            ticket: ticket.secret.clone(),
            host: self.slurm.host.clone(),
            hub_port: self.hub.port,
            port: launch.port,
        };
        files::write(&launch.work.path().join(node::CONFIG), json!(config).to_string())?;
        files::create_dir(&own.workspace())?;
        let job_name = format!("--job-name=h2:{}", text::one_line(&launch.job.run_id));
        let srun = self.slurm.srun.clone().arg(job_name).arg("--chdir=/");
        let srun =
            srun.arg(Program::harness2_file()?).arg(node::SUBCOMMAND).arg(launch.work.path());

        let (stop_srun, is_over) = (launch.abort.child_token(), CancellationToken::new());
        let submitting = async {
            let ended = sandbox.run_trusted(srun, &own, stop_srun.cancelled()).await;
            is_over.cancel();
            ended
        };
        let following = async {
            let arrival = launch.give_up.run_until_cancelled(arrival);
            let Some(connection) = is_over.run_until_cancelled(arrival).await? else {
                stop_srun.cancel();
                return None;
            };
            let connection = connection.ok()?;
            let exit = self.follow(connection, sandbox, launch, stop, &is_over).await;
            // This ends the job's connections, so a leftover process cannot call a model.
            drop(ticket);
            tokio::time::timeout(SRUN_EXIT_TIME, is_over.cancelled()).await.ok();
            stop_srun.cancel();
            Some(exit)
        };
        match tokio::join!(following, submitting) {
            // This is not retried, since another attempt would be paid for and end the same way.
            (Some(Err(_)), Ok(srun)) if srun.stderr.contains("DUE TO TIME LIMIT") => {
                Err(Error::failed("Slurm ended it at its time limit").hint(
                    "give jobs more time than their deadline, as with HARNESS2_SLURM_ARGS=--time=90",
                ))
            }
            (Some(exit), _) => exit.map(Ok),
            (None, srun) => srun.map(Err),
        }
    }

    /// Reads a node's reports until its program ends, and tells the node when `stop` resolves.
    async fn follow(
        &self,
        connection: Connection,
        sandbox: &Sandbox,
        launch: &Launch<'_>,
        stop: impl Future<Output = ()>,
        is_over: &CancellationToken,
    ) -> Result<Exit> {
        let (from, mut to) = tokio::io::split(connection);
        let mut from = tokio::io::BufReader::new(from);
        let mut next = async || {
            let mut text = String::new();
            let reading = async { (&mut from).take(MAX_REPORT_BYTES).read_line(&mut text).await };
            let gone = async {
                is_over.cancelled().await;
                tokio::time::sleep(SRUN_EXIT_TIME).await;
            };
            tokio::select! {
                _ = tokio::time::timeout(MAX_SILENCE, reading) => {}
                () = gone => {}
            }
            serde_json::from_str::<Report>(&text).ok()
        };
        let Some(Report::Arrived { node, kernel }) = next().await else {
            return Err(Error::transient("a node was lost as the job began"));
        };
        self.check(&node, kernel, sandbox)?;
        self.has_reached_node.set(true);
        (launch.on_start)(&node);
        to.write_all(b"\n").await.ok();
        let ending = async {
            let why = loop {
                match next().await {
                    Some(Report::Alive) => {}
                    Some(Report::Ended(exit)) => return Ok(exit),
                    Some(Report::Failed(why)) => break format!("on {node}: {why}"),
                    _ => break format!("the node {node} was lost"),
                }
            };
            Err(Error::transient(why))
        };
        let mut ending = std::pin::pin!(ending);
        tokio::select! {
            exit = &mut ending => match exit {
                // `stop` has not resolved, so this must not count as a timeout.
                Ok(Exit::Stopped) => Err(Error::transient(format!("on {node}: the job was ended from outside"))),
                exit => exit,
            },
            () = stop => {
                to.shutdown().await.ok();
                ending.await
            }
        }
    }

    /// Checks that a node's kernel can enforce the sandbox that this machine's does.
    fn check(&self, node: &str, theirs: Kernel, sandbox: &Sandbox) -> Result<()> {
        let (ours, policy) = (sandbox.terms.kernel, &sandbox.terms.policy);
        theirs.check(policy).map_err(|error| error.about(format!("the node {node}")))?;
        let lacks_part = (ours.network_namespace && !theirs.network_namespace)
            || (ours.private_devices && !theirs.private_devices);
        if !policy.lifted && lacks_part {
            let what = format!("the node {node} lacks a part of the sandbox that this machine has");
            let hint = "start the run on a node of that kind, as with `sbatch --wrap`";
            return Err(Error::fatal(what).hint(hint));
        }
        Ok(())
    }
}

/// The error in `stderr`, if any, that keeps a node from running any job.
fn setup_error(stderr: &str) -> Option<Error> {
    if let Some((_, problem)) = stderr.split_once(node::SETUP_ERROR) {
        return Some(Error::fatal(problem.lines().next().unwrap_or_default()));
    }
    stderr.contains("execve()").then(|| {
        Error::fatal(format!("a node cannot start harness2: {}", last_words(stderr)))
            .hint("install it on the shared file system")
    })
}

fn last_words(stderr: &str) -> String {
    text::one_line(text::tail(stderr.trim(), 400))
}
