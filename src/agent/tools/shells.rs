//! Shells that stay from one command to the next.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use regex::bytes::Regex;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use crate::agent::runtime::Runtime;
use crate::agent::shell::{self, Capture, Ran};
use crate::sandbox::spawner::Process;
use crate::store::lock::lock;

const MAX_SHELLS: usize = 16;

/// A shell is taken out while it works, so that an interrupted one is dropped, and so killed.
#[derive(Default)]
pub struct Shells(Mutex<HashMap<String, Live>>);

struct Live {
    process: Process,
    input: pipe::Sender,
    output: Capture,
    dir: PathBuf,
}

impl Shells {
    /// Where the shell's next command will start.
    pub fn dir(&self, name: &str) -> Option<PathBuf> {
        lock(&self.0).get(name).map(|live| live.dir.clone())
    }

    pub async fn run(
        &self,
        runtime: &Runtime,
        name: &str,
        command: &str,
        timeout: Duration,
        limit: usize,
    ) -> io::Result<Ran> {
        let idle = lock(&self.0).remove(name);
        let mut live = match idle {
            Some(live) => live,
            None if lock(&self.0).len() >= MAX_SHELLS => {
                return Err(io::Error::other(format!(
                    "there are {MAX_SHELLS} shells; end one with `exit`"
                )));
            }
            None => Live::start(runtime, limit).await?,
        };
        let mark = format!("h2-{:016x}", fastrand::u64(..));
        let report = Regex::new(&format!(r"\n{mark} (\d+) (.*)\n")).map_err(io::Error::other)?;
        let quoted = shlex::try_quote(command).map_err(io::Error::other)?;
        let script =
            format!("eval {quoted} < /dev/null; printf '\\n{mark} %s %s\\n' \"$?\" \"$PWD\"\n");
        let run = async {
            // A shell that has ended takes nothing, and its status says the rest.
            live.input.write_all(script.as_bytes()).await.ok();
            live.output.shows(&report).await;
        };
        let code = tokio::select! {
            biased;
            () = run => None,
            code = live.process.wait() => Some(Some(code?)),
            () = tokio::time::sleep(timeout) => Some(None),
        };
        if let Some(code) = code {
            drop(live.process);
            let stdout = format!(
                "{}\nThe shell has ended. The next command gets a new one.",
                live.output.finish().await
            );
            return Ok(Ran { code, stdout, stderr: String::new() });
        }
        let output = live.output.take();
        let found = report
            .captures(output.as_bytes())
            .ok_or_else(|| io::Error::other("a background job floods this shell"))?;
        let field = |group: usize| String::from_utf8_lossy(&found[group]).into_owned();
        live.dir = field(2).into();
        lock(&self.0).insert(name.to_owned(), live);
        Ok(Ran {
            code: field(1).parse().ok(),
            stdout: output.replace(&field(0), ""),
            stderr: String::new(),
        })
    }
}

impl Live {
    async fn start(runtime: &Runtime, limit: usize) -> io::Result<Self> {
        let ((output, writer), (input, stdin)) = (Capture::start(limit)?, shell::input_pipe()?);
        let (dir, streams) = (
            runtime.workspace.dir().to_owned(),
            [stdin, writer.try_clone()?.into(), writer.into()],
        );
        Ok(Self {
            process: runtime.place.start(shell::bash(None, &dir), streams).await?,
            input,
            output,
            dir,
        })
    }
}
