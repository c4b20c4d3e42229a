//! Tokens and dollars. An unknown cost is kept apart, never counted as zero.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::formats::trajectory::Metrics;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// All input, whether fresh, read from a cache or written to one.
    pub input: u64,
    pub cached: u64,
    pub cache_write: u64,
    /// All output, reasoning included.
    pub output: u64,
    pub reasoning: u64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl From<Tokens> for Metrics {
    fn from(tokens: Tokens) -> Self {
        Self {
            prompt_tokens: tokens.input,
            completion_tokens: tokens.output,
            cached_tokens: tokens.cached,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub calls: u64,
    pub tokens: Tokens,
    /// The cost of the calls whose price and usage are both known.
    pub known_usd: f64,
    pub unpriced_calls: u64,
}

impl Spend {
    pub fn of_call(tokens: Tokens, usd: Option<f64>) -> Self {
        let unpriced_calls = usd.is_none().into();
        Self { calls: 1, tokens, known_usd: usd.unwrap_or(0.0), unpriced_calls }
    }

    pub fn usd(&self) -> Option<f64> {
        (self.unpriced_calls == 0).then_some(self.known_usd)
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (ours, theirs) = (self.tokens, other.tokens);
        Self {
            calls: self.calls + other.calls,
            tokens: Tokens {
                input: ours.input.saturating_add(theirs.input),
                cached: ours.cached.saturating_add(theirs.cached),
                cache_write: ours.cache_write.saturating_add(theirs.cache_write),
                output: ours.output.saturating_add(theirs.output),
                reasoning: ours.reasoning.saturating_add(theirs.reasoning),
            },
            known_usd: self.known_usd + other.known_usd,
            unpriced_calls: self.unpriced_calls + other.unpriced_calls,
        }
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(spends: I) -> Self {
        spends.fold(Self::default(), Add::add)
    }
}

pub fn dollars(usd: f64) -> String {
    let decimals = if usd > 0.0 && usd < 0.1 { 4 } else { 2 };
    format!("${usd:.decimals$}")
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens, ", indicatif::HumanCount(self.tokens.total()))?;
        match self.unpriced_calls {
            0 => write!(f, "{}", dollars(self.known_usd)),
            unpriced if unpriced == self.calls => write!(f, "cost unknown"),
            _ => write!(f, "at least {}", dollars(self.known_usd)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_cost_never_reads_as_zero() {
        let tokens = Tokens { input: 900, output: 100, ..Tokens::default() };
        let (priced, unpriced) = (Spend::of_call(tokens, Some(0.5)), Spend::of_call(tokens, None));
        assert_eq!(priced.to_string(), "1,000 tokens, $0.50");
        assert_eq!(unpriced.to_string(), "1,000 tokens, cost unknown");
        assert_eq!((priced + unpriced).to_string(), "2,000 tokens, at least $0.50");
        assert_eq!((priced + unpriced).usd(), None);
    }
}
