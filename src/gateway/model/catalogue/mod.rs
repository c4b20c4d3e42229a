//! What public catalogues say of each hosted model: its list price and its abilities.
//!
//! `refresh.py` writes both data files, from genai-prices and from Pi's catalogue.

mod listing;
mod update;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub use self::listing::Listing;
pub use self::update::{USUAL_SOURCE, update};
use super::rates::Rates;
use crate::base::settings::Settings;
use crate::base::text;

pub const SHIPPED_ON: &str = "2026-12-31";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    pub context: u32,
    pub output: u32,
    pub sees_images: bool,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(flatten)]
    abilities: Abilities,
    /// Used for a model that genai-prices lacks.
    price: Option<Rates>,
}

static ENTRIES: LazyLock<BTreeMap<String, Entry>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("abilities.json")).expect("the shipped abilities are valid")
});

fn entry(provider: &str, id: &str) -> Option<&'static Entry> {
    // Vertex and Azure serve the makers' own models, Vertex with a version after an `@`.
    let (maker, id) = match provider {
        "google-vertex" if id.starts_with("claude") => ("anthropic", id.split('@').next()?),
        "google-vertex" => ("google", id),
        "azure" => ("openai", id),
        "anthropic" | "bedrock" | "deepseek" | "google" | "openai" | "opencode-go"
        | "openrouter" => (provider, id),
        _ => return None,
    };
    ENTRIES.get(&format!("{maker}/{id}"))
}

pub fn abilities(provider: &str, id: &str) -> Option<Abilities> {
    entry(provider, id).map(|entry| entry.abilities)
}

pub(super) fn fixed_rates(provider: &str, id: &str) -> Option<Rates> {
    entry(provider, id)?.price.clone()
}

/// The listed model that a name is probably a typo of.
pub fn likely_model(written: &str) -> Option<&'static str> {
    text::likely(written, ENTRIES.keys().map(String::as_str), 2)
}

/// Where fetched prices are kept. The name has the shipped copy's date, so a later release starts from its own.
pub fn fetched_prices(settings: &Settings) -> Option<PathBuf> {
    Some(settings.shared_dir()?.join(format!("prices-after-{SHIPPED_ON}.json")))
}
