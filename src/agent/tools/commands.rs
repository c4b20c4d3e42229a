//! `run_command`: to its end, in a shell that stays, or in the background.

use std::io;
use std::time::Duration;

use super::tasks::{Kind, Pipes};
use super::{Context, Output};
use crate::agent::shell::{self, Capture, Ran, Shell};
use crate::text::{self, pattern};

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const MAX_TIMEOUT_SECONDS: u64 = 7 * 86_400;

pattern!(DENIAL, "Permission denied|Operation not permitted|EACCES");

pub async fn run(
    context: &Context<'_>,
    command: &str,
    timeout_seconds: Option<u64>,
    background: bool,
    shell: Option<&str>,
) -> Output {
    let (runtime, limit) = (context.runtime, context.limit);
    let seconds = timeout_seconds
        .filter(|seconds| *seconds > 0)
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS)
        .min(MAX_TIMEOUT_SECONDS);
    let (dir, timeout) = (runtime.workspace.dir(), Duration::from_secs(seconds));
    let not_started = |error| format!("The command could not start: {error}");
    let line = runtime
        .place
        .with_harness_paths(command, |path| !dir.join(path).exists())
        .await
        .map_err(not_started)?;
    let ran = match (shell, background) {
        (Some(_), true) => {
            return Err(
                "Use either background or shell. In a shell, end the command with &.".to_owned()
            );
        }
        (None, true) => return in_background(context, command, line).await.map_err(not_started)?,
        (Some(name), false) => runtime.shells.run(runtime, name, &line, timeout, limit).await,
        (None, false) => {
            Shell { start: shell::bash(Some(line), dir), input: None, timeout, limit, merge: true }
                .run(runtime)
                .await
        }
    };
    let Ran { code, stdout, .. } = ran.map_err(not_started)?;
    match code {
        Some(0) if stdout.trim().is_empty() => Ok("Exit code 0, no output.".to_owned()),
        Some(0) => Ok(stdout),
        Some(code) if runtime.place.is_confined() && DENIAL.is_match(&stdout) => Err(format!(
            "Exit code {code}.\n{stdout}\nThat may be the sandbox. Only the user can widen it, with --allow-read or --allow-write."
        )),
        Some(code) => Err(format!("Exit code {code}.\n{stdout}")),
        None => Err(format!(
            "Ended after {seconds} s. Set timeout_seconds if it needs longer.\n{stdout}"
        )),
    }
}

async fn in_background(context: &Context<'_>, command: &str, line: String) -> io::Result<Output> {
    let runtime = context.runtime;
    let ((output, writer), (input, stdin)) = (Capture::start(context.limit)?, shell::input_pipe()?);
    let streams = [stdin, writer.try_clone()?.into(), writer.into()];
    let mut process =
        runtime.place.start(shell::bash(Some(line), runtime.workspace.dir()), streams).await?;
    let (pipes, label) =
        (Pipes::new(input, output.clone()), text::head(&text::one_line(command), 80).to_owned());
    let work = async move {
        match process.wait().await {
            Ok(code) => format!("Exit code {code}.\n{}", output.finish().await),
            Err(error) => format!("It failed: {error}"),
        }
    };
    let task = runtime.tasks.start(Kind::Command(pipes), None, label, context.inbox, work);
    let is_woken =
        context.agent.is_none() && runtime.attended.as_ref().is_some_and(|attended| attended.stays);
    let promise = if is_woken {
        "You get a message when it ends."
    } else {
        "If you need its result, wait for it with manage_task before you finish."
    };
    Ok(task.map(|id| format!("Started as {id}. {promise}")))
}
