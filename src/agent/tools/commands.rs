//! `run_command`: in a new shell, in a named one, or in the background.

use std::io;
use std::time::Duration;

use super::context::CallContext;
use crate::agent::process::{self, Invocation, ProcessOutput};
use crate::agent::state::tasks::TaskKind;
use crate::agent::toolset::Output;
use crate::base::text::{self, pattern};

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const MAX_TIMEOUT_SECONDS: u64 = 7 * 86_400;

pattern!(DENIAL, "Permission denied|Operation not permitted|EACCES|Read-only file system|EROFS");

pub async fn run(
    context: &CallContext<'_>,
    command: &str,
    timeout_seconds: Option<u64>,
    background: bool,
    shell: Option<&str>,
) -> Output {
    let (shared, limit) = (context.shared, context.limit);
    let seconds = timeout_seconds.filter(|seconds| *seconds > 0);
    let seconds = seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_TIMEOUT_SECONDS);
    let (dir, timeout) = (shared.workspace.dir(), Duration::from_secs(seconds));
    let not_started = |error| format!("The command could not start: {error}");
    let executor = &shared.executor;
    let is_missing = |path: &str| !dir.join(path).exists();
    let line = executor.with_harness_paths(command, is_missing).await.map_err(not_started)?;
    let ended = match (shell, background) {
        (Some(_), true) => {
            let advice = "Use either background or shell. In a shell, end the command with &.";
            return Err(advice.to_owned());
        }
        (None, true) => return in_background(context, command, line).await.map_err(not_started)?,
        (Some(name), false) => shared.shells.run(executor, dir, name, &line, timeout, limit).await,
        (None, false) => {
            let start = process::bash(Some(line), dir);
            let bash = Invocation { start, input: None, timeout, limit, merges_stderr: true };
            bash.run(executor).await
        }
    };
    let ProcessOutput { code, stdout, .. } = ended.map_err(not_started)?;
    match code {
        Some(0) if stdout.trim().is_empty() => Ok("Exit code 0, no output.".to_owned()),
        Some(0) => Ok(stdout),
        Some(code) if executor.is_confined() && DENIAL.is_match(&stdout) => Err(format!(
            "Exit code {code}.\n{stdout}\nThat may be the sandbox. Only the user can widen it, with --allow-read or --allow-write."
        )),
        Some(code) => Err(format!("Exit code {code}.\n{stdout}")),
        None => Err(format!(
            "Ended after {seconds} s. Set timeout_seconds if it needs longer.\n{stdout}"
        )),
    }
}

async fn in_background(
    context: &CallContext<'_>,
    command: &str,
    line: String,
) -> io::Result<Output> {
    let shared = context.shared;
    let bash = process::bash(Some(line), shared.workspace.dir());
    let (mut process, input, output) =
        process::start_piped(&shared.executor, bash, context.limit).await?;
    let kind = TaskKind::Command { input: input.into(), output: output.clone() };
    let label = text::head(&text::one_line(command), 80).to_owned();
    let work = async move {
        match process.wait().await {
            Ok(code) => format!("Exit code {code}.\n{}", output.finish().await),
            Err(error) => format!("It failed: {error}"),
        }
    };
    let task = shared.tasks.start(kind, None, label, context.inbox, work);
    let promise = if context.subagent_id.is_none() && shared.takes_more_requests() {
        "You get a message when it ends."
    } else {
        "If you need its result, wait for it with manage_task before you finish."
    };
    Ok(task.map(|id| format!("Started as {id}. {promise}")))
}
