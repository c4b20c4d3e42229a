//! Named shells, which keep their folder and variables from one command to the next.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use regex::bytes::Regex;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use crate::agent::executor::Executor;
use crate::agent::process::{self, Capture, ProcessOutput};
use crate::base::store::lock::lock;
use crate::sandbox::spawner::Process;

const MAX_SHELLS: usize = 16;

/// A shell is taken out of the map while it works, so that an interrupted one is dropped, and so killed.
#[derive(Default)]
pub struct Shells(Mutex<HashMap<String, OpenShell>>);

struct OpenShell {
    process: Process,
    input: pipe::Sender,
    output: Capture,
    dir: PathBuf,
}

impl Shells {
    /// Where the shell's next command will start.
    pub fn dir(&self, name: &str) -> Option<PathBuf> {
        lock(&self.0).get(name).map(|shell| shell.dir.clone())
    }

    pub async fn run(
        &self,
        executor: &Executor,
        start_dir: &Path,
        name: &str,
        command: &str,
        timeout: Duration,
        limit: usize,
    ) -> io::Result<ProcessOutput> {
        let idle = lock(&self.0).remove(name);
        let mut shell = match idle {
            Some(shell) => shell,
            None if lock(&self.0).len() >= MAX_SHELLS => {
                let problem = format!("there are {MAX_SHELLS} shells; end one with `exit`");
                return Err(io::Error::other(problem));
            }
            None => {
                let bash = process::bash(None, start_dir);
                let (process, input, output) = process::start_piped(executor, bash, limit).await?;
                OpenShell { process, input, output, dir: start_dir.to_owned() }
            }
        };
        let mark = format!("h2-{:016x}", fastrand::u64(..));
        let report = Regex::new(&format!(r"\n{mark} (\d+) (.*)\n")).map_err(io::Error::other)?;
        let quoted = shlex::try_quote(command).map_err(io::Error::other)?;
        let script =
            format!("eval {quoted} < /dev/null; printf '\\n{mark} %s %s\\n' \"$?\" \"$PWD\"\n");
        let run = async {
            // Writing fails if the shell has ended, which `wait` then reports.
            shell.input.write_all(script.as_bytes()).await.ok();
            shell.output.wait_for(&report).await;
        };
        let code = tokio::select! {
            biased;
            () = run => None,
            code = shell.process.wait() => Some(Some(code?)),
            () = tokio::time::sleep(timeout) => Some(None),
        };
        if let Some(code) = code {
            drop(shell.process);
            let stdout = shell.output.finish().await
                + "\nThe shell has ended. The next command gets a new one.";
            return Ok(ProcessOutput { code, stdout, stderr: String::new() });
        }
        let output = shell.output.take();
        let found = report.captures(output.as_bytes());
        let found = found.ok_or_else(|| io::Error::other("a background job floods this shell"))?;
        let field = |group: usize| String::from_utf8_lossy(&found[group]).into_owned();
        shell.dir = field(2).into();
        lock(&self.0).insert(name.to_owned(), shell);
        let stdout = output.replace(&field(0), "");
        Ok(ProcessOutput { code: field(1).parse().ok(), stdout, stderr: String::new() })
    }
}
