//! The programs that run in a job's copy of a repository.

use crate::base::error::{Error, Result};
use crate::base::text;
use crate::sandbox::{Ended, Exit, Program};

/// One of the steps in `steps.sh`.
pub(super) fn step(name: &str) -> Program {
    Program::new("/bin/sh").args(["-c", include_str!("steps.sh"), "sh", name])
}

/// The program that runs a shell command of the user's.
pub fn shell(command: &str) -> Program {
    Program::new(Program::shell_path()).args(["-c", command])
}

/// Gives what a step printed, or an error that calls it `what` if it failed.
pub(super) fn succeeded(what: &str, ended: Ended) -> Result<String> {
    if ended.exit == Exit::Code(0) {
        return Ok(ended.stdout);
    }
    let said = if ended.stderr.trim().is_empty() { &ended.stdout } else { &ended.stderr };
    Err(Error::failed(format!("{what} {}: {}", ended.exit, text::one_line(text::tail(said, 400)))))
}
