//! Fixed rates in dollars per million tokens, as a user gives them in `harness2.toml`.

use serde::Deserialize;

use super::Tokens;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    input: f64,
    output: f64,
    cached: Option<f64>,
    cache_write: Option<f64>,
    /// The input size from which these rates apply, if they are the `long` ones.
    above: Option<u64>,
    long: Option<Box<Rates>>,
}

impl Rates {
    pub(super) fn are_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cached, self.cache_write];
        rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
            && self.long.as_deref().is_none_or(Self::are_valid)
    }

    pub(super) fn cost(&self, tokens: &Tokens) -> f64 {
        let is_long = |long: &&Self| tokens.input > long.above.unwrap_or(u64::MAX);
        let rates = self.long.as_deref().filter(is_long).unwrap_or(self);
        let fresh = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let micro_dollars = fresh as f64 * rates.input
            + tokens.cached as f64 * rates.cached.unwrap_or(rates.input)
            + tokens.cache_write as f64 * rates.cache_write.unwrap_or(rates.input)
            + tokens.output as f64 * rates.output;
        micro_dollars / 1e6
    }
}
