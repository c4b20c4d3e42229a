//! A supervisor's watch on what its job takes from the machine.
//!
//! A job's *allowance* is what was free when it began. Once nine tenths of that are gone, a job that
//! holds half of it is ended, which as a rule is before any other job has to go without.

use std::fs;

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::descendants;
use super::machine::{Machine, field, read};
use super::program::Exit;
use super::resource::Resource;

const INTERVAL: Duration = Duration::from_millis(100);
/// Most machines allow far more processes than they can bear.
const MOST_PROCESSES: u64 = 16_384;

/// It must be made in the job's folder, before the job starts.
pub struct Watch {
    machine: Machine,
    started: Timestamp,
    /// Each resource that can be measured, with what was free and the kernel's refusals at the start.
    at_start: Vec<(Resource, u64, u64)>,
}

impl Watch {
    pub fn begin() -> Self {
        let machine = Machine::at(Path::new("."));
        let measure =
            |resource| Some((resource, machine.free(resource)?, machine.refusals(resource)));
        let at_start = Resource::ALL.into_iter().filter_map(measure).collect();
        Self { machine, started: Timestamp::now(), at_start }
    }

    /// Resolves when the job must end.
    pub async fn alarm(&self) -> Exit {
        let mut pause = INTERVAL;
        loop {
            tokio::time::sleep(pause).await;
            let before = Instant::now();
            if let Some(exit) = self.look() {
                return exit;
            }
            // Adding up a large workspace takes a while, and must not take over the machine.
            pause = INTERVAL.max(4 * before.elapsed());
        }
    }

    /// Why the job must end, or has no result.
    pub fn look(&self) -> Option<Exit> {
        self.at_start.iter().find_map(|&(resource, was_free, refusals)| {
            let free = self.machine.free(resource)?;
            let ran_out =
                Machine::is_used_up(resource, free) || self.machine.refusals(resource) > refusals;
            let allowance = if resource == Resource::Processes {
                was_free.min(MOST_PROCESSES)
            } else {
                was_free
            };
            let is_low = ran_out || was_free.saturating_sub(free) > allowance - allowance / 10;
            if is_low && self.held(resource) >= (allowance / 2).max(least_blamed(resource)) {
                return Some(Exit::OverLimit { resource, ran_out });
            }
            ran_out.then_some(Exit::Starved(resource))
        })
    }

    /// How much the job has taken.
    fn held(&self, resource: Resource) -> u64 {
        let written = || {
            let files =
                WalkDir::new(".").into_iter().flatten().filter_map(|entry| entry.metadata().ok());
            files.filter(|file| file.ctime() >= self.started.as_second())
        };
        let processes =
            || descendants::all().into_iter().map(|pid| format!("/proc/{}", pid.as_raw_pid()));
        let total =
            |name| processes().filter_map(|dir| field(&read(dir + "/status"), name)).sum::<u64>();
        match resource {
            Resource::Disk => written().map(|file| 512 * file.blocks()).sum(),
            Resource::Inodes => written().count() as u64,
            Resource::Memory => total("RssAnon:") << 10,
            Resource::Processes => total("Threads:"),
            Resource::OpenFiles => {
                processes().flat_map(|dir| fs::read_dir(dir + "/fd")).flatten().count() as u64
            }
        }
    }
}

/// Any job may take this much, also one that began when the machine had little left.
fn least_blamed(resource: Resource) -> u64 {
    match resource {
        Resource::Disk => 8 << 20,
        Resource::Memory => 64 << 20,
        Resource::Processes => 32,
        Resource::Inodes | Resource::OpenFiles => 256,
    }
}
