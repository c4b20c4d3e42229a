//! Runs programs for tools and hooks, with a time limit and bounded output.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::executor::Executor;
use crate::base::store::lock::lock;
use crate::base::text;
use crate::sandbox::Program;
use crate::sandbox::spawner::{Process, Start};

/// How long output is awaited after a program has ended. A server that it started may keep the pipe open.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
const TAIL_BYTES: usize = 5_000;

pub struct Invocation {
    pub start: Start,
    pub input: Option<String>,
    pub timeout: Duration,
    /// Bytes kept of each stream, from its start and its end.
    pub limit: usize,
    /// Puts stderr into stdout, in the order of writing.
    pub merges_stderr: bool,
}

pub struct ProcessOutput {
    /// The exit code, which is 128 + N after signal N, and `None` after a timeout.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Bash, to run `command`, or else the commands on its stdin.
pub fn bash(command: Option<String>, dir: &Path) -> Start {
    Start {
        program: Program::shell_path().into(),
        args: command.into_iter().flat_map(|command| ["-c".to_owned(), command]).collect(),
        dir: dir.to_owned(),
        // Hooks written for Claude Code find their scripts through this variable.
        env: [("CLAUDE_PROJECT_DIR".to_owned(), dir.display().to_string())].into(),
    }
}

/// A pipe for a program's stdin: the end to write to, and the program's end.
pub fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Sender::from_owned_fd(writer.into())?, reader.into()))
}

/// Starts a program that keeps running. Gives it with its stdin and its merged stdout and stderr.
pub async fn start_piped(
    executor: &Executor,
    start: Start,
    limit: usize,
) -> io::Result<(Process, pipe::Sender, Capture)> {
    let (output, writer) = Capture::start(limit)?;
    let (input, stdin) = input_pipe()?;
    let process = executor.start(start, [stdin, writer.try_clone()?.into(), writer.into()]).await?;
    Ok((process, input, output))
}

impl Invocation {
    pub async fn run(self, executor: &Executor) -> io::Result<ProcessOutput> {
        let (stdout, stdout_writer) = Capture::start(self.limit)?;
        let (stderr, stderr_writer) = match self.merges_stderr {
            true => (None, stdout_writer.try_clone()?),
            false => Capture::start(self.limit).map(|(stderr, writer)| (Some(stderr), writer))?,
        };
        let stdin = match self.input {
            None => File::open("/dev/null")?.into(),
            Some(input) => {
                let (mut sender, stdin) = input_pipe()?;
                tokio::spawn(async move { sender.write_all(input.as_bytes()).await });
                stdin
            }
        };
        let streams = [stdin, stdout_writer.into(), stderr_writer.into()];
        let mut process = executor.start(self.start, streams).await?;
        let code = tokio::time::timeout(self.timeout, process.wait()).await.ok().transpose()?;
        drop(process);
        let stdout = stdout.finish().await;
        let stderr = if let Some(stderr) = stderr { stderr.finish().await } else { String::new() };
        Ok(ProcessOutput { code, stdout, stderr })
    }
}

#[derive(Default)]
struct Kept {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

/// The start and the end of what a program has printed since it was last taken.
#[derive(Clone)]
pub struct Capture {
    kept: Arc<Mutex<Kept>>,
    /// Signals each new piece of output, and is closed when the pipe is.
    changes: watch::Receiver<()>,
}

impl Capture {
    pub fn start(limit: usize) -> io::Result<(Self, PipeWriter)> {
        let (mut reader, writer) = io::pipe()?;
        let kept = Arc::new(Mutex::new(Kept::default()));
        let (notifier, changes) = watch::channel(());
        let shared = Arc::clone(&kept);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(size @ 1..) = reader.read(&mut buffer) {
                let mut kept = lock(&shared);
                let (first, rest) = buffer[..size].split_at(size.min(limit / 2 - kept.start.len()));
                kept.start.extend(first);
                kept.end.extend(rest);
                let excess = kept.end.len().saturating_sub(limit / 2);
                kept.end.drain(..excess);
                kept.dropped += excess;
                notifier.send_replace(());
            }
        })?;
        Ok((Self { kept, changes }, writer))
    }

    pub fn take(&self) -> String {
        let kept = std::mem::take(&mut *lock(&self.kept));
        let gap = match kept.dropped {
            0 => String::new(),
            dropped => format!("\n[{dropped} bytes left out]\n"),
        };
        let bytes: Vec<u8> =
            kept.start.iter().chain(gap.as_bytes()).chain(&kept.end).copied().collect();
        text::decode(&bytes)
    }

    /// Resolves when the latest output has `mark` in it, and never if the pipe closes first.
    pub async fn wait_for(&self, mark: &regex::bytes::Regex) {
        let mut changes = self.changes.clone();
        loop {
            let tail: Vec<u8> = {
                let kept = lock(&self.kept);
                let all = kept.start.iter().chain(&kept.end).copied();
                all.skip((kept.start.len() + kept.end.len()).saturating_sub(TAIL_BYTES)).collect()
            };
            if mark.is_match(&tail) {
                return;
            }
            if changes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Takes the last output of a program that has ended.
    pub async fn finish(&self) -> String {
        let mut changes = self.changes.clone();
        let closed = async { while changes.changed().await.is_ok() {} };
        tokio::time::timeout(OUTPUT_GRACE, closed).await.ok();
        self.take()
    }
}
