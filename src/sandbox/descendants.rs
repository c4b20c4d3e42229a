//! Finding and ending every descendant. Linux can promise that; elsewhere only a process group ends.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};

const POLL: Duration = Duration::from_millis(5);

#[cfg(target_os = "linux")]
pub fn own_executable() -> io::Result<PathBuf> {
    // In a container this process may be a loader that was given our program.
    let is_guest = std::env::current_exe().is_ok_and(|path| path.starts_with("/.harness2"));
    Ok(PathBuf::from(if is_guest { super::GUEST_PROGRAM } else { "/proc/self/exe" }))
}

#[cfg(not(target_os = "linux"))]
pub fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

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
    // A process of another user, or one stuck in the kernel, cannot be waited out.
    while reap() && started.elapsed() < grace + Duration::from_secs(30) {
        if started.elapsed() >= grace {
            signal_all(group, Signal::KILL);
        }
        std::thread::sleep(POLL);
    }
}

/// Kills every descendant but the servers and their own, and `program` in any case.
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

#[cfg(target_os = "linux")]
fn signal_all(_group: Pid, signal: Signal) {
    for pid in descendants(|_| false) {
        process::kill_process(pid, signal).ok();
    }
}

/// Parents first. One that is spared is left out with all its own.
fn descendants(is_spared: impl Fn(Pid) -> bool) -> Vec<Pid> {
    let mut children = std::collections::HashMap::<_, Vec<_>>::new();
    for (pid, parent) in
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(parentage)
    {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut pending) = (Vec::new(), vec![process::getpid()]);
    while let Some(parent) = pending.pop() {
        for pid in
            children.remove(&parent).unwrap_or_default().into_iter().filter(|pid| !is_spared(*pid))
        {
            found.push(pid);
            pending.push(pid);
        }
    }
    found
}

fn parentage(entry: std::fs::DirEntry) -> Option<(Pid, Pid)> {
    let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
    let stat = std::fs::read(entry.path().join("stat")).ok()?;
    // The name before the last `)` may hold anything. After it come the state and the parent.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Some((pid, Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)?))
}

#[cfg(not(target_os = "linux"))]
fn signal_all(group: Pid, signal: Signal) {
    process::kill_process_group(group, signal).ok();
}
