//! How long mining is likely to go on.

use std::time::{Duration, Instant};

use super::record::Outcome;

/// The first tasks wait for set-ups that later ones share, so they say little.
const LEAST_TASKS: usize = 3;

#[derive(Default)]
pub struct Pace {
    /// `None` where no estimate is wanted.
    started: Option<Instant>,
    /// How many candidates need their tests run, how many have had that, and how many of those became tasks.
    candidates: usize,
    tried: usize,
    tasks: usize,
}

impl Pace {
    pub fn of(candidates: usize) -> Self {
        Self { started: Some(Instant::now()), candidates, ..Self::default() }
    }

    /// Takes off a candidate whose tests an earlier command has run.
    pub fn skip(&mut self) {
        self.candidates = self.candidates.saturating_sub(1);
    }

    /// Counts a candidate whose tests have been run.
    pub fn note(&mut self, outcome: &Outcome) {
        self.tried += 1;
        self.tasks += usize::from(matches!(outcome, Outcome::Task(_)));
    }

    /// The time until there are `lacking` more tasks, or no candidates.
    pub fn time_left(&self, lacking: usize) -> Option<Duration> {
        Some(self.started?.elapsed().mul_f64(self.left_over_done(lacking)?))
    }

    fn left_over_done(&self, lacking: usize) -> Option<f64> {
        let for_tasks = lacking as f64 / self.tasks as f64;
        let for_all = self.candidates.saturating_sub(self.tried) as f64 / self.tried as f64;
        Some(for_tasks.min(for_all)).filter(|share| self.tasks >= LEAST_TASKS && *share > 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mining::reason::Reason;

    #[test]
    fn mining_is_taken_to_end_with_enough_tasks_or_the_last_candidate() {
        let (mut pace, task) = (Pace::of(21), Outcome::Task(String::new()));
        pace.note(&task);
        assert_eq!(pace.left_over_done(9), None);
        pace.skip();
        pace.note(&Outcome::Dropped(Reason::NoFailingTest.into()));
        (0..3).for_each(|_| pace.note(&task));
        assert_eq!([6, 96, 0].map(|it| pace.left_over_done(it)), [Some(1.5), Some(3.0), None]);
    }
}
