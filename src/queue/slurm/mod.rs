//! Runs a job's program on a Slurm node. Its folders are on the shared file system, and all else goes
//! through the hub, so the queue, the gateway and the sandbox are the same as for a local job.

mod hub;
pub mod node;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use self::hub::{Hub, Line};
use self::node::{Errand, Report};
use crate::error::{At, Error, Result};
use crate::sandbox::{Ended, Exit, Kernel, Program, Sandbox};
use crate::settings::Settings;
use crate::store::files;
use crate::store::scratch::WorkDir;
use crate::{console, text};

/// Slurm goes on sending jobs to a dead node until it notices, by default after five minutes.
const MAX_LAUNCHES: u32 = 16;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long `srun` may take to end after its program has.
const LINGER: Duration = Duration::from_secs(5);
const SILENCE: Duration = node::HEARTBEAT.saturating_mul(12);
const MAX_REPORT_BYTES: u64 = 64 << 10;
/// Below those that Linux hands out by itself.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const FLAGS: [(&str, &str); 4] = [
    ("HARNESS2_SLURM_PARTITION", "--partition"),
    ("HARNESS2_SLURM_ACCOUNT", "--account"),
    ("HARNESS2_SLURM_CPUS", "--cpus-per-task"),
    ("HARNESS2_SLURM_MEMORY", "--mem"),
];
/// Not `SLURM_JOB_ID` and its kin, which would put every job into the allocation that we may be running in.
const PASSED: [&str; 6] =
    ["PATH", "HOME", "USER", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"];

#[derive(Clone)]
pub struct Slurm {
    srun: Program,
    /// This machine as nodes reach it, if not at the address that Slurm gives them.
    host: Option<String>,
    port: u16,
    /// For when the user has named no scratch folder.
    pub shared_scratch: PathBuf,
}

impl Slurm {
    /// Has Slurm check the settings, since a wrong one would fail every job.
    pub fn new(settings: &Settings) -> Result<Self> {
        let path = settings.find_program("srun");
        let path = path.ok_or_else(|| {
            Error::fatal("--launcher slurm needs `srun` on the PATH")
                .hint("run this on the cluster's login node")
        })?;
        let more = shlex::split(settings.get("HARNESS2_SLURM_ARGS").unwrap_or_default());
        let more = more.ok_or_else(|| Error::fatal("HARNESS2_SLURM_ARGS has an open quote"))?;
        let flags =
            FLAGS.iter().filter_map(|(name, flag)| Some(format!("{flag}={}", settings.get(name)?)));
        let mut srun = Program::new(path)
            .args(["--nodes=1", "--ntasks=1", "--input=none"])
            .args(flags)
            .args(more);
        srun.env.extend(
            PASSED
                .iter()
                .filter_map(|name| Some(((*name).to_owned(), settings.get(name)?.to_owned()))),
        );

        let mut trial = std::process::Command::new(&srun.path);
        let tried = trial
            .args(&srun.args)
            .args(["--test-only", "true"])
            .env_clear()
            .envs(&srun.env)
            .output()
            .at(&srun.path)?;
        if !tried.status.success() {
            return Err(Error::fatal(format!("Slurm would take no job: {}", gist(&text::decode(&tried.stderr))))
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
    has_warned: Cell<bool>,
    /// A job has reached a node, so the set-up is sound.
    has_arrived: Cell<bool>,
}

/// A program whose plan is in `work`.
pub struct Launch<'a> {
    pub name: &'a str,
    pub work: &'a WorkDir,
    /// Where it expects the gateway on its own loopback.
    pub port: u16,
    pub cut: &'a CancellationToken,
    /// Ends the wait for a node. It is `cut`, or a child of it.
    pub unwanted: &'a CancellationToken,
    /// Gets the node's name.
    pub on_start: &'a dyn Fn(&str),
    /// Gets Slurm's words, if it could not start the program and is asked again.
    pub on_setback: &'a dyn Fn(&str),
}

impl Cluster {
    pub async fn open(slurm: Slurm, sandbox: &Sandbox) -> Result<Self> {
        let hub = Hub::open(slurm.port, sandbox.doors()).await?;
        Ok(Self {
            slurm,
            hub,
            next_port: Cell::new(fastrand::u16(PORTS)),
            has_warned: Cell::new(false),
            has_arrived: Cell::new(false),
        })
    }

    /// Jobs that share a node each need their own.
    pub fn next_port(&self) -> u16 {
        self.next_port.replace(
            Some(self.next_port.get() + 1)
                .filter(|next| PORTS.contains(next))
                .unwrap_or(PORTS.start),
        )
    }

    /// `stop` is polled only once the program runs, so that waiting in Slurm's queue takes none of its time.
    /// `None` if it was no longer wanted by then.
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
                Err(_) if launch.unwanted.is_cancelled() => return Ok(None),
                Err(srun) => srun,
            };
            let why = match complaint(&srun.stderr) {
                Some(error) if !self.has_arrived.get() => return Err(error),
                Some(error) => error.message,
                None => gist(&srun.stderr),
            };
            launches += 1;
            if launches == MAX_LAUNCHES {
                return Err(Error::failed(format!(
                    "Slurm did not start it in {MAX_LAUNCHES} tries: {why}"
                )));
            }
            (launch.on_setback)(&why);
            let pause = tokio::time::sleep(Duration::from_millis(250 << launches).min(MAX_PAUSE));
            if launch.unwanted.run_until_cancelled(pause).await.is_none() {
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
        let errand = Errand {
            ticket: ticket.secret.clone(),
            host: self.slurm.host.clone(),
            hub_port: self.hub.port,
            port: launch.port,
        };
        files::write(
            &launch.work.path().join(node::ERRAND),
            serde_json::json!(errand).to_string(),
        )?;
        files::create_dir(&own.workspace())?;
        let srun = self
            .slurm
            .srun
            .clone()
            .arg(format!("--job-name=h2:{}", text::one_line(launch.name)))
            .arg("--chdir=/");
        let srun =
            srun.arg(Program::harness2_file()?).arg(node::SUBCOMMAND).arg(launch.work.path());

        let (dismissed, is_over) = (launch.cut.child_token(), CancellationToken::new());
        let submitting = async {
            let ended = sandbox.run_trusted(srun, &own, dismissed.cancelled()).await;
            is_over.cancel();
            ended
        };
        let attending = async {
            let arrival = launch.unwanted.run_until_cancelled(arrival);
            let Some(line) = is_over.run_until_cancelled(arrival).await? else {
                dismissed.cancel();
                return None;
            };
            let line = line.ok()?;
            let exit = self.attend(line, sandbox, launch, stop, &is_over).await;
            // Whatever is left of it can spend nothing more.
            drop(ticket);
            tokio::time::timeout(LINGER, is_over.cancelled()).await.ok();
            dismissed.cancel();
            Some(exit)
        };
        match tokio::join!(attending, submitting) {
            // Another try would be paid for, and end the same way.
            (Some(Err(_)), Ok(srun)) if srun.stderr.contains("DUE TO TIME LIMIT") => {
                Err(Error::failed("Slurm ended it at its time limit").hint(
                    "give jobs more time than their deadline, as with HARNESS2_SLURM_ARGS=--time=90",
                ))
            }
            (Some(exit), _) => exit.map(Ok),
            (None, srun) => srun.map(Err),
        }
    }

    async fn attend(
        &self,
        line: Line,
        sandbox: &Sandbox,
        launch: &Launch<'_>,
        stop: impl Future<Output = ()>,
        is_over: &CancellationToken,
    ) -> Result<Exit> {
        let (from, mut to) = tokio::io::split(line);
        let mut from = tokio::io::BufReader::new(from);
        let mut next = async || {
            let mut text = String::new();
            let reading = async { (&mut from).take(MAX_REPORT_BYTES).read_line(&mut text).await };
            let gone = async {
                is_over.cancelled().await;
                tokio::time::sleep(LINGER).await;
            };
            tokio::select! {
                _ = tokio::time::timeout(SILENCE, reading) => {}
                () = gone => {}
            }
            serde_json::from_str::<Report>(&text).ok()
        };
        let Some(Report::Arrived { node, kernel }) = next().await else {
            return Err(Error::transient("a node was lost as the job began"));
        };
        self.vet(&node, kernel, sandbox)?;
        self.has_arrived.set(true);
        (launch.on_start)(&node);
        to.write_all(b"\n").await.ok();
        let ending = async {
            loop {
                match next().await {
                    Some(Report::Alive) => {}
                    Some(Report::Ended(exit)) => return Ok(exit),
                    Some(Report::Failed(why)) => {
                        return Err(Error::transient(format!("on {node}: {why}")));
                    }
                    Some(Report::Arrived { .. }) | None => {
                        return Err(Error::transient(format!("the node {node} was lost")));
                    }
                }
            }
        };
        let mut ending = std::pin::pin!(ending);
        tokio::select! {
            exit = &mut ending => match exit {
                // We did not ask, so this is no timeout.
                Ok(Exit::Stopped) => Err(Error::transient(format!("on {node}: the job was ended from outside"))),
                exit => exit,
            },
            () = stop => {
                to.shutdown().await.ok();
                ending.await
            }
        }
    }

    /// The run's terms are those of this machine's kernel.
    fn vet(&self, node: &str, theirs: Kernel, sandbox: &Sandbox) -> Result<()> {
        let (ours, policy) = (sandbox.terms.kernel, &sandbox.terms.policy);
        theirs.vet(policy).map_err(|error| error.about(format!("the node {node}")))?;
        let lacks = |has: fn(&Kernel) -> bool| has(&ours) && !has(&theirs);
        if !policy.lifted
            && (lacks(|kernel| kernel.landlock > 0)
                || lacks(|kernel| kernel.network_namespace)
                || lacks(|kernel| kernel.private_devices))
        {
            return Err(Error::fatal(format!(
                "the node {node} lacks a part of the sandbox that this machine has"
            ))
            .hint("start the run on a node of that kind, as with `sbatch --wrap`"));
        }
        if !policy.lifted && theirs.landlock < ours.landlock && !self.has_warned.replace(true) {
            console::warn(format!(
                "the node {node} has an older kernel than this machine; `srun harness2 check` says what it enforces"
            ));
        }
        Ok(())
    }
}

/// What keeps a node from running any job.
fn complaint(stderr: &str) -> Option<Error> {
    if let Some((_, problem)) = stderr.split_once(node::COMPLAINT) {
        return Some(Error::fatal(problem.lines().next().unwrap_or_default()));
    }
    stderr.contains("execve()").then(|| {
        Error::fatal(format!("a node cannot start harness2: {}", gist(stderr)))
            .hint("install it on the shared file system")
    })
}

fn gist(stderr: &str) -> String {
    text::one_line(text::tail(stderr.trim(), 400))
}
