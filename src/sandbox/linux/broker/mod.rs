//! Answers the system calls that this kernel's Landlock and namespaces cannot restrict, or restrict too much.
//!
//! A seccomp filter makes each such call wait for a thread of the supervisor, which looks at its arguments.
//! The kernel reads them again afterwards, so a program that swaps them in that instant is not stopped.

mod attributes;
mod call;
mod devices;
mod moves;
mod rule;
mod signals;
mod sockets;

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use libc::c_long;
use rustix::io::Errno;

use self::call::{Call, Job};
use self::rule::{Answer, Decision, Rule};
use super::seccomp::{self, When};
use super::system_calls;
use crate::sandbox::restrictions::{Gap, Restrictions};

pub struct Broker {
    rules: Vec<Rule>,
    job: Job,
}

/// Whether a broker can work here. Finding out filters the calling thread.
pub fn probe_broker() -> bool {
    // From level 2, Yama keeps a process from reading the memory of its own descendants.
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    !matches!(yama.trim(), "2" | "3")
        && seccomp::pass_on([(libc::SYS_acct, When::Always)].into_iter()).is_ok()
}

impl Broker {
    pub fn new(restrictions: &Restrictions) -> Self {
        let rules_for = |gap| match gap {
            Gap::Devices => devices::rules(),
            Gap::Attributes => attributes::rules(),
            Gap::Moves => moves::rules(),
            Gap::Signals => signals::rules(),
            Gap::UnixSockets => sockets::unix_rules(),
            Gap::Network => sockets::network_rules(),
        };
        let mut rules = Vec::from_iter(restrictions.gaps().flat_map(rules_for));
        if !rules.is_empty() {
            rules.extend([
                // A ring does a program's work without the system calls that the filter knows.
                Rule::always(libc::SYS_io_uring_setup, |_| Err(Errno::NOSYS)),
                // The broker could not read the arguments of a process that has forbidden dumps.
                Rule::when(
                    libc::SYS_prctl,
                    When::Is { arg: 0, value: libc::PR_SET_DUMPABLE },
                    |_| Ok(Answer::Done),
                ),
            ]);
        }
        Self { rules, job: Job::new(restrictions) }
    }

    /// The calls that the filter must pass on.
    pub fn calls(&self) -> Vec<(c_long, When)> {
        self.rules.iter().map(|rule| (rule.call, rule.when)).collect()
    }

    /// Answers calls until the supervisor ends. After that they fail.
    pub fn serve(&self, listener: OwnedFd) {
        // A call that a signal has interrupted comes again, and must not be carried out twice.
        let mut done_unheard = HashMap::new();
        loop {
            let Ok(asked) = system_calls::receive(listener.as_fd()) else {
                // The listener does not wait once a caller has died.
                std::thread::sleep(std::time::Duration::from_millis(1));
                continue;
            };
            let request = (asked.data.nr, asked.data.args);
            let is_repeat = done_unheard.remove(&asked.pid) == Some(request);
            let decision = if is_repeat { Ok(Answer::Done) } else { self.decide(&asked) };
            let is_done = matches!(decision, Ok(Answer::Done));
            if answer(listener.as_fd(), asked.id, decision).is_err() && is_done {
                done_unheard.insert(asked.pid, request);
            }
        }
    }

    fn decide(&self, asked: &libc::seccomp_notif) -> Decision {
        let call = Call {
            number: asked.data.nr.into(),
            thread: asked.pid,
            args: asked.data.args,
            job: &self.job,
        };
        let applies = |rule: &&Rule| rule.call == call.number && rule.when.holds(&call.args);
        let mut decisions = self.rules.iter().filter(applies).map(|rule| (rule.decide)(&call));
        decisions.find(|it| !matches!(it, Ok(Answer::Proceed))).unwrap_or(Ok(Answer::Proceed))
    }
}

/// Sends the decision on call `id` to the kernel. Fails if the calling process no longer waits.
fn answer(listener: BorrowedFd, id: u64, decision: Decision) -> io::Result<()> {
    let (error, flags) = match decision {
        Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Answer::Done) => (0, 0),
        Ok(Answer::Opened { file, flags }) => {
            let opened = libc::seccomp_notif_addfd {
                id,
                flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                srcfd: file.as_raw_fd().cast_unsigned(),
                newfd: 0,
                newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
            };
            match system_calls::respond_with_file(listener, &opened) {
                Ok(()) => return Ok(()),
                Err(error) => (error.raw_os_error().unwrap_or(libc::EIO), 0),
            }
        }
        Err(error) => (error.raw_os_error(), 0),
    };
    let response = libc::seccomp_notif_resp { id, val: 0, error: -error, flags };
    system_calls::respond(listener, &response)
}
