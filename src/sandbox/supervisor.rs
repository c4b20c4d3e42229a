//! The supervisor process. It starts one confined program, keeps a bounded copy of its output, and ends
//! all descendants when the program ends or when its own stdin closes, as it does if the parent dies.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use futures::future::OptionFuture;
use rustix::process::{Pid, WaitOptions};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::confinement::Confinement;
pub use super::descendants::reap as has_descendants;
use super::program::MAX_STDOUT_BYTES;
use super::resource::Resource;
use super::watch::Watch;
use super::{Exit, Program, descendants};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::scratch::WorkDir;

pub const SUBCOMMAND: &str = "__supervise";
const SPEC_FILE: &str = "plan.json";
pub const STDIN: &str = "stdin";
pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";
const MAX_LINE_BYTES: u64 = 8 << 20;
const MAX_STDERR_BYTES: u64 = 1 << 20;
const WAIT_AFTER_FINAL_LINE: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct LaunchSpec {
    pub program: Program,
    pub(super) workspace: PathBuf,
    pub(super) confinement: Option<Confinement>,
    /// Whether servers that the program started keep running after it ends by itself.
    pub(super) spares_servers: bool,
}

impl LaunchSpec {
    /// The spec of a program in a container, which needs no further confinement.
    pub fn for_guest(program: Program, work: &WorkDir) -> Self {
        Self { spares_servers: true, ..Self::unconfined(program, work) }
    }

    pub(super) fn unconfined(program: Program, work: &WorkDir) -> Self {
        Self { program, workspace: work.workspace(), confinement: None, spares_servers: false }
    }

    /// Loads the spec that is stored in the working directory.
    pub fn load() -> Result<Self> {
        serde_json::from_slice(&fs::read(SPEC_FILE).at(SPEC_FILE)?).at(SPEC_FILE)
    }

    pub fn store(&self, dir: &Path) -> Result<()> {
        files::write(&dir.join(SPEC_FILE), serde_json::to_vec(self).at(dir)?)
    }

    /// The same spec for a machine on which the paths differ.
    pub fn with_paths(mut self, relocate: impl Fn(&str) -> String) -> Self {
        let Program { path, args, env, .. } = &mut self.program;
        let paths = [path.as_mut_os_string(), self.workspace.as_mut_os_string()];
        for word in args.iter_mut().chain(paths) {
            *word = relocate(&word.to_string_lossy()).into();
        }
        env.values_mut().for_each(|value| *value = relocate(value));
        self
    }
}

/// Runs the spec in the working directory, and prints the exit. An argument names the relay sockets' folder.
pub async fn main() -> Result<()> {
    let exit = execute(LaunchSpec::load()?, io::stdin()).await;
    serde_json::to_writer(io::stdout(), &exit).at("stdout")
}

/// Runs the program of `spec`, and stops it when `stop_pipe` closes.
pub async fn execute(spec: LaunchSpec, stop_pipe: impl Read + Send + 'static) -> Exit {
    let resources = spec.program.is_watched.then(Watch::begin);
    supervise(spec, stop_pipe, resources.as_ref()).await.unwrap_or_else(|error| {
        resources.as_ref().and_then(Watch::look).unwrap_or(Exit::NotStarted(error.to_string()))
    })
}

async fn supervise(
    spec: LaunchSpec,
    mut stop_pipe: impl Read + Send + 'static,
    resources: Option<&Watch>,
) -> io::Result<Exit> {
    let LaunchSpec { program, workspace, confinement, spares_servers } = spec;
    let (stdout_file, mut stderr_file) = (File::create(STDOUT)?, File::create(STDERR)?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    descendants::adopt_orphans()?;
    let ((stdout, stdout_writer), (mut stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);
    let mut command = Command::new(&program.path);
    command.args(&program.args).env_clear().envs(&program.env).current_dir(workspace);
    command.stdin(File::open(STDIN)?).stdout(stdout_writer).stderr(stderr_writer).process_group(0);
    let sockets_dir = std::env::args_os().nth(2).map_or_else(|| "..".into(), PathBuf::from);
    let child = match confinement {
        Some(confinement) => confinement.spawn(command, &sockets_dir).await?,
        // The command holds the pipes' other ends, so it must not outlive the start.
        None => { command }.spawn()?,
    };
    let pid = Pid::from_child(&child);

    let (exits, mut ended) = unbounded_channel();
    watch(&exits, move |_| wait_for(pid));
    watch(&exits, move |_| {
        io::copy(&mut stop_pipe, &mut io::sink()).ok();
        Some(Exit::Stopped)
    });
    let copying_stdout = watch(&exits, move |exits| {
        keep_lines(stdout, stdout_file, &program, exits)
            .unwrap_or_else(|error| Some(Exit::OutputLost(error.to_string())))
    });
    let copying_stderr = watch(&exits, move |_| {
        io::copy(&mut stderr.by_ref().take(MAX_STDERR_BYTES), &mut stderr_file).ok();
        io::copy(&mut stderr, &mut io::sink()).ok();
        None
    });
    let exit = tokio::select! {
        Some(exit) = ended.recv() => exit,
        _ = terminate.recv() => Exit::Stopped,
        _ = hangup.recv() => Exit::Stopped,
        Some(exit) = OptionFuture::from(resources.map(Watch::alarm)) => exit,
    };
    let exit = match exit {
        Exit::OverLimit { .. } | Exit::Starved(_) => exit,
        exit => resources.and_then(Watch::look).unwrap_or(exit),
    };
    match exit {
        Exit::OverLimit { .. } | Exit::Starved(_) => {
            descendants::end_all(pid, Duration::ZERO);
            return Ok(exit);
        }
        Exit::Code(_) | Exit::Lingered if spares_servers => descendants::end_all_but_servers(pid),
        _ => descendants::end_all(pid, GRACE),
    }

    // With every writer gone the copies end at once. The limit is for a writer we could not end.
    let waiting = std::time::Instant::now();
    let is_copied =
        || copying_stdout.iter().chain(&copying_stderr).all(|copying| copying.is_finished());
    while !is_copied() && waiting.elapsed() < GRACE {
        thread::sleep(Duration::from_millis(1));
    }
    // Closing the pipe may kill the program before the reason for closing it arrives.
    let mut later = std::iter::from_fn(|| ended.try_recv().ok());
    Ok(later
        .find(|exit| matches!(exit, Exit::Flooded | Exit::OutputLost(_) | Exit::Starved(_)))
        .unwrap_or(exit))
}

type ExitSender = UnboundedSender<Exit>;

/// Runs `watcher` in a thread, and sends on the reason to end the job that it may return.
fn watch(
    exits: &ExitSender,
    watcher: impl FnOnce(&ExitSender) -> Option<Exit> + Send + 'static,
) -> Option<thread::JoinHandle<()>> {
    let sender = exits.clone();
    let started = thread::Builder::new().spawn(move || {
        if let Some(exit) = watcher(&sender) {
            sender.send(exit).ok();
        }
    });
    started.inspect_err(|_| drop(exits.send(Exit::Starved(Resource::Processes)))).ok()
}

/// Waits for the program, reaping adopted orphans on the way so that they do not pile up.
fn wait_for(program: Pid) -> Option<Exit> {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => {
                let status = std::process::ExitStatus::from_raw(status.as_raw());
                return status.code().map(Exit::Code).or(status.signal().map(Exit::Signal));
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}

fn keep_lines(
    from: impl Read,
    to: File,
    program: &Program,
    exits: &ExitSender,
) -> io::Result<Option<Exit>> {
    let mut from = BufReader::with_capacity(1 << 16, from);
    let (mut piece, mut kept, mut at_line_start, mut is_noise) = (Vec::new(), 0, true, false);
    let mut final_line = program.final_line.as_ref();
    let mut to = io::BufWriter::new(to);
    while from.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut piece)? > 0 {
        if at_line_start {
            is_noise = program.noise.iter().any(|start| piece.starts_with(start.as_bytes()));
            if final_line.take_if(|start| piece.starts_with(start.as_bytes())).is_some() {
                watch(exits, |_| {
                    thread::sleep(WAIT_AFTER_FINAL_LINE);
                    Some(Exit::Lingered)
                });
            }
        }
        at_line_start = piece.ends_with(b"\n");
        if !is_noise {
            kept += piece.len();
            if kept > MAX_STDOUT_BYTES {
                return to.flush().map(|()| Some(Exit::Flooded));
            }
            to.write_all(&piece)?;
        }
        if from.buffer().is_empty() {
            to.flush()?;
        }
        piece.clear();
    }
    to.flush().map(|()| None)
}
