//! What is known of how the best harness so far does on one task.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::gateway::model::Spend;

/// A judge seldom gives full marks, even to work that lacks nothing.
const CEILING: f64 = 0.95;
/// A smaller rise in a score mends nothing.
const LEAST_RISE: f64 = 0.05;
/// The score of work that has neither a check nor a judge, unless it is compared with other work.
pub const NEUTRAL: f64 = 0.5;

/// Rounds to digits that read back from JSON exactly, so that a resumed climb decides as an unbroken one does.
pub fn storable(value: f64) -> f64 {
    (value * 1e12).round() / 1e12
}

/// One scored rollout.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub harness: String,
    /// From 0 to 1.
    pub score: f64,
    /// Whether the score says only if it was preferred to the best harness's work.
    pub is_blind: bool,
    /// A hash of what was delivered.
    pub output: String,
    /// A hash that rollouts which failed in the same way are likely to share.
    pub symptom: String,
    pub dir: PathBuf,
    pub usage: Spend,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// The score that the best harness is expected to get.
    pub mean: f64,
    /// How many rollouts that rests on. Those of earlier harnesses count as one together.
    pub weight: f64,
    pub latest: Sample,
    /// How many rollouts the best harness itself has had.
    pub fresh: usize,
    /// Whether its latest rollout leaves room for a gain, and no round has mended its cause since.
    pub is_failing: bool,
    /// The place of its cause among the climb's.
    pub cause: Option<usize>,
    /// How many rounds have been aimed at it.
    pub tries: usize,
    /// The last round that was gated on it.
    pub gated_in: usize,
}

impl Standing {
    /// Takes in a rollout of the best harness.
    pub fn add(&mut self, sample: Sample) {
        let score = if sample.is_blind { NEUTRAL } else { sample.score };
        // Without a score, the same answer twice is taken to be right.
        let is_repeat = self.fresh > 0 && sample.output == self.latest.output;
        self.is_failing = if sample.is_blind { !is_repeat } else { score < CEILING };
        self.cause = self.cause.filter(|_| self.is_failing);
        self.mean = storable((self.mean * self.weight + score) / (self.weight + 1.0));
        (self.weight, self.fresh, self.latest) = (self.weight + 1.0, self.fresh + 1, sample);
    }

    /// Another harness has become the best.
    pub fn age(&mut self) {
        (self.weight, self.fresh) = (self.weight.min(1.0), 0);
    }

    /// An edit has mended this task, so earlier scores say nothing of it any more.
    pub fn forget(&mut self) {
        self.weight = 0.0;
    }

    /// How much better than expected a candidate's rollout is, from -1 to 1.
    pub fn gap(&self, sample: &Sample) -> f64 {
        if sample.is_blind { 2.0 * (sample.score - NEUTRAL) } else { sample.score - self.mean }
    }

    pub fn is_mended_by(&self, sample: &Sample) -> bool {
        self.gap(sample) > LEAST_RISE || !sample.is_blind && sample.score >= CEILING
    }
}
