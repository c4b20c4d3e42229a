//! How much of each resource this machine has left, within the limits of our control groups.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource as Ulimit, geteuid, getrlimit};

use super::resource::Resource;

const GROUPS: &str = "/sys/fs/cgroup";
/// The first version of control groups gives a huge number where there is no limit.
const NO_LIMIT: u64 = 1 << 60;

pub struct Machine {
    /// A folder on the disk where jobs work.
    dir: PathBuf,
    /// The file that counts the processes that were killed for lack of memory.
    kill_count: Option<PathBuf>,
    /// The control groups that limit our memory, each with its limit.
    memory_groups: Vec<(PathBuf, u64)>,
    /// The same for the number of processes.
    process_groups: Vec<(PathBuf, u64)>,
    most_processes: u64,
}

impl Machine {
    pub fn at(dir: &Path) -> Self {
        let limited = |groups: Vec<PathBuf>, names: &[&str]| {
            let limit = |group: &Path| number_in(group, names).filter(|limit| *limit < NO_LIMIT);
            groups
                .into_iter()
                .filter_map(|group| limit(&group).map(|limit| (group, limit)))
                .collect()
        };
        let memory = groups("memory");
        let counts = memory
            .iter()
            .flat_map(|group| ["memory.events", "memory.oom_control"].map(|name| group.join(name)));
        let kernel = |name| number_in("/proc/sys/kernel".as_ref(), &[name]).unwrap_or(u64::MAX);
        Self {
            dir: dir.to_owned(),
            kill_count: counts
                .chain(["/proc/vmstat".into()])
                .find(|file| field(&read(file), "oom_kill").is_some()),
            memory_groups: limited(memory, &["memory.max", "memory.limit_in_bytes"]),
            process_groups: limited(groups("pids"), &["pids.max"]),
            most_processes: kernel("pid_max").min(kernel("threads-max")),
        }
    }

    /// What is left, in bytes or as a count. `None` where the system does not say.
    pub fn free(&self, resource: Resource) -> Option<u64> {
        let disk = || rustix::fs::statvfs(&self.dir).ok();
        match resource {
            Resource::Disk => {
                disk().filter(|disk| disk.f_blocks > 0).map(|disk| disk.f_bavail * disk.f_frsize)
            }
            Resource::Inodes => disk().filter(|disk| disk.f_files > 0).map(|disk| disk.f_favail),
            Resource::Memory => self.free_memory(),
            Resource::Processes => self.free_processes(),
            Resource::OpenFiles => {
                let counts = read("/proc/sys/fs/file-nr");
                let mut counts =
                    counts.split_whitespace().filter_map(|count| count.parse::<u64>().ok());
                let used = counts.next()?;
                Some(counts.next_back()?.saturating_sub(used))
            }
        }
    }

    /// Whether `free` is too little for an ordinary program.
    pub fn is_used_up(resource: Resource, free: u64) -> bool {
        free < match resource {
            Resource::Disk => 1 << 20,
            Resource::Memory => 8 << 20,
            Resource::Inodes | Resource::Processes => 4,
            Resource::OpenFiles => 64,
        }
    }

    /// How often the kernel has refused a process, or killed one. That shows a shortage however short it was.
    pub fn refusals(&self, resource: Resource) -> u64 {
        match resource {
            Resource::Memory => {
                self.kill_count.iter().filter_map(|file| field(&read(file), "oom_kill")).sum()
            }
            Resource::Processes => self
                .process_groups
                .iter()
                .filter_map(|(group, _)| field(&read(group.join("pids.events")), "max"))
                .sum(),
            _ => 0,
        }
    }

    fn free_memory(&self) -> Option<u64> {
        let info = read("/proc/meminfo");
        let swap = field(&info, "SwapFree:").unwrap_or(0) << 10;
        let in_groups = self.memory_groups.iter().filter_map(|(group, limit)| {
            let used = number_in(group, &["memory.current", "memory.usage_in_bytes"])?;
            let stat = read(group.join("memory.stat"));
            let cached =
                |name| field(&stat, &format!("total_{name}")).or(field(&stat, name)).unwrap_or(0);
            Some((limit + cached("active_file") + cached("inactive_file")).saturating_sub(used))
        });
        Some(in_groups.fold(field(&info, "MemAvailable:")? << 10, u64::min) + swap)
    }

    fn free_processes(&self) -> Option<u64> {
        let all: u64 = read("/proc/loadavg").split(['/', ' ']).nth(4)?.parse().ok()?;
        let in_groups = self.process_groups.iter().filter_map(|(group, limit)| {
            Some(limit.saturating_sub(number_in(group, &["pids.current"])?))
        });
        // Counting the user's own is slow, so all count as theirs until that nears the limit.
        let limit = getrlimit(Ulimit::Nproc).current.filter(|_| !geteuid().is_root());
        let for_user = limit
            .map(|limit| limit.saturating_sub(if all > limit / 2 { users_threads() } else { all }));
        in_groups.chain(for_user).chain([self.most_processes.saturating_sub(all)]).min()
    }
}

fn users_threads() -> u64 {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let own = processes.filter(|entry| {
        entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == geteuid().as_raw())
    });
    own.filter_map(|entry| field(&read(entry.path().join("status")), "Threads:")).sum()
}

/// The folders of our control group and of those above it, under either version of the interface.
fn groups(controller: &str) -> Vec<PathBuf> {
    let listed = read("/proc/self/cgroup");
    let path_for = |wanted: &str| {
        let mut lines = listed.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let (_, path) = lines.find(|(names, _)| names.split(',').any(|name| name == wanted))?;
        Some(Path::new(GROUPS).join(wanted).join(path))
    };
    let own = path_for(controller).or_else(|| path_for("")).unwrap_or_default();
    own.ancestors().take_while(|group| group.starts_with(GROUPS)).map(Path::to_owned).collect()
}

pub(super) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number in the first of these files that has one.
fn number_in(dir: &Path, names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| read(dir.join(name)).trim().parse().ok())
}

/// The number on the line that starts with the word `name`.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next() == Some(name)).then(|| words.next()?.parse().ok())?)
}
