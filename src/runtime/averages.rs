//! What jobs have cost so far, and what others will therefore cost.

use std::iter::Sum;

use serde::Serialize;

use super::job::JobKind;
use crate::gateway::budget::Amount;
use crate::gateway::model::Spend;

/// A number of jobs of each paid kind, not counting retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct JobCount {
    pub rollouts: usize,
    pub improver_calls: usize,
}

impl JobCount {
    pub fn total(self) -> usize {
        self.rollouts + self.improver_calls
    }

    pub fn count_off(&mut self, kind: JobKind) {
        match kind {
            JobKind::Rollout => self.rollouts = self.rollouts.saturating_sub(1),
            JobKind::Improver => self.improver_calls = self.improver_calls.saturating_sub(1),
            JobKind::Validation | JobKind::Verdict => {}
        }
    }
}

impl Sum for JobCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            rollouts: sum.rollouts + count.rollouts,
            improver_calls: sum.improver_calls + count.improver_calls,
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    jobs: usize,
    spend: Spend,
    seconds: f64,
}

#[derive(Default)]
pub struct Averages {
    rollouts: Total,
    improver_calls: Total,
    verdicts: Spend,
}

#[derive(Clone, Copy)]
pub struct Estimate {
    pub amount: Amount,
    /// If false, the dollars leave out many calls of unknown cost.
    pub is_priced: bool,
    /// The time that it takes with one job at a time.
    pub seconds: f64,
}

impl Averages {
    pub fn add(&mut self, kind: JobKind, spend: Spend, seconds: f64) {
        let total = match kind {
            JobKind::Rollout => &mut self.rollouts,
            JobKind::Improver => &mut self.improver_calls,
            JobKind::Verdict => return self.verdicts = self.verdicts + spend,
            JobKind::Validation => return,
        };
        total.jobs += 1;
        total.spend = total.spend + spend;
        total.seconds += seconds;
    }

    pub fn price_of_scored_rollout(&self) -> Amount {
        let spent = Amount::of(self.rollouts.spend + self.verdicts);
        spent.times(1.0 / self.rollouts.jobs.max(1) as f64)
    }

    pub fn measured(&self) -> JobCount {
        JobCount { rollouts: self.rollouts.jobs, improver_calls: self.improver_calls.jobs }
    }

    /// The mean time of one job, if any of its kind has been measured.
    pub fn seconds_of(&self, kind: JobKind) -> Option<f64> {
        let total = match kind {
            JobKind::Rollout => self.rollouts,
            JobKind::Improver => self.improver_calls,
            JobKind::Validation | JobKind::Verdict => return None,
        };
        (total.jobs > 0).then(|| total.seconds / total.jobs as f64)
    }

    /// If rollouts or improver calls have not been measured, the other kind stands in for them.
    pub fn estimate(&self, count: JobCount) -> Option<Estimate> {
        let part = |count: usize, own: Total, other: Total| {
            let Total { jobs, spend, seconds } =
                [own, other].into_iter().find(|total| total.jobs > 0)?;
            let factor = count as f64 / jobs as f64;
            let amount = Amount::of(spend).times(factor);
            // A few calls of unknown cost, such as broken streams, leave the estimate usable.
            let is_priced = spend.unpriced_calls * 10 <= spend.calls;
            Some(Estimate { amount, is_priced, seconds: seconds * factor })
        };
        let a = part(count.rollouts, self.rollouts, self.improver_calls)?;
        let b = part(count.improver_calls, self.improver_calls, self.rollouts)?;
        Some(Estimate {
            amount: a.amount + b.amount,
            is_priced: a.is_priced && b.is_priced,
            seconds: a.seconds + b.seconds,
        })
    }
}
