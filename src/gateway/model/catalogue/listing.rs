//! A model's entry in genai-prices, whose rates may depend on the date, the hour and a call's size.

use std::sync::{LazyLock, OnceLock};
use std::time::SystemTime;

use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::fetched_prices;
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::text::pattern;
use crate::gateway::model::Tokens;

/// What a Vertex endpoint other than `global` costs, as a multiple of the list price.
const REGIONAL: f64 = 1.1;

pattern!(VERSION_DIGIT, r"\b\d\b");

static SHIPPED: LazyLock<Calculator> = LazyLock::new(|| {
    Calculator::from_json(include_str!("prices.json")).expect("the shipped prices are valid")
});

#[derive(Clone)]
pub struct Listing {
    calculator: &'static Calculator,
    provider: &'static str,
    id: String,
    surcharge: f64,
}

impl Listing {
    /// Looks in the fetched prices, and then in the shipped ones.
    pub fn find(settings: &Settings, provider: &str, id: &str) -> Result<Option<Self>> {
        let is_regional = settings.get("GOOGLE_CLOUD_LOCATION").is_some_and(|it| it != "global");
        let (provider, surcharge) = match provider {
            "google-vertex" => ("google", if is_regional { REGIONAL } else { 1.0 }),
            "bedrock" => ("aws", 1.0),
            "anthropic" => ("anthropic", 1.0),
            "azure" => ("azure", 1.0),
            "deepseek" => ("deepseek", 1.0),
            "google" => ("google", 1.0),
            "openai" => ("openai", 1.0),
            "openrouter" => ("openrouter", 1.0),
            _ => return Ok(None),
        };
        let within =
            |calculator| Self { calculator, provider, id: id.to_owned(), surcharge }.if_listed();
        Ok(fetched(settings)?.and_then(within).or_else(|| within(&SHIPPED)))
    }

    /// The catalogue matches names by their start, and so would price a new version as an older one.
    fn if_listed(self) -> Option<Self> {
        let listed = self.calculate(&Tokens::default(), SystemTime::now())?.model_id;
        let version = |id: &str| {
            let id = id.split(':').next().unwrap_or_default();
            VERSION_DIGIT.find_iter(id).map(|digit| digit.as_str()).collect::<String>()
        };
        let asked = version(&self.id);
        (listed.contains(&self.id) || version(&listed).starts_with(&asked)).then_some(self)
    }

    fn calculate(&self, tokens: &Tokens, at: SystemTime) -> Option<PriceCalculation> {
        let input = tokens.input.max(tokens.cached.saturating_add(tokens.cache_write));
        let usage = Usage::from([
            (UsageKey::INPUT_TOKENS, input as f64),
            (UsageKey::CACHE_READ_TOKENS, tokens.cached as f64),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
            (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        ]);
        let request = PriceRequest::new(&self.id, &usage).with_provider_id(self.provider);
        self.calculator.calculate(&request.with_timestamp(at)).ok()
    }

    /// A call that the entry cannot price counts as dearer than any cap.
    pub fn cost(&self, tokens: &Tokens, at: SystemTime) -> f64 {
        self.calculate(tokens, at).map_or(f32::MAX.into(), |cost| cost.total_price * self.surcharge)
    }
}

fn fetched(settings: &Settings) -> Result<Option<&'static Calculator>> {
    static FETCHED: OnceLock<Calculator> = OnceLock::new();
    let unread = fetched_prices(settings).filter(|path| FETCHED.get().is_none() && path.exists());
    if let Some(path) = unread {
        let calculator =
            Calculator::from_json(std::fs::read(&path).at(&path)?).map_err(|error| {
                Error::fatal(format!("{} is damaged: {error}", path.display()))
                    .hint("run `harness2 prices --update`, or delete that file")
            })?;
        FETCHED.get_or_init(|| calculator);
    }
    Ok(FETCHED.get())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The dollars for 100,000 tokens of output.
    fn cost(name: &str, settings: &[(&str, &str)], at: &str) -> Option<f64> {
        let (provider, id) = name.split_once('/').unwrap();
        let listing = Listing::find(&Settings::of(settings), provider, id).unwrap()?;
        let at = at.parse::<jiff::Timestamp>().unwrap().try_into().unwrap();
        Some(
            (listing.cost(&Tokens { output: 100_000, ..Tokens::default() }, at) * 1e4).round()
                / 1e4,
        )
    }

    #[test]
    fn a_price_follows_the_date_the_hour_and_the_region() {
        let noon = "2026-12-31T12:00Z";
        assert_eq!(cost("google/gemini-4-argon", &[], noon), Some(2.0));
        assert_eq!(cost("google/gemini-3.8-flash", &[], noon), Some(0.375));
        assert_eq!(cost("google/gemini-3.8-flash", &[], "2027-01-01T00:00Z"), Some(0.75));
        assert_eq!(cost("deepseek/deepseek-v4-pro", &[], noon), Some(0.198));
        assert_eq!(cost("deepseek/deepseek-v4-pro", &[], "2026-12-31T02:00Z"), Some(0.396));
        let (claude, region) =
            ("google-vertex/claude-opus-5-6", [("GOOGLE_CLOUD_LOCATION", "us-east5")]);
        assert_eq!([cost(claude, &[], noon), cost(claude, &region, noon)], [Some(2.0), Some(2.2)]);
        assert_eq!(cost("bedrock/us.anthropic.claude-opus-5-6", &[], noon), Some(2.2));
    }

    #[test]
    fn an_unlisted_version_never_gets_an_older_ones_price() {
        let noon = "2026-12-31T12:00Z";
        assert_eq!(cost("google-vertex/claude-opus-5-9", &[], noon), None);
        assert_eq!(cost("deepseek/deepseek-v4-pro-2", &[], noon), None);
        assert_eq!(cost("anthropic/claude-haiku-4-5-20251001", &[], noon), Some(0.5));
    }
}
