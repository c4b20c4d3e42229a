//! Filters on the system calls of the calling thread, and of all that it starts.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use itertools::Itertools;
use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::system_calls;

/// Which uses of a system call are meant. An argument is named by its position.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    Always,
    Is { arg: u8, value: i32 },
    NotZero { arg: u8 },
    HasBits { arg: u8, mask: i32, value: i32 },
}

impl When {
    pub fn holds(self, args: &[u64; 6]) -> bool {
        let int = |arg: u8| args[usize::from(arg)] as i32;
        match self {
            Self::Always => true,
            Self::Is { arg, value } => int(arg) == value,
            Self::NotZero { arg } => int(arg) != 0,
            Self::HasBits { arg, mask, value } => int(arg) & mask == value,
        }
    }

    /// `None` for every use.
    fn rule(self) -> Option<Result<SeccompRule, BackendError>> {
        let bits = |value: i32| u64::from(value.cast_unsigned());
        let (arg, comparison, value) = match self {
            Self::Always => return None,
            Self::Is { arg, value } => (arg, SeccompCmpOp::Eq, value),
            Self::NotZero { arg } => (arg, SeccompCmpOp::Ne, 0),
            Self::HasBits { arg, mask, value } => (arg, SeccompCmpOp::MaskedEq(bits(mask)), value),
        };
        let condition =
            SeccompCondition::new(arg, SeccompCmpArgLen::Dword, comparison, bits(value));
        Some(condition.and_then(|condition| SeccompRule::new(vec![condition])))
    }
}

/// Closes the kernel's store of keys, and the sockets that lead to a virtual machine's host.
pub fn close_side_channels() -> io::Result<()> {
    let keys = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let to_host = (libc::SYS_socket, When::Is { arg: 0, value: libc::AF_VSOCK });
    let calls = keys.into_iter().map(|call| (call, When::Always)).chain([to_host]);
    let mut filter = compile(calls, SeccompAction::Errno(libc::ENOSYS.cast_unsigned()))?;
    // A 32-bit program numbers its calls otherwise, which is no reason to end it.
    change_result(&mut filter, SeccompAction::KillProcess, libc::SECCOMP_RET_ALLOW);
    seccompiler::apply_filter(&filter).map_err(io::Error::other)
}

/// Has each of `calls` wait for an answer from the listener that this gives.
pub fn pass_on(calls: impl Iterator<Item = (c_long, When)>) -> io::Result<OwnedFd> {
    // The compiler knows no action that passes a call on, so another stands in for it.
    let mut filter = compile(calls, SeccompAction::Log)?;
    change_result(&mut filter, SeccompAction::Log, libc::SECCOMP_RET_USER_NOTIF);
    rustix::thread::set_no_new_privs(true)?;
    // From Linux 5.19, a signal need not interrupt a call that is being answered.
    system_calls::install_with_listener(&filter, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| system_calls::install_with_listener(&filter, 0))
}

fn compile(
    calls: impl Iterator<Item = (c_long, When)>,
    action: SeccompAction,
) -> io::Result<BpfProgram> {
    let build = || {
        let mut rules = BTreeMap::new();
        for (call, uses) in calls.into_group_map() {
            // No rule at all stands for every use.
            let chain: Option<Result<Vec<_>, _>> = uses.into_iter().map(When::rule).collect();
            rules.insert(call, chain.transpose()?.unwrap_or_default());
        }
        let machine = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, action, machine)?.try_into()
    };
    build().map_err(|error: BackendError| io::Error::other(error))
}

fn change_result(filter: &mut BpfProgram, from: SeccompAction, to: u32) {
    let from = (libc::BPF_RET | libc::BPF_K, u32::from(from));
    for instruction in filter.iter_mut().filter(|it| (u32::from(it.code), it.k) == from) {
        instruction.k = to;
    }
}
