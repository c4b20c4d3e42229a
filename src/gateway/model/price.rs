//! What a model's calls cost: by the user's own rates, else by the catalogue.

use std::time::{Duration, SystemTime};

use super::Tokens;
use super::catalogue::{self, Listing};
use super::rates::Rates;
use super::routes::usual_name;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;

/// A call may end this long after it was reserved, when another rate holds.
const LONGEST_CALL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Price {
    Fixed(Rates),
    Listed(Listing),
}

impl Price {
    /// Finds the price of a model, by its name as the user wrote it.
    pub fn find(settings: &Settings, name: &str) -> Result<Option<Self>> {
        if let Some(own) = settings.prices.get(name) {
            return own_rates(name, own).map(|rates| Some(Self::Fixed(rates)));
        }
        let Some((provider, id)) = usual_name(name) else { return Ok(None) };
        let listed = match Listing::find(settings, provider, id)? {
            // Each Mythos costs what the Fable of its version does, and the catalogue lacks some.
            None => Listing::find(settings, provider, &id.replace("mythos", "fable"))?,
            listed => listed,
        };
        let listed = listed.map(Self::Listed);
        Ok(listed.or_else(|| catalogue::fixed_rates(provider, id).map(Self::Fixed)))
    }

    fn cost(&self, tokens: &Tokens, at: SystemTime) -> f64 {
        match self {
            Self::Fixed(rates) => rates.cost(tokens),
            Self::Listed(listing) => listing.cost(tokens, at),
        }
    }

    pub fn of(&self, tokens: &Tokens) -> f64 {
        self.cost(tokens, SystemTime::now())
    }

    /// The most that a call of this size can cost, whatever the cache does.
    pub fn at_most(&self, input: u64, output: u64) -> f64 {
        let fresh = Tokens { input, output, ..Tokens::default() };
        let ways =
            [fresh, Tokens { cached: input, ..fresh }, Tokens { cache_write: input, ..fresh }];
        let times = [SystemTime::now(), SystemTime::now() + LONGEST_CALL];
        let costs = ways.iter().flat_map(|tokens| times.map(|at| self.cost(tokens, at)));
        costs.fold(0.0, f64::max)
    }

    /// The extra cost of tokens that Anthropic caches for an hour, for which it takes twice the input price.
    pub fn hour_cache_surcharge(&self, tokens: &Tokens, kept_an_hour: u64) -> f64 {
        if kept_an_hour == 0 {
            return 0.0;
        }
        let fresh = Tokens { input: tokens.input.max(1), ..Tokens::default() };
        let extra = 2.0 * self.of(&fresh) - self.of(&Tokens { cache_write: fresh.input, ..fresh });
        extra.max(0.0) * kept_an_hour as f64 / fresh.input as f64
    }
}

fn own_rates(name: &str, entry: &toml::Value) -> Result<Rates> {
    let refuse = |why: &str| {
        Error::fatal(format!("the price of `{name}` in `harness2.toml` is not valid: {why}"))
            .hint("give `input`, `output` and optionally `cached`, in dollars per million tokens")
    };
    let rates: Rates =
        entry.clone().try_into().map_err(|error: toml::de::Error| refuse(error.message()))?;
    Some(rates).filter(Rates::are_valid).ok_or_else(|| refuse("a rate is negative or not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn current_models_have_a_price_on_each_route() {
        let names = "anthropic/claude-opus-5-6 anthropic/claude-sonnet-5-6 anthropic/claude-fable-5-2 \
            anthropic/claude-mythos-5-2 openai/gpt-6.2-sol openai/gpt-6.2-astra openai/gpt-6.3-astra \
            openai/gpt-6.1-terra openai/gpt-4o-2024-08-06 google/gemini-4-neon Gemini/gemini-4-carbon \
            google/gemini-4-hydrogen vertex/claude-sonnet-5-5 vertex/claude-haiku-4-5@20251001 \
            openrouter/anthropic/claude-sonnet-5.5 openrouter/openai/gpt-6.2-sol azure/gpt-6.2-sol \
            bedrock/anthropic.claude-sonnet-5-5 opencode/claude-haiku-5-5";
        for name in names.split_whitespace() {
            let price = Price::find(&Settings::default(), name).unwrap();
            assert!(
                price.is_some_and(|price| (0.001..1.0).contains(&price.at_most(9_000, 2_000))),
                "{name}"
            );
        }
        assert!(Price::find(&Settings::default(), "local/gpt-5").unwrap().is_none());
    }

    #[test]
    fn cached_tokens_and_long_requests_have_their_own_rates() {
        let rates =
            "input = 2\noutput = 10\ncached = 1\nlong = {above = 1000000, input = 4, output = 10}";
        let price = Price::Fixed(toml::from_str(rates).unwrap());
        let tokens =
            Tokens { input: 1_000_000, cached: 500_000, output: 100_000, ..Tokens::default() };
        assert_eq!(price.of(&tokens), 2.5);
        assert_eq!(price.of(&Tokens { input: 2_000_000, ..tokens }), 9.0);
        assert_eq!([1_000_000, 2_000_000].map(|input| price.at_most(input, 100_000)), [3.0, 9.0]);
    }
}
