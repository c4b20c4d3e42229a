//! Jobs done, tokens and time left: a bar on a terminal, and a line for each job elsewhere.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{Job, JobKind};
use crate::model::Spend;
use crate::store::lock::lock;
use crate::{console, text};

pub(super) struct Progress {
    bar: ProgressBar,
    verbose: bool,
    started: Instant,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    total: usize,
    done: usize,
    /// Those of `done` that took time, rather than coming from disk.
    worked: usize,
    spend: Spend,
}

impl Progress {
    pub fn new(verbose: bool) -> Self {
        let style = ProgressStyle::with_template("{spinner} [{bar:20}] {wide_msg}")
            .expect("the template is valid");
        let bar = console::bar().with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, verbose, started: Instant::now(), counts: Mutex::default() }
    }

    pub fn expect(&self, jobs: usize) {
        self.update(|counts| counts.total += jobs);
    }

    pub fn spent(&self, spend: Spend) {
        self.update(|counts| counts.spend = counts.spend + spend);
    }

    pub fn reused(&self, job: &Job) {
        self.update(|counts| counts.done += usize::from(job.expected));
    }

    pub fn finished(&self, job: &Job) {
        if job.kind == JobKind::Validation {
            return;
        }
        let status = self.update(|counts| {
            counts.total += usize::from(!job.expected);
            counts.done += 1;
            counts.worked += 1;
        });
        if self.verbose && self.bar.is_hidden() {
            console::talk(format!("[{status}] {}", job.run_id));
        }
    }

    pub fn close(&self) {
        self.bar.finish_and_clear();
    }

    fn update(&self, change: impl FnOnce(&mut Counts)) -> String {
        let mut counts = lock(&self.counts);
        change(&mut counts);
        let mut status = format!("{}/{} jobs", counts.done, counts.total);
        if counts.spend.calls > 0 {
            status += &format!(", {}", counts.spend);
        }
        let left = counts.total.saturating_sub(counts.done);
        if counts.worked > 0 && left > 0 {
            let time_left = self.started.elapsed().mul_f64(left as f64 / counts.worked as f64);
            status += &format!(", about {} left", text::duration(time_left));
        }
        self.bar.set_length(counts.total as u64);
        self.bar.set_position(counts.done as u64);
        self.bar.set_message(status.clone());
        status
    }
}
