//! Child processes. Each runs under a supervisor that confines it, and ends all its descendants
//! whatever happens.

mod confinement;
mod descendants;
mod environment;
mod grants;
pub mod kernel;
pub mod launcher;
mod logs;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unconfined.rs")]
mod platform;
mod policy;
mod program;
mod python;
mod secrets;
mod servers;
pub mod spawner;
pub mod supervisor;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

use self::confinement::{ClosedNetwork, Confinement};
pub use self::confinement::{Door, Doors};
use self::environment::Environment;
use self::grants::Private;
pub use self::grants::{Grants, View};
pub use self::kernel::Kernel;
pub use self::platform::confine_thread;
pub use self::policy::{Network, Policy};
pub use self::program::{Ended, Exit, Program};
pub use self::python::Packages;
pub use self::secrets::Secrets;
use crate::error::{At, Error, Result};
use crate::settings::Settings;
use crate::store::files;
use crate::store::scratch::{Scratch, WorkDir};
use crate::text;

/// The script that starts harness2 in a container.
pub const GUEST_PROGRAM: &str = "/.harness2/job/bin/harness2";

/// What was asked for and what the kernel can do: together, what held for a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    #[serde(flatten)]
    pub policy: Policy,
    #[serde(flatten)]
    pub kernel: Kernel,
}

impl Terms {
    pub fn confines_files(&self) -> bool {
        !self.policy.lifted && self.kernel.landlock > 0
    }
}

pub struct Sandbox {
    pub terms: Terms,
    scratch: Scratch,
    environment: Environment,
    secrets: Secrets,
    private: Private,
    common_reads: Vec<PathBuf>,
    pub gateway_port: u16,
}

impl Sandbox {
    pub fn new(
        settings: &Settings,
        policy: Policy,
        packages: Packages,
        gateway_port: u16,
    ) -> Result<Self> {
        let (scratch, kernel) = (Scratch::create(&settings.scratch_dir())?, Kernel::here()?);
        kernel.vet(&policy)?;
        let (environment, private) = (Environment::new(settings, &policy), Private::new(settings));
        let common_reads = private.common_reads(settings, &environment, packages);
        Ok(Self {
            terms: Terms { policy, kernel },
            scratch,
            environment,
            secrets: Secrets::of(settings),
            private,
            common_reads,
            gateway_port,
        })
    }

    pub fn work_dir(&self) -> Result<WorkDir> {
        self.scratch.work_dir()
    }

    /// Prepares `at` to show the folder `of`. A mount is better than a link, which `find` does not enter.
    pub fn view(&self, of: PathBuf, at: PathBuf) -> Result<View> {
        if self.terms.kernel.private_devices && self.terms.confines_files() {
            files::create_dir(&at).map(|()| View { of, mount_point: Some(at) })
        } else {
            files::link(&of, &at).map(|()| View { of, mount_point: None })
        }
    }

    /// Where the traffic of jobs in a closed network arrives.
    pub fn open(&self, door: Door) -> Result<UnixListener> {
        self.listen(self.scratch.path(), door.file_name())
    }

    pub fn listen(&self, dir: &Path, name: &str) -> Result<UnixListener> {
        platform::listen_in(dir, name).at(dir)
    }

    pub fn doors(&self) -> Doors {
        Doors(self.scratch.path().to_owned())
    }

    /// Makes a door open from another folder of the scratch space too.
    pub fn lend(&self, door: Door, dir: &Path) -> Result<()> {
        fs::hard_link(self.scratch.path().join(door.file_name()), dir.join(door.file_name()))
            .at(dir)
    }

    /// Runs a program in the workspace of `work` until it ends or `stop` resolves.
    /// No descendant is alive on return, and dropping the future ends them too.
    pub async fn run(
        &self,
        program: Program,
        input: &str,
        work: &WorkDir,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let secrets = self.plan(program, input, work, self.gateway_port)?;
        self.output(supervise(work.path(), None, stop).await?, work, &secrets)
    }

    /// Writes what a supervisor needs. The program expects the gateway at `port`. Gives the program's secrets.
    pub fn plan(
        &self,
        mut program: Program,
        input: &str,
        work: &WorkDir,
        port: u16,
    ) -> Result<Vec<String>> {
        let (dir, mut env) = (work.path(), self.environment.variables().clone());
        work.own_folders().iter().try_for_each(|folder| files::create_dir(folder))?;
        files::create_dir(&work.logs())?;
        files::write(&dir.join(supervisor::STDIN), input)?;
        for (name, folder) in [("HOME", work.home()), ("TMPDIR", work.tmp())] {
            env.insert(name.to_owned(), folder.display().to_string());
        }
        env.append(&mut program.env);
        let secrets = std::mem::take(&mut program.secrets);
        let confinement = self.confinement(&program, work, port);
        let (program, workspace) = (Program { env, ..program }, work.workspace());
        supervisor::Plan { program, workspace, confinement, spares_servers: false }.store(dir)?;
        Ok(secrets)
    }

    /// Runs a program that no model has a hand in, with all our rights. Of the environment it gets
    /// only its own, and what the user passes.
    pub async fn run_trusted(
        &self,
        mut program: Program,
        work: &WorkDir,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let passed = self
            .environment
            .variables()
            .iter()
            .filter(|(name, _)| self.terms.policy.pass_env.contains(name));
        program.env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
        files::create_dir(&work.tmp())?;
        files::write(&work.path().join(supervisor::STDIN), "")?;
        let program = program.env("TMPDIR", work.tmp().to_string_lossy());
        let plan = supervisor::Plan {
            program,
            workspace: work.workspace(),
            confinement: Confinement::default(),
            spares_servers: false,
        };
        plan.store(work.path())?;
        self.output(supervise(work.path(), None, stop).await?, work, &[])
    }

    /// What a supervisor has kept of a program that has ended.
    pub fn output(&self, exit: Exit, work: &WorkDir, secrets: &[String]) -> Result<Ended> {
        let secrets = self.secrets.clone().and(secrets.iter().map(String::as_str));
        let redact = |text| secrets.redact(text);
        let read = |name| {
            // Outside our sandbox an agent can replace these. That spoils this attempt, not the run.
            let path = Some(work.path().join(name)).filter(|path| files::is_plain_file(path));
            let bytes = path.and_then(|path| fs::read(path).ok());
            Ok(redact(text::decode(
                &bytes.ok_or_else(|| Error::transient("the job's output is gone"))?,
            )))
        };
        let logs = logs::collect(work).into_iter().map(redact).collect();
        Ok(Ended {
            exit,
            stdout: read(supervisor::STDOUT)?,
            stderr: read(supervisor::STDERR)?,
            logs,
        })
    }

    pub fn redact(&self, text: String) -> String {
        self.secrets.redact(text)
    }

    fn confinement(&self, program: &Program, work: &WorkDir, gateway_port: u16) -> Confinement {
        let Terms { policy, kernel } = &self.terms;
        let closed = (policy.network != Network::Open).then_some(ClosedNetwork {
            namespace: kernel.network_namespace,
            gateway_port,
            has_proxy: policy.network == Network::Filtered,
        });
        if !self.terms.confines_files() {
            return Confinement { closed, ..Confinement::default() };
        }
        let viewed = program.grants.views.iter().map(|view| &view.of);
        let needed =
            program.grants.read.iter().chain(viewed).flat_map(|path| self.private.around(path));
        let read: Vec<_> = (needed
            .chain([program.path.clone(), work.path().join(supervisor::STDIN)]))
        .chain(self.common_reads.iter().chain(&policy.allow_read).cloned())
        .collect();
        let write: Vec<_> =
            (work.own_folders().into_iter().chain(grants::DEVICES.map(PathBuf::from)))
                .chain(program.grants.write.iter().chain(&policy.allow_write).cloned())
                .collect();
        let uses_real_ones = read.iter().chain(&write).any(|path| path.starts_with("/dev/shm"));
        Confinement {
            grants: Some(Grants { read, write, ..program.grants.clone() }),
            own_devices: kernel.private_devices && !uses_real_ones,
            closed,
        }
    }
}

/// Has a supervisor carry out the plan in `dir`. Its doors are beside that folder, or else in `doors`.
pub async fn supervise(
    dir: &Path,
    doors: Option<&Path>,
    stop: impl Future<Output = ()>,
) -> Result<Exit> {
    let launcher = Program::harness2(supervisor::SUBCOMMAND)?;
    let mut child = tokio::process::Command::new(&launcher.path)
        .arg0("harness2")
        .args(&launcher.args)
        .args(doors)
        .current_dir(dir)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        // Out of reach of the terminal's Ctrl-C, which is ours to handle.
        .process_group(0)
        .spawn()
        .map_err(|error| Error::transient(format!("cannot start a supervisor: {error}")))?;
    let lifeline = child.stdin.take();
    let mut report = std::pin::pin!(child.wait_with_output());
    let (report, asked_to_stop) = tokio::select! {
        report = &mut report => (report, false),
        () = stop => {
            drop(lifeline);
            (report.await, true)
        }
    };
    files::require_space(dir)?;
    let exit = report.ok().and_then(|report| serde_json::from_slice(&report.stdout).ok());
    match exit {
        None => Err(Error::transient("the job's supervisor was killed")),
        Some(Exit::Stopped) if !asked_to_stop => {
            Err(Error::transient("the job was ended from outside"))
        }
        Some(lost @ Exit::OutputLost(_)) => Err(Error::transient(format!("the job {lost}"))),
        Some(exit) => Ok(exit),
    }
}

/// Resolves after `limit` of time awake: a suspended process is not charged for the gap.
pub async fn after_awake(limit: Duration, mut uncharged: impl FnMut() -> Duration) {
    const TICK: Duration = Duration::from_millis(100);
    let mut awake = Duration::ZERO;
    while awake < limit.saturating_add(uncharged()) {
        let before = std::time::Instant::now();
        tokio::time::sleep(TICK).await;
        awake += before.elapsed().min(TICK * 10);
    }
}

pub async fn after(limit: Duration) {
    after_awake(limit, || Duration::ZERO).await;
}
