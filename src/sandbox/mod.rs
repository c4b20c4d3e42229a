//! Child processes. Each runs under a supervisor that confines it, and ends all its descendants
//! whatever happens.

mod confinement;
mod descendants;
mod environment;
mod executable;
mod grants;
pub mod kernel;
pub mod launcher;
#[cfg(target_os = "linux")]
mod linux;
mod logs;
mod machine;
mod policy;
mod program;
mod python;
mod relay;
mod resource;
mod restrictions;
mod secrets;
mod servers;
pub mod spawner;
pub mod supervisor;
mod ulimits;
#[cfg(not(target_os = "linux"))]
mod unconfined;
mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

use self::confinement::{Confinement, Web};
use self::environment::{Variables, job_variables};
pub use self::executable::GUEST_PROGRAM;
use self::grants::{DEVICES, PrivatePaths};
pub use self::grants::{Grants, View};
pub use self::kernel::Kernel;
#[cfg(target_os = "linux")]
use self::linux as platform;
use self::machine::Machine;
pub use self::platform::confine_thread;
pub use self::policy::{AllowedHost, Network, Policy};
pub use self::program::{Ended, Exit, Offline, Program};
pub use self::python::Packages;
pub use self::relay::{Greeting, RelaySocket, RelaySockets, relay_to_gateway};
pub use self::resource::Resource;
use self::restrictions::Restrictions;
pub use self::secrets::Secrets;
use self::supervisor::LaunchSpec;
pub use self::ulimits::require_within_ulimits;
#[cfg(not(target_os = "linux"))]
use self::unconfined as platform;
use crate::base::error::{At, Error, Result, is_shortage};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::scratch::{Scratch, WorkDir};
use crate::base::text;

/// The confinement that held for a run: what the user asked for, and what the kernel can enforce.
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
    environment: Variables,
    secrets: Secrets,
    private: PrivatePaths,
    common_reads: Vec<PathBuf>,
    /// The folders in which the user's Python has its installed packages.
    python_places: Vec<PathBuf>,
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
        kernel.check(&policy)?;
        let environment = job_variables(settings, &policy);
        let private = PrivatePaths::new(settings);
        let python = ["python3", "python"].iter().find_map(|name| settings.find_program(name));
        let mut python_places =
            python.map(|python| packages.places(&python, &environment)).unwrap_or_default();
        let common_reads = private.common_reads(settings, &python_places);
        // A project's folder may have the name of a module of the standard library.
        python_places.retain(|dir| dir.is_absolute() && !dir.join("os.py").exists());
        let terms = Terms { policy, kernel };
        let secrets = Secrets::of(settings);
        Ok(Self {
            terms,
            scratch,
            environment,
            secrets,
            private,
            common_reads,
            python_places,
            gateway_port,
        })
    }

    pub fn work_dir(&self) -> Result<WorkDir> {
        self.scratch.work_dir()
    }

    /// Whether the machine has run out of anything that a job needs.
    pub fn is_short(&self) -> bool {
        let machine = Machine::at(self.scratch.path());
        Resource::ALL.into_iter().any(|resource| {
            machine.free(resource).is_some_and(|free| Machine::is_used_up(resource, free))
        })
    }

    /// Prepares `at` to show the folder `of`. A mount is better than a link, which `find` does not enter.
    pub fn view(&self, of: PathBuf, at: PathBuf) -> Result<View> {
        if self.terms.kernel.private_devices && self.terms.confines_files() {
            files::create_dir(&at).map(|()| View { of, mount_point: Some(at) })
        } else {
            files::link(&of, &at).map(|()| View { of, mount_point: None })
        }
    }

    /// Listens on a relay socket, where the traffic of jobs in a closed network arrives.
    pub fn open(&self, socket: RelaySocket) -> Result<UnixListener> {
        self.listen(self.scratch.path(), socket.file_name())
    }

    pub fn listen(&self, dir: &Path, name: &str) -> Result<UnixListener> {
        platform::listen_in(dir, name).at(dir)
    }

    pub fn relay_sockets(&self) -> RelaySockets {
        RelaySockets(self.scratch.path().to_owned())
    }

    /// Links a relay socket into another folder of the scratch space.
    pub fn link_socket(&self, socket: RelaySocket, dir: &Path) -> Result<()> {
        let name = socket.file_name();
        fs::hard_link(self.scratch.path().join(name), dir.join(name)).at(dir)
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
        let secrets = self.write_launch_spec(program, input, work, self.gateway_port)?;
        self.output(supervise(work.path(), None, stop).await?, work, &secrets)
    }

    /// Writes what a supervisor needs to run `program`, which expects the gateway at `port`. Gives its secrets.
    pub fn write_launch_spec(
        &self,
        mut program: Program,
        input: &str,
        work: &WorkDir,
        port: u16,
    ) -> Result<Vec<String>> {
        let (dir, mut env) = (work.path(), self.environment.clone());
        work.own_folders().iter().try_for_each(|folder| files::create_dir(folder))?;
        files::create_dir(&work.logs())?;
        files::write(&dir.join(supervisor::STDIN), input)?;
        for (name, folder) in [("HOME", work.home()), ("TMPDIR", work.tmp())] {
            env.insert(name.to_owned(), folder.display().to_string());
        }
        env.append(&mut program.env);
        let secrets = std::mem::take(&mut program.secrets);
        let confinement = self.confinement(&program, work, port);
        let program = Program { env, ..program };
        LaunchSpec { confinement, ..LaunchSpec::unconfined(program, work) }.store(dir)?;
        Ok(secrets)
    }

    /// Runs, unconfined, a program that no model has written or chosen. Its environment holds only
    /// its own variables and those that the user passes.
    pub async fn run_trusted(
        &self,
        mut program: Program,
        work: &WorkDir,
        stop: impl Future<Output = ()>,
    ) -> Result<Ended> {
        let pass_env = &self.terms.policy.pass_env;
        let passed = self.environment.iter().filter(|(name, _)| pass_env.contains(name));
        program.env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
        files::create_dir(&work.tmp())?;
        files::write(&work.path().join(supervisor::STDIN), "")?;
        let program = program.env("TMPDIR", work.tmp().to_string_lossy());
        LaunchSpec::unconfined(program, work).store(work.path())?;
        self.output(supervise(work.path(), None, stop).await?, work, &[])
    }

    /// What a supervisor has kept of a program that has ended.
    pub fn output(&self, exit: Exit, work: &WorkDir, secrets: &[String]) -> Result<Ended> {
        let secrets = self.secrets.clone().and(secrets.iter().map(String::as_str));
        let redact = |text| secrets.redact(text);
        let read = |name| {
            // An unconfined agent can replace the output files. That fails this attempt, not the run.
            let path = Some(work.path().join(name)).filter(|path| files::is_plain_file(path));
            let bytes = path.and_then(|path| fs::read(path).ok());
            let bytes = bytes.ok_or_else(|| Error::transient("the job's output is gone"))?;
            Ok(redact(text::decode(&bytes)))
        };
        let logs = logs::collect(work).into_iter().map(redact).collect();
        let stdout = read(supervisor::STDOUT)?;
        let stderr = read(supervisor::STDERR)?;
        Ok(Ended { exit, stdout, stderr, logs })
    }

    pub fn redact(&self, text: String) -> String {
        self.secrets.redact(text)
    }

    fn confinement(
        &self,
        program: &Program,
        work: &WorkDir,
        gateway_port: u16,
    ) -> Option<Confinement> {
        let Terms { policy, kernel } = Some(&self.terms).filter(|terms| terms.confines_files())?;
        let mut grants = program.grants.clone();
        let needed = grants.read.iter().chain(grants.views.iter().map(|view| &view.of));
        grants.read = needed.flat_map(|path| self.private.public_parts(path)).collect();
        grants.read.extend([program.path.clone(), work.path().join(supervisor::STDIN)]);
        grants.read.extend(self.common_reads.iter().chain(&policy.allow_read).cloned());
        let hidden = program.offline.iter().flat_map(|offline| &offline.hidden_packages);
        grants
            .hide(hidden.flat_map(|name| self.python_places.iter().map(move |dir| dir.join(name))));
        grants.write.extend(work.own_folders());
        grants.write.extend(DEVICES.map(PathBuf::from));
        grants.write.extend_from_slice(&policy.allow_write);
        let hosts = || [&policy.allow_hosts[..], &grants.hosts].concat();
        let network = if program.offline.is_some() { Network::Model } else { policy.network };
        let web = policy.network.has_proxy().then(|| Web::with(hosts(), program.is_interactive));
        let web = web.map(|web| Web { has_proxy: network.has_proxy(), ..web });
        let shared_memory = work.path().join("shm");
        let restrictions = Restrictions { grants, shared_memory, ..kernel.restrictions(network) };
        Some(Confinement { restrictions, gateway_port, web })
    }
}

/// Has a supervisor run the spec in `dir`. The relay sockets are in `sockets_dir`, or else beside `dir`.
pub async fn supervise(
    dir: &Path,
    sockets_dir: Option<&Path>,
    stop: impl Future<Output = ()>,
) -> Result<Exit> {
    let launcher = Program::harness2(supervisor::SUBCOMMAND)?;
    let mut child = tokio::process::Command::new(&launcher.path)
        .arg0("harness2")
        .args(&launcher.args)
        .args(sockets_dir)
        .current_dir(dir)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        // A process group of its own keeps the terminal's Ctrl-C from the supervisor: we handle that.
        .process_group(0)
        .spawn()
        .map_err(|error| {
            let message = format!("cannot start a supervisor: {error}");
            if is_shortage(&error) { Error::shortage(message) } else { Error::transient(message) }
        })?;
    let stop_pipe = child.stdin.take();
    let mut report = std::pin::pin!(child.wait_with_output());
    let (report, asked_to_stop) = tokio::select! {
        report = &mut report => (report, false),
        () = stop => {
            drop(stop_pipe);
            (report.await, true)
        }
    };
    let exit = report.ok().and_then(|report| serde_json::from_slice(&report.stdout).ok());
    if !matches!(exit, Some(Exit::OverLimit { .. })) {
        files::require_space(dir)?;
    }
    match exit {
        None => Err(Error::transient("the job's supervisor was killed")),
        Some(Exit::Stopped) if !asked_to_stop => {
            Err(Error::transient("the job was ended from outside"))
        }
        Some(lost @ Exit::OutputLost(_)) => Err(Error::transient(format!("the job {lost}"))),
        Some(exit) => Ok(exit),
    }
}

/// Resolves after `limit` plus `extension()`. Time in which this process was suspended does not count.
pub async fn after_awake(limit: Duration, mut extension: impl FnMut() -> Duration) {
    const TICK: Duration = Duration::from_millis(100);
    let mut awake = Duration::ZERO;
    while awake < limit.saturating_add(extension()) {
        let before = std::time::Instant::now();
        tokio::time::sleep(TICK).await;
        awake += before.elapsed().min(TICK * 10);
    }
}

pub async fn after(limit: Duration) {
    after_awake(limit, || Duration::ZERO).await;
}
