//! Web search for jobs. It goes through the gateway, so that the engine's key stays out of them.

use std::time::Duration;

use axum::http::StatusCode;
use itertools::Itertools;
use reqwest::Url;
use serde_json::Value;

use super::account::Account;
use super::filter::{HostFilter, parse_host};
use super::upstream::{Upstream, read_body};
use crate::base::error::{Error, Result, with_causes};
use crate::base::json::{items, string};
use crate::base::settings::Settings;
use crate::base::text::{self, pattern};
use crate::sandbox::{Network, Policy};

const BRAVE: &str = "https://api.search.brave.com/res/v1";
const MAX_RESULTS: usize = 8;
/// The most searches of one job. The caps do not cover an engine's bill.
const MAX_SEARCHES: u32 = 100;
const TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 4;

pattern!(EMPHASIS, "</?strong>");

pub struct Search {
    url: Url,
    /// Brave's key. SearXNG takes none.
    key: Option<String>,
    /// Drops results from blocked hosts, whose snippets would give away what is blocked.
    filter: HostFilter,
    /// Whether a failed search is a fault of the job, so that work which lacked it is not scored.
    pub is_required: bool,
}

impl Search {
    /// Gives `None` if no engine is set, or if jobs may not reach the web.
    pub fn new(settings: &Settings, policy: &Policy) -> Result<Option<Self>> {
        let key = settings.get("BRAVE_API_KEY").or(settings.stored_key("BRAVE_API_KEY"));
        let (setting, path, key) = match (settings.get("HARNESS2_SEARXNG_URL"), key) {
            _ if policy.network == Network::Model => return Ok(None),
            (Some(_), _) => ("HARNESS2_SEARXNG_URL", "search?format=json", None),
            (None, Some(key)) => ("BRAVE_BASE_URL", "web/search", Some(key.to_owned())),
            (None, None) => return Ok(None),
        };
        let base = settings.get(setting).unwrap_or(BRAVE);
        let base = base.trim_end_matches('/').trim_end_matches("/search");
        let url = Url::parse(&format!("{base}/{path}")).ok();
        let Some(url) = url.filter(|url| url.scheme().starts_with("http")) else {
            let why = format!("{setting} is not a web address");
            return Err(Error::fatal(why).hint("write it like http://127.0.0.1:8888"));
        };
        let filter = HostFilter::new(policy);
        Ok(Some(Self { url, key, filter, is_required: true }))
    }

    /// Searches for a job. Gives a status, and text for its model.
    pub(super) async fn answer(
        &self,
        account: &Account,
        upstream: &Upstream,
        query: &str,
    ) -> (StatusCode, String) {
        if account.count_search() > MAX_SEARCHES {
            return (StatusCode::FORBIDDEN, format!("All {MAX_SEARCHES} searches are used up."));
        }
        // Brave limits a query to 400 characters and 50 words.
        let query = text::head(query.trim(), 400).split_whitespace().take(50).join(" ");
        match self.ask(upstream, &query).await {
            Ok(answer) => (StatusCode::OK, self.render(&answer)),
            Err(why) => {
                let message = format!("the search engine failed: {why}");
                if self.is_required {
                    let hint = "mend HARNESS2_SEARXNG_URL or BRAVE_API_KEY, or unset both";
                    account.fail(Error::failed(&message).hint(hint));
                }
                (StatusCode::BAD_GATEWAY, message)
            }
        }
    }

    async fn ask(&self, upstream: &Upstream, query: &str) -> Result<Value, String> {
        let client = upstream.client(&self.url).await.map_err(|error| error.message)?;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let pause = tokio::time::sleep(Duration::from_secs(attempt.into()));
            let mut request = client.get(self.url.clone()).query(&[("q", query)]);
            request = request.header("accept", "application/json");
            if let Some(key) = &self.key {
                request = request.header("x-subscription-token", key);
            }
            let response = match request.timeout(TIMEOUT).send().await {
                Ok(response) => response,
                Err(error) if attempt == ATTEMPTS => return Err(with_causes(&error.without_url())),
                Err(_) => {
                    pause.await;
                    continue;
                }
            };
            let status = response.status();
            let is_temporary = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
            match status {
                _ if is_temporary && attempt < ATTEMPTS => pause.await,
                // A bad query is the model's doing. Brave answers a bad key with 422, not 400.
                StatusCode::BAD_REQUEST => return Ok(Value::Null),
                StatusCode::FORBIDDEN if self.key.is_none() => {
                    let why = "SearXNG refused; add `json` to `search.formats` in its settings.yml";
                    return Err(why.to_owned());
                }
                _ if !status.is_success() => return Err(format!("it answered {status}")),
                _ => {
                    let body = read_body(response).await.unwrap_or_default();
                    let answer: Value =
                        serde_json::from_slice(&body).map_err(|_| "its answer is not JSON")?;
                    match (answer["results"].get(0), answer["unresponsive_engines"].get(0)) {
                        (None, Some(engine)) if attempt == ATTEMPTS => {
                            return Err(format!(
                                "nothing came, and an engine did not respond: {engine}"
                            ));
                        }
                        (None, Some(_)) => pause.await,
                        _ => return Ok(answer),
                    }
                }
            }
        }
    }

    fn render(&self, answer: &Value) -> String {
        let (results, snippet) = match self.key {
            Some(_) => (&answer["web"]["results"], "description"),
            None => (&answer["results"], "content"),
        };
        let is_allowed = |result: &&Value| {
            let Ok(host) = parse_host(string(&result["url"])) else { return false };
            !self.filter.denies_name(&host)
        };
        let plain = |field: &Value| {
            text::one_line(&EMPHASIS.replace_all(text::head(string(field), 500), ""))
        };
        let entry =
            |result: &Value| ["title", "url", snippet].map(|name| plain(&result[name])).join("\n");
        let shown = items(results).filter(is_allowed).take(MAX_RESULTS).map(entry).join("\n\n");
        if shown.is_empty() { "Nothing was found.".to_owned() } else { shown }
    }
}
