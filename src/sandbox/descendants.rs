//! Finding and ending every descendant. Linux can promise that; elsewhere only a process group ends.

use std::io;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rustix::process::{self, Pid, Signal, WaitOptions};

const POLL: Duration = Duration::from_millis(5);

/// Makes orphaned descendants our children, so that `setsid` and double forks do not escape.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    Ok(())
}

/// Asks every descendant to end, waits up to `grace`, then kills and reaps until none is left.
pub fn end_all(group: Pid, grace: Duration) {
    let started = Instant::now();
    if reap() {
        signal_all(group, Signal::TERM);
    }
    // The wait has a limit, since a process of another user, or one stuck in the kernel, may never end.
    while reap() && started.elapsed() < grace + Duration::from_secs(30) {
        if started.elapsed() >= grace {
            signal_all(group, Signal::KILL);
        }
        std::thread::sleep(POLL);
    }
    // Orphans are adopted only on Linux. Elsewhere the group may outlive our last child.
    if cfg!(not(target_os = "linux")) {
        signal_all(group, Signal::KILL);
    }
}

/// Kills `program` and every other descendant, except servers and their descendants.
pub fn end_all_but_servers(program: Pid) {
    for _ in 0..1_000 {
        reap();
        let listening = super::servers::Listening::now();
        let others = descendants(|pid| pid != program && listening.includes(pid));
        if others.is_empty() {
            break;
        }
        for pid in others {
            process::kill_process(pid, Signal::KILL).ok();
        }
        std::thread::sleep(POLL);
    }
}

/// Reaps the children that have ended, and says whether any is left.
pub fn reap() -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

fn signal_all(group: Pid, signal: Signal) {
    if cfg!(not(target_os = "linux")) {
        process::kill_process_group(group, signal).ok();
        return;
    }
    for pid in all() {
        process::kill_process(pid, signal).ok();
    }
}

pub fn all() -> Vec<Pid> {
    descendants(|_| false)
}

/// Whether a process or a thread descends from this process.
#[cfg(target_os = "linux")]
pub fn includes(pid: Pid) -> bool {
    std::iter::successors(parent_of(pid), |pid| parent_of(*pid)).contains(&process::getpid())
}

/// The descendants of this process, parents first. A spared one is left out with its own descendants.
fn descendants(is_spared: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children = processes.filter_map(parent_and_pid).into_group_map();
    let (mut found, mut pending) = (Vec::new(), vec![process::getpid()]);
    while let Some(parent) = pending.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        for pid in own.into_iter().filter(|pid| !is_spared(*pid)) {
            found.push(pid);
            pending.push(pid);
        }
    }
    found
}

fn parent_and_pid(entry: std::fs::DirEntry) -> Option<(Pid, Pid)> {
    let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
    Some((parent_of(pid)?, pid))
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the last `)` may hold anything. After it come the state and the parent.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)
}
