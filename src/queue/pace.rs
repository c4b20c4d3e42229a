//! Under a cap, finishing a task comes before starting one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Job;
use super::averages::{Averages, Plan};
use super::slots::Slots;
use crate::budget::Budget;
use crate::error::{Error, Kind, Result};
use crate::model::Spend;
use crate::text;

/// Estimates are widened by these, since a task that is begun in vain wastes money.
const MARGIN: f64 = 1.25;
const MARGIN_BEFORE_ANY_EDIT: f64 = 4.0;

pub(super) struct Pace {
    budget: Arc<Budget>,
    pub slots: usize,
    started: Instant,
    pub averages: RefCell<Averages>,
    /// The jobs that each unfinished task has left, and whether it has been let in.
    tasks: RefCell<HashMap<String, (Plan, bool)>>,
    line: Slots,
    changed: Notify,
}

impl Pace {
    pub fn new(budget: Arc<Budget>, slots: usize) -> Self {
        let (averages, tasks, started) = (RefCell::default(), RefCell::default(), Instant::now());
        Self {
            budget,
            slots,
            started,
            averages,
            tasks,
            line: Slots::new(1),
            changed: Notify::new(),
        }
    }

    pub fn plan(&self, task: &str, plan: Plan) {
        self.tasks.borrow_mut().insert(task.to_owned(), (plan, false));
    }

    /// Waits until the budget is likely to cover this task beside those under way, or until none is.
    pub async fn admit(&self, task: &str, priority: usize) {
        if self.budget.caps.limits_spend() {
            let _place = self.line.acquire(priority).await;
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
        let estimate = averages.estimate(begun.map(|(_, (plan, _))| *plan).sum());
        tasks.values().all(|(_, is_open)| !is_open)
            || estimate
                .is_some_and(|estimate| self.budget.could_cover(estimate.amount.times(margin)))
    }

    /// Gives the number of its jobs that were never done.
    pub fn dismiss(&self, task: &str) -> usize {
        self.changed.notify_waiters();
        self.tasks
            .borrow_mut()
            .remove(task)
            .map_or(0, |(left, _)| left.rollouts + left.improver_calls)
    }

    pub fn finished(&self, job: &Job, usage: Spend, seconds: f64) {
        self.averages.borrow_mut().add(job.kind, usage, seconds);
        self.count_off(job);
    }

    /// The job will not be asked for again.
    pub fn count_off(&self, job: &Job) {
        if let Some((plan, _)) = self.tasks.borrow_mut().get_mut(&job.task).filter(|_| job.expected)
        {
            plan.count_off(job.kind);
        }
        self.changed.notify_waiters();
    }

    /// The longest chain goes first, but the shortest does if the run is not likely to fit its caps.
    pub fn priority(&self, job: &Job) -> usize {
        if self.is_short() { usize::MAX - job.steps_left } else { job.priority }
    }

    fn is_short(&self) -> bool {
        if !self.budget.caps.limits_spend() && self.time_left().is_none() {
            return false;
        }
        let rest = self
            .averages
            .borrow()
            .estimate(self.tasks.borrow().values().map(|(plan, _)| *plan).sum());
        rest.is_some_and(|rest| {
            let is_late =
                |left: Duration| MARGIN * rest.seconds / self.slots as f64 > left.as_secs_f64();
            !self.budget.could_cover(rest.amount.times(MARGIN))
                || self.time_left().is_some_and(is_late)
        })
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.budget.caps.time()?.saturating_sub(self.started.elapsed()))
    }

    /// A job that the time cap cuts off is paid for and lost.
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

pub(super) fn out_of_time(message: impl Into<String>) -> Error {
    Error::new(Kind::OutOfTime, message)
        .hint("run the same command again, with a higher --max-time if it got nowhere")
}
