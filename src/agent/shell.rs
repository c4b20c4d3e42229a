//! Shell commands for tools and hooks, with a time limit and bounded output.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Read};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal};
use tokio::io::AsyncWriteExt;
use tokio::sync::oneshot;

use crate::store::lock::lock;
use crate::text;

/// How long output may trail the shell. A server started in the background keeps the pipe open.
const TRAILING: Duration = Duration::from_millis(200);

pub struct Shell<'a> {
    pub command: &'a str,
    pub input: Option<String>,
    pub timeout: Duration,
    /// Bytes kept of each stream, from its start and its end.
    pub limit: usize,
    /// Puts stderr into stdout, in the order of writing.
    pub merge: bool,
}

pub struct Ran {
    /// `None` after a timeout. A death by signal reads as in a shell.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell<'_> {
    pub async fn run(self) -> io::Result<Ran> {
        let ((stdout, stdout_writer), (stderr, stderr_writer)) =
            (Capture::start(self.limit)?, Capture::start(self.limit)?);
        let stderr_writer = if self.merge {
            drop(stderr_writer);
            stdout_writer.try_clone()?
        } else {
            stderr_writer
        };
        let shell =
            if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        let mut child = tokio::process::Command::new(shell)
            .args(["-c", self.command])
            // Hooks written for Claude Code find their scripts through this.
            .env("CLAUDE_PROJECT_DIR", std::env::current_dir()?)
            .stdin(if self.input.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(stdout_writer)
            .stderr(stderr_writer)
            .process_group(0)
            .spawn()?;
        if let (Some(mut stdin), Some(input)) = (child.stdin.take(), self.input) {
            tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });
        }
        let code = match tokio::time::timeout(self.timeout, child.wait()).await {
            Ok(status) => {
                let status = status?;
                status.code().or(std::os::unix::process::ExitStatusExt::signal(&status)
                    .map(|signal| 128 + signal))
            }
            Err(_) => {
                if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                    rustix::process::kill_process_group(group, Signal::KILL)?;
                }
                child.wait().await.map(|_| None)?
            }
        };
        let (stdout, stderr) = tokio::join!(stdout.finish(), stderr.finish());
        Ok(Ran { code, stdout, stderr })
    }
}

#[derive(Default)]
struct Kept {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

struct Capture {
    kept: Arc<Mutex<Kept>>,
    closed: oneshot::Receiver<()>,
}

impl Capture {
    fn start(limit: usize) -> io::Result<(Self, PipeWriter)> {
        let (mut reader, writer) = io::pipe()?;
        let (kept, (on_close, closed)) =
            (Arc::new(Mutex::new(Kept::default())), oneshot::channel());
        let shared = Arc::clone(&kept);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(size @ 1..) = reader.read(&mut buffer) {
                let mut kept = lock(&shared);
                let (first, rest) = buffer[..size].split_at(size.min(limit / 2 - kept.start.len()));
                kept.start.extend(first);
                kept.end.extend(rest);
                let excess = kept.end.len().saturating_sub(limit / 2);
                kept.end.drain(..excess);
                kept.dropped += excess;
            }
            on_close.send(()).ok();
        });
        Ok((Self { kept, closed }, writer))
    }

    async fn finish(self) -> String {
        tokio::time::timeout(TRAILING, self.closed).await.ok();
        let kept = lock(&self.kept);
        let gap = if kept.dropped == 0 {
            String::new()
        } else {
            format!("\n[{} bytes left out]\n", kept.dropped)
        };
        let bytes: Vec<u8> =
            kept.start.iter().chain(gap.as_bytes()).chain(&kept.end).copied().collect();
        text::decode(&bytes)
    }
}
