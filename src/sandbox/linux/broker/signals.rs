//! Lets a job's signals reach its own processes alone.

use rustix::io::Errno;
use rustix::process::{Pid, getpgid, test_kill_process, test_kill_process_group};

use super::call::Call;
use super::rule::{Answer, Decision, Rule, proceed_if};
use crate::sandbox::descendants;
use crate::sandbox::linux::seccomp::When;
use crate::sandbox::machine::{field, read};

pub fn rules() -> Vec<Rule> {
    let by_number = [
        libc::SYS_kill,
        libc::SYS_tkill,
        libc::SYS_tgkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
    ];
    let mut rules = Vec::from(by_number.map(|it| Rule::always(it, |call| own(call, call.int(0)))));
    rules.extend([
        Rule::always(libc::SYS_pidfd_send_signal, by_descriptor),
        // The owner of a descriptor is sent a signal whenever it is ready.
        Rule::when(libc::SYS_fcntl, When::Is { arg: 1, value: libc::F_SETOWN }, |call| {
            own(call, call.int(2))
        }),
    ]);
    rules
}

/// `target` is a process or a thread, 0 for the caller's group, or below that another group. -1 is every process.
fn own(call: &Call, target: i32) -> Decision {
    let Some(pid) = Pid::from_raw(target.saturating_abs()) else { return Ok(Answer::Proceed) };
    let is_own = match target {
        -1 => false,
        ..0 => descendants::all().into_iter().any(|member| getpgid(Some(member)) == Ok(pid)),
        _ => descendants::includes(pid),
    };
    // In a namespace of its own the caller numbers processes otherwise, and sees none but the job's.
    let is_nested = || depth(&read(call.in_proc("status"))) > depth(&read("/proc/self/status"));
    if is_own || is_nested() {
        return Ok(Answer::Proceed);
    }
    if target < 0 { test_kill_process_group(pid) } else { test_kill_process(pid) }?;
    Err(Errno::PERM)
}

fn by_descriptor(call: &Call) -> Decision {
    let about = read(call.in_proc(format!("fdinfo/{}", call.int(0))));
    let pid = field(&about, "Pid:").and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    proceed_if(descendants::includes(pid.ok_or(Errno::SRCH)?), Errno::PERM)
}

/// How many nested namespaces give a number to the process of this status file.
fn depth(status: &str) -> usize {
    let numbers = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    numbers.map_or(0, |numbers| numbers.split_whitespace().count())
}
