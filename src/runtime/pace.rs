//! Orders work under a cap, so that tasks under way finish before new ones start.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::averages::{Averages, Estimate, JobCount};
use super::job::Job;
use super::slots::Slots;
use super::stop::out_of_time;
use crate::base::error::Result;
use crate::base::text;
use crate::gateway::budget::Budget;
use crate::gateway::model::Spend;

/// Estimates are multiplied by a margin, since a task that is begun in vain wastes money.
const MARGIN: f64 = 1.25;
const MARGIN_BEFORE_ANY_EDIT: f64 = 4.0;

pub(super) struct Pace {
    budget: Arc<Budget>,
    pub slots: usize,
    /// When the time cap is up.
    pub ends_at: Cell<Option<Instant>>,
    pub averages: RefCell<Averages>,
    /// The jobs that each unfinished task has left, and whether it has been let in.
    tasks: RefCell<HashMap<String, (JobCount, bool)>>,
    admission: Slots,
    changed: Notify,
}

impl Pace {
    pub fn new(budget: Arc<Budget>, slots: usize) -> Self {
        Self {
            budget,
            slots,
            ends_at: Cell::default(),
            averages: RefCell::default(),
            tasks: RefCell::default(),
            admission: Slots::new(1),
            changed: Notify::new(),
        }
    }

    pub fn announce(&self, task: &str, jobs: JobCount) {
        self.tasks.borrow_mut().insert(task.to_owned(), (jobs, false));
    }

    /// Waits until the budget is likely to cover this task too, or until no other is under way.
    pub async fn admit(&self, task: &str, priority: usize) {
        if self.budget.caps.limits_spend() {
            let _turn = self.admission.acquire(priority).await;
            while !self.has_room_for(task) {
                self.changed.notified().await;
            }
        }
        self.tasks.borrow_mut().entry(task.to_owned()).and_modify(|(_, is_open)| *is_open = true);
    }

    fn has_room_for(&self, newcomer: &str) -> bool {
        let (tasks, averages) = (self.tasks.borrow(), self.averages.borrow());
        let begun = tasks.iter().filter(|(task, (_, is_open))| *is_open || *task == newcomer);
        let margin =
            if averages.measured().improver_calls > 0 { MARGIN } else { MARGIN_BEFORE_ANY_EDIT };
        let estimate = averages.estimate(begun.map(|(_, (jobs, _))| *jobs).sum());
        let fits = |estimate: Estimate| self.budget.could_cover(estimate.amount.times(margin));
        tasks.values().all(|(_, is_open)| !is_open) || estimate.is_some_and(fits)
    }

    /// Forgets a task, and gives the number of its jobs that were never done.
    pub fn dismiss(&self, task: &str) -> usize {
        self.changed.notify_waiters();
        self.tasks.borrow_mut().remove(task).map_or(0, |(left, _)| left.total())
    }

    pub fn finished(&self, job: &Job, usage: Spend, seconds: f64) {
        self.averages.borrow_mut().add(job.kind, usage, seconds);
        self.count_off(job);
    }

    /// Takes a job that will not be asked for again off its task's count.
    pub fn count_off(&self, job: &Job) {
        if let Some((jobs, _)) = self.tasks.borrow_mut().get_mut(&job.task).filter(|_| job.expected)
        {
            jobs.count_off(job.kind);
        }
        self.changed.notify_waiters();
    }

    /// The longest chain goes first, but the shortest does if the run is not likely to fit its caps.
    pub fn priority(&self, job: &Job) -> usize {
        if self.may_not_fit() { usize::MAX - job.urgency.steps_left } else { job.urgency.priority }
    }

    fn may_not_fit(&self) -> bool {
        if !self.budget.caps.limits_spend() && self.time_left().is_none() {
            return false;
        }
        let jobs_left = self.tasks.borrow().values().map(|(jobs, _)| *jobs).sum();
        self.averages.borrow().estimate(jobs_left).is_some_and(|rest| {
            let is_late =
                |left: Duration| MARGIN * rest.seconds / self.slots as f64 > left.as_secs_f64();
            !self.budget.could_cover(rest.amount.times(MARGIN))
                || self.time_left().is_some_and(is_late)
        })
    }

    pub fn time_left(&self) -> Option<Duration> {
        Some(self.ends_at.get()?.saturating_duration_since(Instant::now()))
    }

    /// Refuses a job that the time cap would probably cut off, since it would be paid for and lost.
    pub fn require_time_for(&self, job: &Job) -> Result<()> {
        match self.time_left().zip(self.averages.borrow().seconds_of(job.kind)) {
            Some((left, needed)) if needed > left.as_secs_f64() => Err(out_of_time(format!(
                "{} of --max-time is left, and the next job usually takes longer",
                text::duration(left)
            ))),
            _ => Ok(()),
        }
    }
}
