//! Values that must not be stored or shown. A job that was given one, or found one, may print it.

use crate::base::settings::Settings;
use crate::base::text::pattern;

/// The least length of a secret. A shorter value is a placeholder, and may be an ordinary word.
const MIN_BYTES: usize = 12;

pattern!(NAME, "(?i)(^|_)(KEY|TOKEN|SECRET|PASSWORD)$");

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub const MARK: &str = "[redacted]";

    pub fn of(settings: &Settings) -> Self {
        Self::default()
            .and(settings.all().filter(|(name, _)| NAME.is_match(name)).map(|(_, value)| value))
    }

    pub fn and<'a>(mut self, more: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.extend(more.into_iter().filter(|value| value.len() >= MIN_BYTES).map(str::to_owned));
        self
    }

    pub fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| {
            if text.contains(secret) { text.replace(secret, Self::MARK) } else { text }
        })
    }
}
