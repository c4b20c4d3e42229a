//! The supervisor process. It starts one confined program, keeps a bounded copy of its output, and ends
//! all descendants when the program ends or when its own stdin closes, as it does if the parent dies.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, WaitOptions};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::confinement::Confinement;
pub use super::descendants::reap as has_descendants;
use super::{Exit, Program, descendants};
use crate::error::{At, Result};
use crate::store::files;
use crate::store::scratch::WorkDir;

pub const SUBCOMMAND: &str = "__supervise";
const PLAN: &str = "plan.json";
pub const STDIN: &str = "stdin";
pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";
pub(super) const MAX_STDOUT_BYTES: usize = 64 << 20;
const MAX_LINE_BYTES: u64 = 8 << 20;
const MAX_STDERR_BYTES: u64 = 1 << 20;
const LINGER: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub program: Program,
    pub(super) workspace: PathBuf,
    pub(super) confinement: Confinement,
    /// Servers outlive a program that ends by itself.
    pub(super) spares_servers: bool,
}

impl Plan {
    /// For a container, which is confinement enough.
    pub fn for_guest(program: Program, work: &WorkDir) -> Self {
        Self {
            program,
            workspace: work.workspace(),
            confinement: Confinement::default(),
            spares_servers: true,
        }
    }

    /// From the working directory.
    pub fn load() -> Result<Self> {
        serde_json::from_slice(&fs::read(PLAN).at(PLAN)?).at(PLAN)
    }

    pub fn store(&self, dir: &Path) -> Result<()> {
        files::write(&dir.join(PLAN), serde_json::to_vec(self).at(dir)?)
    }

    /// The same plan on a machine where things lie elsewhere.
    pub fn with_paths(mut self, relocate: impl Fn(&str) -> String) -> Self {
        let Program { path, args, env, .. } = &mut self.program;
        for word in
            args.iter_mut().chain([path.as_mut_os_string(), self.workspace.as_mut_os_string()])
        {
            *word = relocate(&word.to_string_lossy()).into();
        }
        env.values_mut().for_each(|value| *value = relocate(value));
        self
    }
}

/// Runs the plan in the working directory, and prints how the program ended. An argument names the folder of the doors.
pub async fn main() -> Result<()> {
    serde_json::to_writer(io::stdout(), &carry_out(Plan::load()?, io::stdin()).await).at("stdout")
}

/// The program is stopped when `lifeline` comes to its end.
pub async fn carry_out(plan: Plan, lifeline: impl Read + Send + 'static) -> Exit {
    supervise(plan, lifeline).await.unwrap_or_else(|error| Exit::NotStarted(error.to_string()))
}

async fn supervise(plan: Plan, mut lifeline: impl Read + Send + 'static) -> io::Result<Exit> {
    let Plan { program, workspace, confinement, spares_servers } = plan;
    let (stdout_file, mut stderr_file) = (File::create(STDOUT)?, File::create(STDERR)?);
    let (mut terminate, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    descendants::adopt_orphans()?;
    let ((stdout, stdout_writer), (mut stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);
    let mut command = Command::new(&program.path);
    command
        .args(&program.args)
        .env_clear()
        .envs(&program.env)
        .current_dir(workspace)
        .stdin(Stdio::from(File::open(STDIN)?))
        .stdout(stdout_writer)
        .stderr(stderr_writer)
        .process_group(0);
    let doors = std::env::args_os().nth(2).map_or_else(|| "..".into(), PathBuf::from);
    let child = confinement.spawn(command, &doors).await?;
    let pid = Pid::from_child(&child);

    let (ends, mut ended) = unbounded_channel();
    watch(&ends, move |_| wait_for(pid));
    watch(&ends, move |_| {
        io::copy(&mut lifeline, &mut io::sink()).ok();
        Some(Exit::Stopped)
    });
    let copying_stdout = watch(&ends, move |ends| {
        keep_lines(stdout, stdout_file, &program, ends)
            .unwrap_or_else(|error| Some(Exit::OutputLost(error.to_string())))
    });
    let copying_stderr = watch(&ends, move |_| {
        io::copy(&mut stderr.by_ref().take(MAX_STDERR_BYTES), &mut stderr_file).ok();
        io::copy(&mut stderr, &mut io::sink()).ok();
        None
    });
    let exit = tokio::select! {
        Some(exit) = ended.recv() => exit,
        _ = terminate.recv() => Exit::Stopped,
        _ = hangup.recv() => Exit::Stopped,
    };
    match exit {
        Exit::Code(_) | Exit::Lingered if spares_servers => descendants::end_all_but_servers(pid),
        _ => descendants::end_all(pid, GRACE),
    }

    // With every writer gone the copies end at once. The limit is for a writer we could not end.
    let waiting = std::time::Instant::now();
    while !(copying_stdout.is_finished() && copying_stderr.is_finished())
        && waiting.elapsed() < GRACE
    {
        thread::sleep(Duration::from_millis(1));
    }
    // Closing the pipe may kill the program before the reason for closing it arrives.
    let mut later = std::iter::from_fn(|| ended.try_recv().ok());
    Ok(later.find(|exit| matches!(exit, Exit::Flooded | Exit::OutputLost(_))).unwrap_or(exit))
}

type Ends = UnboundedSender<Exit>;

/// Runs a watcher that may come back with a reason to end the job.
fn watch(
    ends: &Ends,
    watcher: impl FnOnce(&Ends) -> Option<Exit> + Send + 'static,
) -> thread::JoinHandle<()> {
    let ends = ends.clone();
    thread::spawn(move || {
        if let Some(exit) = watcher(&ends) {
            ends.send(exit).ok();
        }
    })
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
    mut to: File,
    program: &Program,
    ends: &Ends,
) -> io::Result<Option<Exit>> {
    let mut from = BufReader::with_capacity(1 << 16, from);
    let (mut piece, mut kept, mut at_line_start, mut is_noise) = (Vec::new(), 0, true, false);
    let mut final_line = program.final_line.as_ref();
    let mut to = io::BufWriter::new(&mut to);
    while from.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut piece)? > 0 {
        if at_line_start {
            is_noise = program.noise.iter().any(|start| piece.starts_with(start.as_bytes()));
            if final_line.take_if(|start| piece.starts_with(start.as_bytes())).is_some() {
                watch(ends, |_| {
                    thread::sleep(LINGER);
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
