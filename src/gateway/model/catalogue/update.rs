//! Replaces the shipped prices with a newer copy of genai-prices' feed.

use std::io::Read;
use std::time::Duration;

use genai_prices::Calculator;

use super::fetched_prices;
use crate::base::error::{At, Error, Result, with_causes};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text;

pub const USUAL_SOURCE: &str = genai_prices::REMOTE_DATA_URL;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 32 << 20;

/// Stores the feed at `source`, an address or a file, and gives the number of models in it.
pub async fn update(source: &str, settings: &Settings) -> Result<usize> {
    let path = fetched_prices(settings)
        .ok_or_else(|| Error::fatal("there is no folder to keep prices in").hint("set HOME"))?;
    let feed = match source.starts_with("http://") || source.starts_with("https://") {
        true => download(source).await.map_err(|why| {
            Error::fatal(format!("cannot fetch the prices: {why}"))
                .hint("try again, or give a copy of the feed with --from")
        })?,
        false => read(source).at(source)?,
    };
    if feed.len() > MAX_BYTES {
        return Err(Error::fatal(format!("the feed is over {} MB", MAX_BYTES >> 20))
            .hint("check the address or file"));
    }
    let feed = text::decode(&feed);
    let calculator = Calculator::from_json(&feed).map_err(|error| {
        Error::fatal(format!("that is no feed of genai-prices: {error}"))
            .hint("check the address or file; the prices in use are unchanged")
    })?;
    files::create_parent(&path)?;
    files::write_atomically(&path, feed)?;
    Ok(calculator.providers().map(|provider| provider.models().count()).sum())
}

fn read(path: &str) -> std::io::Result<Vec<u8>> {
    let mut feed = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut feed).map(|_| feed)
}

async fn download(url: &str) -> Result<Vec<u8>, String> {
    let why = |error: reqwest::Error| with_causes(&error.without_url());
    let client = reqwest::Client::builder().timeout(TIMEOUT).build().map_err(why)?;
    let sent = client.get(url).send().await;
    let (mut response, mut feed) =
        (sent.and_then(|it| it.error_for_status()).map_err(why)?, Vec::new());
    while feed.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(why)?
    {
        feed.extend_from_slice(&chunk);
    }
    Ok(feed)
}
