//! Prices in dollars per million tokens: the user's own, else those of a dated table.

use std::sync::LazyLock;

use serde::Deserialize;

use super::Tokens;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::text;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    cached: Option<f64>,
    cache_write: Option<f64>,
    /// The input size from which this price applies, if it is a `long` one.
    above: Option<u64>,
    long: Option<Box<Price>>,
}

static TABLE: LazyLock<toml::Table> = LazyLock::new(|| {
    toml::from_str(include_str!("prices.toml")).expect("the price table is valid")
});

/// The listed model that a name is probably a typo of.
pub fn likely_model(written: &str) -> Option<&'static str> {
    text::likely(written, TABLE.keys().map(String::as_str), 2)
}

impl Price {
    /// Finds a model's price. `name` is the model as the user wrote it, and `listed_as` its name in the table.
    pub fn find(settings: &Settings, name: &str, listed_as: &str) -> Result<Option<Self>> {
        let Some(entry) = settings.prices.get(name).or_else(|| TABLE.get(listed_as)) else {
            return Ok(None);
        };
        let refuse = |why: &str| {
            let message = format!("the price of `{name}` in `harness2.toml` is not valid: {why}");
            let hint =
                "give `input`, `output` and optionally `cached`, in dollars per million tokens";
            Error::fatal(message).hint(hint)
        };
        let price: Self =
            entry.clone().try_into().map_err(|error: toml::de::Error| refuse(error.message()))?;
        let rates = [Some(price.input), Some(price.output), price.cached, price.cache_write];
        if rates.into_iter().flatten().any(|rate| !rate.is_finite() || rate < 0.0) {
            return Err(refuse("a rate is negative or not a number"));
        }
        Ok(Some(price))
    }

    fn at_size(&self, input: u64) -> &Self {
        self.long.as_deref().filter(|long| input > long.above.unwrap_or(u64::MAX)).unwrap_or(self)
    }

    /// The most that a call of this size can cost, whatever the cache does.
    pub fn at_most(&self, input: u64, output: u64) -> f64 {
        let at = |price: &Self| {
            let dearest =
                [price.cached, price.cache_write].into_iter().flatten().fold(price.input, f64::max);
            (input as f64 * dearest + output as f64 * price.output) / 1e6
        };
        at(self).max(at(self.at_size(input)))
    }

    /// The extra cost of tokens that Anthropic caches for an hour, for which it takes twice the input price.
    pub fn hour_cache_surcharge(&self, tokens: &Tokens, kept_an_hour: u64) -> f64 {
        let price = self.at_size(tokens.input);
        let extra = 2.0 * price.input - price.cache_write.unwrap_or(price.input);
        kept_an_hour as f64 * extra.max(0.0) / 1e6
    }

    pub fn of(&self, tokens: &Tokens) -> f64 {
        let price = self.at_size(tokens.input);
        let fresh = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let micro_dollars = fresh as f64 * price.input
            + tokens.cached as f64 * price.cached.unwrap_or(price.input)
            + tokens.cache_write as f64 * price.cache_write.unwrap_or(price.input)
            + tokens.output as f64 * price.output;
        micro_dollars / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_price_loads() {
        for name in TABLE.keys() {
            assert!(Price::find(&Settings::default(), name, name).unwrap().is_some(), "{name}");
        }
    }

    #[test]
    fn cached_tokens_and_long_requests_have_their_own_rates() {
        let rates =
            "input = 2\noutput = 10\ncached = 1\nlong = {above = 1000000, input = 4, output = 10}";
        let price: Price = toml::from_str(rates).unwrap();
        let tokens =
            Tokens { input: 1_000_000, cached: 500_000, output: 100_000, ..Tokens::default() };
        assert_eq!(price.of(&tokens), 2.5);
        assert_eq!(price.of(&Tokens { input: 2_000_000, ..tokens }), 9.0);
        assert_eq!([1_000_000, 2_000_000].map(|input| price.at_most(input, 100_000)), [3.0, 9.0]);
    }
}
