//! The memory of a process with all its descendants.

use std::fs;
use std::process::Child;
use std::sync::mpsc;
use std::time::Duration;

fn family(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists
        .split_whitespace()
        .filter_map(|child| child.parse().ok())
        .flat_map(family)
        .chain([pid])
        .collect()
}

/// In MB, as proportional set size: a page that several share counts once.
pub fn megabytes(pid: u32) -> f64 {
    let of = |pid: u32| {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        rollup
            .lines()
            .find_map(|line| line.strip_prefix("Pss:"))?
            .trim_end_matches("kB")
            .trim()
            .parse::<f64>()
            .ok()
    };
    family(pid).into_iter().filter_map(of).sum::<f64>() / 1024.0
}

/// Waits for a child that must succeed, and gives the most that was seen.
pub fn peak(child: &mut Child, every: Duration) -> f64 {
    let (pid, (ending, ended)) = (child.id(), mpsc::channel::<()>());
    let sampler = std::thread::spawn(move || {
        let mut most = 0.0_f64;
        while ended.recv_timeout(every) == Err(mpsc::RecvTimeoutError::Timeout) {
            most = most.max(megabytes(pid));
        }
        most
    });
    assert!(child.wait().unwrap().success());
    drop(ending);
    sampler.join().unwrap()
}
