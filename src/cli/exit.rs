//! How a command ends: its exit status, and what it says when it was stopped.

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::base::error::{At, Kind, Result};
use crate::base::{console, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Failure = 1,
    /// Some of the work met a fault. A usage error has this status too.
    Incomplete = 2,
    Capped = 3,
    /// The verdict is one that `--fail-on` names.
    Rejected = 4,
    Interrupted = 130,
}

impl Status {
    pub fn of(is_complete: bool) -> Self {
        if is_complete { Self::Success } else { Self::Incomplete }
    }
}

pub fn exit(result: Result<Status>) -> ExitCode {
    let status = result.unwrap_or_else(|error| {
        if error.kind == Kind::Interrupted {
            say_how_to_resume("Interrupted");
            return Status::Interrupted;
        }
        if error.is_capped() {
            console::talk(format!(
                "Stopped at the budget: {error}.\nFinished jobs are kept. To resume, {}.",
                error.hint.as_deref().unwrap_or_default()
            ));
            return Status::Capped;
        }
        console::error(&error);
        if error.kind == Kind::Usage { Status::Incomplete } else { Status::Failure }
    });
    ExitCode::from(status as u8)
}

pub fn say_how_to_resume(what_happened: &str) {
    let line = command_line();
    console::talk(format!("{what_happened}. Finished jobs are kept. To resume, run:\n  {line}"));
}

pub fn command_line() -> String {
    let args = std::env::args_os().skip(1).map(|arg| text::shell_word(&arg.to_string_lossy()));
    ["harness2".to_owned()].into_iter().chain(args).collect::<Vec<_>>().join(" ")
}

/// From here on, Ctrl-C cancels the token, so that running jobs end in good order. A second one ends
/// this process at once, and the supervisors end the jobs.
pub fn catch_interrupts() -> Result<CancellationToken> {
    let interrupt = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, interrupt) = (signal(kind).at("signals")?, interrupt.clone());
        tokio::spawn(async move {
            signals.recv().await;
            interrupt.cancel();
            signals.recv().await;
            std::process::exit(Status::Interrupted as i32);
        });
    }
    Ok(interrupt)
}

/// Serves `routes` until Ctrl-C. `announce` is called once Ctrl-C is sure to be caught.
pub async fn serve(
    listener: tokio::net::TcpListener,
    routes: axum::Router,
    announce: impl FnOnce(),
) -> Result<()> {
    let interrupt = catch_interrupts()?;
    announce();
    let serving = axum::serve(listener, routes).into_future();
    interrupt.run_until_cancelled(serving).await.unwrap_or(Ok(())).at("the server's port")
}
