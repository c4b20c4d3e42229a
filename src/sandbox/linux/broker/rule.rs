//! What the broker does with one kind of system call.

use std::os::fd::OwnedFd;

use libc::c_long;
use rustix::io::Errno;

use super::call::Call;
use crate::sandbox::linux::seccomp::When;

pub enum Answer {
    /// The kernel carries the call out, under its own restrictions.
    Proceed,
    /// The broker has carried it out, and it returns 0.
    Done,
    /// The broker has opened a file with these flags, and the call returns it.
    Opened { file: OwnedFd, flags: i32 },
}

/// An error is what the call fails with.
pub type Decision = Result<Answer, Errno>;

pub struct Rule {
    pub call: c_long,
    pub when: When,
    pub decide: fn(&Call) -> Decision,
}

impl Rule {
    pub fn always(call: c_long, decide: fn(&Call) -> Decision) -> Self {
        Self::when(call, When::Always, decide)
    }

    pub fn when(call: c_long, when: When, decide: fn(&Call) -> Decision) -> Self {
        Self { call, when, decide }
    }
}

pub fn proceed_if(is_allowed: bool, refusal: Errno) -> Decision {
    if is_allowed { Ok(Answer::Proceed) } else { Err(refusal) }
}
