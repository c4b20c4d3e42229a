//! A call to a provider that brought no answer, and how long to wait before the next attempt.

use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::base::error::with_causes;
use crate::base::json::items;
use crate::base::text::pattern;
use crate::gateway::model::Model;
use crate::gateway::model::failure::{self, Failure};

pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pattern!(PAUSE_IN_WORDS, r"(?i)try again in ((\d+(\.\d+)? ?(ms|seconds?|[hms]))+)\b");

#[derive(Default)]
pub(super) struct UpstreamError {
    pub status: Option<StatusCode>,
    pub body: String,
    pub retry_after: Option<Duration>,
    pub unreachable: bool,
    /// Whether the provider reported, in a field of its reply, that its content filter blocked the prompt.
    pub is_blocked: bool,
}

impl UpstreamError {
    pub fn new(body: impl Into<String>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    pub fn of_response(status: StatusCode, headers: &HeaderMap, body: String) -> Self {
        Self { status: Some(status), retry_after: retry_after(headers, &body), ..Self::new(body) }
    }

    /// An error that came inside a reply with a good status.
    pub fn of_event(body: String) -> Self {
        Self { retry_after: retry_after(&HeaderMap::new(), &body), ..Self::new(body) }
    }

    pub fn redacted(self, model: &Model) -> Self {
        Self { body: model.redact(&self.body), ..self }
    }

    pub fn failure(&self) -> Failure {
        if self.is_blocked {
            return Failure::Refused;
        }
        failure::classify(self.status.map(Into::into), &self.body)
    }

    pub fn describe(&self, model: &Model) -> String {
        let gist = failure::gist(&self.body);
        match self.status {
            Some(status) => format!("`{}` answered {}: {gist}", model.name, status.as_u16()),
            None if self.unreachable => {
                format!("cannot reach `{}` at {}: {gist}", model.name, model.address())
            }
            None => format!("`{}` broke off its answer: {gist}", model.name),
        }
    }
}

impl From<reqwest::Error> for UpstreamError {
    fn from(error: reqwest::Error) -> Self {
        let unreachable = error.is_connect();
        let causes = with_causes(&error.without_url());
        Self { unreachable, ..Self::new(causes.rsplit(": ").next().unwrap_or_default()) }
    }
}

/// The wait before a retry, which doubles from half a second. Jitter spreads out jobs that failed together.
pub(super) fn backoff(failures: u32) -> Duration {
    let delay = Duration::from_millis(250).saturating_mul(1 << failures.min(16)).min(MAX_BACKOFF);
    delay.mul_f64(1.0 + fastrand::f64() / 4.0)
}

fn retry_after(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    // Google gives the delay in the body.
    let in_body = || {
        let body: Value = serde_json::from_str(body).ok()?;
        let mut details = items(&body["error"]["details"]);
        let delay = details.find_map(|detail| detail["retryDelay"].as_str())?;
        seconds(delay.trim_end_matches('s'))
    };
    let in_words = || {
        let pause: jiff::SignedDuration = PAUSE_IN_WORDS.captures(body)?[1].parse().ok()?;
        Duration::try_from(pause).ok()
    };
    (header("retry-after-ms").and_then(seconds).map(|millis| millis / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
        .or_else(in_body)
        .or_else(in_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requested_pause_is_read_in_each_form() {
        let pause = |name: &'static str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            retry_after(&headers, "")
        };
        assert_eq!(pause("retry-after", "7"), Some(Duration::from_secs(7)));
        assert_eq!(pause("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(pause("retry-after", "-1"), None);
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!(pause("retry-after", &later).unwrap() > Duration::from_secs(3000));
        let google = r#"{"error": {"details": [{}, {"retryDelay": "3.5s"}]}}"#;
        assert_eq!(retry_after(&HeaderMap::new(), google), Some(Duration::from_millis(3500)));
        let in_words =
            |pause| UpstreamError::of_event(format!("Please try again in {pause}.")).retry_after;
        assert_eq!(
            ["11.054s", "28ms", "1m2s"].map(in_words),
            [11_054, 28, 62_000].map(Duration::from_millis).map(Some)
        );
    }
}
