//! The score of one rollout.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub n_passed: f64,
    pub n_criteria: f64,
    pub all_pass: bool,
    pub raw: Raw,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Raw {
    /// `None` where nothing was delivered, which is a zero in any unit.
    pub metric: Option<Metric>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<String>,
    /// WorkBuddy's score before it is rounded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_score: Option<f64>,
    /// How many criteria went in one call, if more than one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge_batch: Option<usize>,
    /// The file with every verdict and its reasoning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Check,
    Rating,
    /// Of the rubrics that passed.
    Weight,
    /// The number that passed.
    Criteria,
    /// From a container's verifier.
    Reward,
}

impl Metric {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Check => "pass-or-fail checks",
            Self::Rating => "ratings out of 100",
            Self::Weight => "weights of rubrics",
            Self::Criteria => "counts of criteria",
            Self::Reward => "verifiers' rewards",
        }
    }
}

impl Score {
    pub(super) fn new(n_passed: f64, n_criteria: f64, metric: Metric, reason: String) -> Self {
        let raw = Raw { metric: Some(metric), reason, ..Raw::default() };
        Self { n_passed, n_criteria, all_pass: n_passed == n_criteria, raw }
    }

    /// For an agent that delivered nothing.
    pub(super) fn zero(n_criteria: f64, reason: String) -> Self {
        Self { n_passed: 0.0, n_criteria, all_pass: false, raw: Raw { reason, ..Raw::default() } }
    }

    pub fn fraction(&self) -> f64 {
        self.n_passed / self.n_criteria
    }
}
