//! The score of one rollout.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

/// The most characters that are kept of the reason for a score.
pub const MAX_REASON: usize = 2_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub n_passed: f64,
    pub n_criteria: f64,
    pub all_pass: bool,
    pub raw: Raw,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Raw {
    /// `None` where nothing was delivered, which is a zero in any unit.
    #[serialize_always]
    pub metric: Option<Metric>,
    pub reason: String,
    pub score: Option<u8>,
    pub judge: Option<String>,
    /// WorkBuddy's score before it is rounded.
    pub raw_score: Option<f64>,
    /// How many criteria went in one call, if more than one did.
    pub judge_batch: Option<usize>,
    /// The file with every verdict and its reasoning.
    pub verdicts: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Check,
    Rating,
    /// The weight of the rubrics that passed.
    Weight,
    /// The number of criteria that passed.
    Criteria,
    /// The reward from a container's verifier.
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

    /// The score of a check that passes or fails.
    pub(super) fn of_check(passed: bool, reason: String) -> Self {
        Self::new(passed.into(), 1.0, Metric::Check, reason)
    }

    /// The score of an agent that delivered nothing.
    pub(super) fn zero(n_criteria: f64, reason: String) -> Self {
        Self { n_passed: 0.0, n_criteria, all_pass: false, raw: Raw { reason, ..Raw::default() } }
    }

    pub fn fraction(&self) -> f64 {
        self.n_passed / self.n_criteria
    }
}

/// What a check or a call to the judge came to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Graded<T> {
    Scored(T),
    /// A failure that an outage may have caused, so the next command checks it again.
    Provisional(T),
    /// There is no score, for this reason.
    Unscored(String),
    /// The work does not fit the judge's context, so no other question about it would fare better.
    TooLong(String),
}

impl<T> Graded<T> {
    pub fn into_result(self) -> Result<T> {
        match self {
            Self::Scored(value) | Self::Provisional(value) => Ok(value),
            Self::Unscored(reason) | Self::TooLong(reason) => Err(Error::failed(reason)),
        }
    }
}
