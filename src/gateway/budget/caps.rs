//! The limits that a user sets, and the amounts that are held against them.

use std::iter::Sum;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use indicatif::HumanCount;
use itertools::Itertools;
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Kind, Result};
use crate::base::text;
use crate::gateway::model::{Model, Spend, dollars, likely_model};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Caps {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    /// The time holds for one command. Dollars and tokens hold for the whole run.
    pub seconds: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub usd: f64,
    pub tokens: u64,
}

impl Amount {
    pub fn of(spend: Spend) -> Self {
        Self { usd: spend.known_usd, tokens: spend.tokens.total() }
    }

    pub fn max(self, other: Self) -> Self {
        Self { usd: self.usd.max(other.usd), tokens: self.tokens.max(other.tokens) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { usd: self.usd.min(other.usd), tokens: self.tokens.min(other.tokens) }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { usd: self.usd * factor, tokens: (self.tokens as f64 * factor) as u64 }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { usd: self.usd + other.usd, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Caps {
    pub fn limits_spend(&self) -> bool {
        self.usd.is_some() || self.tokens.is_some()
    }

    pub fn time(&self) -> Option<Duration> {
        self.seconds.map(Duration::from_secs_f64)
    }

    pub fn allow(&self, amount: Amount) -> bool {
        self.passed_by(amount).is_none()
    }

    pub(super) fn less(&self, reserve: Amount) -> Self {
        Self {
            usd: self.usd.map(|usd| (usd - reserve.usd).max(0.0)),
            tokens: self.tokens.map(|tokens| tokens.saturating_sub(reserve.tokens)),
            ..*self
        }
    }

    /// How many times `price` fits in what the caps leave after `taken`.
    pub(super) fn covers(&self, taken: Amount, price: Amount) -> f64 {
        let usd = self.usd.map(|cap| (cap - taken.usd, price.usd));
        let tokens = self.tokens.map(|cap| (cap as f64 - taken.tokens as f64, price.tokens as f64));
        let limits = usd.into_iter().chain(tokens).filter(|(_, price)| *price > 0.0);
        limits.map(|(room, price)| room / price).fold(f64::INFINITY, f64::min)
    }

    /// The part of `amount` that the caps allow, from 0 to 1.
    pub fn share_covered(&self, amount: Amount) -> f64 {
        self.covers(Amount::default(), amount).min(1.0)
    }

    /// The flags that would raise the caps by `more`.
    pub fn raised_by(&self, more: Amount) -> String {
        let usd = self.usd.map(|usd| ((usd + more.usd) * 100.0).ceil() / 100.0);
        let usd = usd.map(|usd| format!("--max-usd {usd:.2}"));
        let tokens = self.tokens.map(|tokens| format!("--max-tokens {}", tokens + more.tokens + 1));
        usd.into_iter().chain(tokens).join(" ")
    }

    /// The cap that `amount` passes, if there is one.
    pub(super) fn passed_by(&self, amount: Amount) -> Option<PassedCap> {
        // Sums of decimal fractions drift, and a call that fits exactly should start.
        if let Some(usd) = self.usd.filter(|usd| amount.usd > usd + 1e-9) {
            let show: fn(Amount) -> String = |amount| dollars(amount.usd);
            return Some(PassedCap { flag: "--max-usd", cap: dollars(usd), show });
        }
        self.tokens.filter(|tokens| amount.tokens > *tokens).map(|tokens| PassedCap {
            flag: "--max-tokens",
            cap: format!("{} tokens", HumanCount(tokens)),
            show: |amount| HumanCount(amount.tokens).to_string(),
        })
    }

    pub fn require_price(&self, model: &Model) -> Result<()> {
        if model.price.is_some() { Ok(()) } else { self.require_no_dollar_cap(&model.name) }
    }

    /// A dollar cap cannot hold over a model whose price is unknown.
    pub fn require_no_dollar_cap(&self, model: &str) -> Result<()> {
        if self.usd.is_none() {
            return Ok(());
        }
        let likely = text::did_you_mean(likely_model(model));
        Err(Error::fatal(format!("--max-usd needs the price of `{model}`, which is not known")).hint(format!(
            "{likely}run `harness2 prices --update`; or in `harness2.toml`, add [prices.\"{model}\"] with `input` and `output` in dollars per \
             million tokens; or use --max-tokens"
        )))
    }
}

pub(super) struct PassedCap {
    flag: &'static str,
    cap: String,
    /// Formats an amount in this cap's unit.
    show: fn(Amount) -> String,
}

impl PassedCap {
    /// The error that stops a run which has used `taken`, and whose next call may take `need`.
    pub fn error(&self, taken: Amount, need: Option<Amount>) -> Error {
        let Self { flag, cap, show } = self;
        let mut message = format!("the run has used {} of its cap of {cap}", show(taken));
        if let Some(need) = need {
            message += &format!(", and its next call may take up to {}", show(need));
        }
        let hint = format!("run the same command with a higher {flag}");
        Error::new(Kind::OutOfMoney, message).hint(hint)
    }
}

#[derive(Clone, Copy)]
pub struct Dollars(pub f64);

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let usd = text.trim().trim_start_matches('$').trim().parse().ok();
        let usd = usd.filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
        usd.map(Self).ok_or("use dollars, such as 20 or 0.50")
    }
}

#[derive(Clone, Copy)]
pub struct TokenCount(pub u64);

impl FromStr for TokenCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase().replace('_', "");
        let scaled = [('k', 1e3), ('m', 1e6)].into_iter().find_map(|(suffix, factor)| {
            let count = text.strip_suffix(suffix)?.trim().parse::<f64>().ok()? * factor;
            (count.is_finite() && count >= 0.0).then_some(count.round() as u64)
        });
        let count = scaled.or(text.parse().ok());
        count.map(Self).ok_or("use a whole number, such as 500000, 500k or 2.5M")
    }
}

#[derive(Clone, Copy)]
pub struct Seconds(pub f64);

impl FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const YEAR: f64 = 365.0 * 86_400.0;
        let text = text.trim().to_lowercase();
        let with_units = || {
            let span: Span = text.parse().ok()?;
            Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs_f64())
        };
        let seconds = text.parse::<f64>().ok().or_else(with_units);
        let valid = seconds.filter(|seconds| 0.0 < *seconds && *seconds <= YEAR);
        valid.map(Self).ok_or("use seconds, or a time such as 45m, 8h or 1h30m, of at most a year")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caps_are_read_as_people_type_them_and_never_guessed() {
        let usd = |text: &str| text.parse::<Dollars>().ok().map(|usd| usd.0);
        assert_eq!(
            [" $5 ", "0.50", "1,50", "-1", "nan", "inf"].map(usd),
            [Some(5.0), Some(0.5), None, None, None, None]
        );
        let tokens = |text: &str| text.parse::<TokenCount>().ok().map(|tokens| tokens.0);
        assert_eq!(
            ["1_000", "2.5M", "3 k", "1.000", "-1k"].map(tokens),
            [Some(1000), Some(2_500_000), Some(3000), None, None]
        );
        let time = |text: &str| text.parse::<Seconds>().ok().map(|seconds| seconds.0 as u64);
        assert_eq!(
            ["90", "1H30M", "1.5h", "2 days", "0", "1e99", "1:30"].map(time),
            [Some(90), Some(5400), Some(5400), Some(172_800), None, None, None]
        );
    }
}
