//! What jobs have cost so far, and what others will therefore cost.

use std::iter::Sum;

use serde::Serialize;

use super::JobKind;
use crate::budget::Amount;
use crate::model::Spend;

/// A number of jobs, retries aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Plan {
    pub rollouts: usize,
    pub improver_calls: usize,
}

impl Plan {
    pub fn count_off(&mut self, kind: JobKind) {
        match kind {
            JobKind::Rollout => self.rollouts = self.rollouts.saturating_sub(1),
            JobKind::Improver => self.improver_calls = self.improver_calls.saturating_sub(1),
            JobKind::Validation | JobKind::Verdict => {}
        }
    }
}

impl Sum for Plan {
    fn sum<I: Iterator<Item = Self>>(plans: I) -> Self {
        plans.fold(Self::default(), |sum, plan| Self {
            rollouts: sum.rollouts + plan.rollouts,
            improver_calls: sum.improver_calls + plan.improver_calls,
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
    /// Otherwise the dollars leave out the calls of unknown cost.
    pub is_priced: bool,
    /// With one job at a time.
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
        *total = Total {
            jobs: total.jobs + 1,
            spend: total.spend + spend,
            seconds: total.seconds + seconds,
        };
    }

    pub fn price_of_scored_rollout(&self) -> Amount {
        Amount::of(self.rollouts.spend + self.verdicts)
            .times(1.0 / self.rollouts.jobs.max(1) as f64)
    }

    pub fn measured(&self) -> Plan {
        Plan { rollouts: self.rollouts.jobs, improver_calls: self.improver_calls.jobs }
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

    /// A kind that has not been measured is taken to be like the other.
    pub fn estimate(&self, plan: Plan) -> Option<Estimate> {
        let part = |count: usize, own: Total, other: Total| {
            let Total { jobs, spend, seconds } =
                [own, other].into_iter().find(|total| total.jobs > 0)?;
            let factor = count as f64 / jobs as f64;
            let amount = Amount::of(spend).times(factor);
            // One cut stream should not cost the whole estimate its price.
            let is_priced = spend.unpriced_calls * 10 <= spend.calls;
            Some(Estimate { amount, is_priced, seconds: seconds * factor })
        };
        let a = part(plan.rollouts, self.rollouts, self.improver_calls)?;
        let b = part(plan.improver_calls, self.improver_calls, self.rollouts)?;
        Some(Estimate {
            amount: a.amount + b.amount,
            is_priced: a.is_priced && b.is_priced,
            seconds: a.seconds + b.seconds,
        })
    }
}
