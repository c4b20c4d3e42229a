//! Child processes. Each runs under a supervisor that ends all its descendants, whatever happens.

mod descendants;
mod environment;
pub mod supervisor;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::environment::Environment;
use crate::error::{At, Error, Result};
use crate::store::files;
use crate::store::scratch::WorkDir;
use crate::text;

/// A program to run in a job's workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// Added to the job's own environment.
    pub env: BTreeMap<String, String>,
    /// Once a line of output starts with this, the program has nothing more to say.
    pub final_line: Option<String>,
    /// Lines of output that start with one of these only repeat others, and are not kept.
    pub noise: Vec<String>,
}

impl Program {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// This very binary, also if an upgrade has replaced its file during a long run.
    pub fn harness2(subcommand: &str) -> Result<Self> {
        Ok(Self::new(descendants::own_executable().at("harness2")?).arg(subcommand))
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Ended because the caller asked for it.
    Stopped,
    /// Ended after its final line, because it stayed.
    Lingered,
    /// Ended because it printed more than is kept.
    Flooded,
    NotStarted(String),
    /// Ended because its output could not be written.
    OutputLost(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Stopped => write!(f, "ran out of time"),
            Self::Lingered => write!(f, "was ended after its last event"),
            Self::Flooded => {
                write!(
                    f,
                    "was killed for printing more than {} MB",
                    supervisor::MAX_STDOUT_BYTES >> 20
                )
            }
            Self::NotStarted(why) => write!(f, "could not start: {why}"),
            Self::OutputLost(why) => write!(f, "could not store its output: {why}"),
        }
    }
}

/// How a program ended, and what it printed.
pub struct Ended {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program in the workspace of `work` until it ends or `stop` resolves.
/// No descendant is alive on return, and dropping the future ends them too.
pub async fn run(
    program: Program,
    input: &str,
    work: &WorkDir,
    environment: &Environment,
    stop: impl Future<Output = ()>,
) -> Result<Ended> {
    let dir = work.path();
    files::create_dir(&work.workspace())?;
    files::write(&dir.join(supervisor::STDIN), input)?;
    let mut env = environment.for_job(dir)?;
    env.extend(program.env.clone());
    let plan =
        supervisor::Plan { program: Program { env, ..program }, workspace: work.workspace() };
    files::write(&dir.join(supervisor::PLAN), serde_json::to_vec(&plan).at(dir)?)?;

    let launcher = Program::harness2(supervisor::SUBCOMMAND)?;
    let mut child = tokio::process::Command::new(&launcher.path)
        .arg0("harness2")
        .args(&launcher.args)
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
        Some(exit) => Ok(Ended {
            exit,
            stdout: read_output(&dir.join(supervisor::STDOUT))?,
            stderr: read_output(&dir.join(supervisor::STDERR))?,
        }),
    }
}

/// An agent can delete these files. That spoils this attempt, not the run.
fn read_output(path: &Path) -> Result<String> {
    let bytes = fs::read(path)
        .map_err(|error| Error::transient(format!("the job's output is gone: {error}")))?;
    Ok(text::decode(&bytes))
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
