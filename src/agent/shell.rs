//! Shell commands for tools and hooks, with a time limit and bounded output.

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

use super::runtime::Runtime;
use crate::sandbox::Program;
use crate::sandbox::spawner::Start;
use crate::store::lock::lock;
use crate::text;

/// How long output may trail the shell. A server started in the background keeps the pipe open.
const TRAILING: Duration = Duration::from_millis(200);
const TAIL_BYTES: usize = 5_000;

pub struct Shell {
    pub start: Start,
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

/// With no command, it reads commands from its stdin.
pub fn bash(command: Option<String>, dir: &Path) -> Start {
    Start {
        program: Program::shell_path().into(),
        args: command.into_iter().flat_map(|command| ["-c".to_owned(), command]).collect(),
        dir: dir.to_owned(),
        // Hooks written for Claude Code find their scripts through this.
        env: [("CLAUDE_PROJECT_DIR".to_owned(), dir.display().to_string())].into(),
    }
}

/// Our end, and the program's.
pub fn input_pipe() -> io::Result<(pipe::Sender, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((pipe::Sender::from_owned_fd(writer.into())?, reader.into()))
}

impl Shell {
    pub async fn run(self, runtime: &Runtime) -> io::Result<Ran> {
        let (stdout, stdout_writer) = Capture::start(self.limit)?;
        let (stderr, stderr_writer) = match self.merge {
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
        let mut process = runtime
            .place
            .start(self.start, [stdin, stdout_writer.into(), stderr_writer.into()])
            .await?;
        let code = tokio::time::timeout(self.timeout, process.wait()).await.ok().transpose()?;
        drop(process);
        let (stdout, stderr) = (
            stdout.finish().await,
            futures::future::OptionFuture::from(stderr.as_ref().map(Capture::finish)).await,
        );
        Ok(Ran { code, stdout, stderr: stderr.unwrap_or_default() })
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
    /// Changes with each piece, and closes with the pipe.
    news: watch::Receiver<()>,
}

impl Capture {
    pub fn start(limit: usize) -> io::Result<(Self, PipeWriter)> {
        let (mut reader, writer) = io::pipe()?;
        let (kept, (announcer, news)) = (Arc::new(Mutex::new(Kept::default())), watch::channel(()));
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
                announcer.send_replace(());
            }
        })?;
        Ok((Self { kept, news }, writer))
    }

    pub fn take(&self) -> String {
        let kept = std::mem::take(&mut *lock(&self.kept));
        let gap = if kept.dropped == 0 {
            String::new()
        } else {
            format!("\n[{} bytes left out]\n", kept.dropped)
        };
        let bytes: Vec<u8> =
            kept.start.iter().chain(gap.as_bytes()).chain(&kept.end).copied().collect();
        text::decode(&bytes)
    }

    /// Resolves when the latest output has `mark` in it, and never if the pipe closes first.
    pub async fn shows(&self, mark: &regex::bytes::Regex) {
        let mut news = self.news.clone();
        loop {
            let tail: Vec<u8> = {
                let kept = lock(&self.kept);
                let all = kept.start.iter().chain(&kept.end).copied();
                all.skip((kept.start.len() + kept.end.len()).saturating_sub(TAIL_BYTES)).collect()
            };
            if mark.is_match(&tail) {
                return;
            }
            if news.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// For a program that has ended.
    pub async fn finish(&self) -> String {
        let mut news = self.news.clone();
        tokio::time::timeout(TRAILING, async { while news.changed().await.is_ok() {} }).await.ok();
        self.take()
    }
}
