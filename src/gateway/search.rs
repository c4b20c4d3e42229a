//! Web search for jobs. It goes through the gateway, so that the engine's key stays out of them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use reqwest::Url;
use serde_json::Value;

use super::Shared;
use super::filter::Filter;
use super::relay::read_body;
use crate::error::{Error, Result, with_causes};
use crate::json::{items, string};
use crate::sandbox::{Network, Policy};
use crate::settings::Settings;
use crate::text::{self, pattern};

const BRAVE: &str = "https://api.search.brave.com/res/v1";
const MAX_RESULTS: usize = 8;
/// Of one job. An engine's bill is outside the caps.
const MAX_SEARCHES: u32 = 100;
const TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 4;

pattern!(EMPHASIS, "</?strong>");

pub struct Search {
    url: Url,
    /// Brave's. SearXNG takes none.
    key: Option<String>,
    /// A snippet of a blocked page would give away what the block keeps.
    filter: Option<Filter>,
    /// Its failure is a fault of the job, since work that lacked it must not be scored.
    pub is_required: bool,
}

impl Search {
    /// `None` with no engine set, or no web to search.
    pub fn new(settings: &Settings, policy: &Policy) -> Result<Option<Self>> {
        let key = settings.get("BRAVE_API_KEY").or(settings.stored_key("BRAVE_API_KEY"));
        let (setting, path, key) = match (settings.get("HARNESS2_SEARXNG_URL"), key) {
            _ if policy.network == Network::Model => return Ok(None),
            (Some(_), _) => ("HARNESS2_SEARXNG_URL", "search?format=json", None),
            (None, Some(key)) => ("BRAVE_BASE_URL", "web/search", Some(key.to_owned())),
            (None, None) => return Ok(None),
        };
        let base = settings
            .get(setting)
            .unwrap_or(BRAVE)
            .trim_end_matches('/')
            .trim_end_matches("/search");
        let url = Url::parse(&format!("{base}/{path}"))
            .ok()
            .filter(|url| url.scheme().starts_with("http"));
        let url = url.ok_or_else(|| {
            Error::fatal(format!("{setting} is not a web address"))
                .hint("write it like http://127.0.0.1:8888")
        })?;
        let filter = (policy.network == Network::Filtered).then(|| Filter::new(&policy.deny_hosts));
        Ok(Some(Self { url, key, filter, is_required: true }))
    }

    async fn ask(&self, client: &reqwest::Client, query: &str) -> Result<Value, String> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let pause = tokio::time::sleep(Duration::from_secs(attempt.into()));
            let request = client
                .get(self.url.clone())
                .query(&[("q", query)])
                .header("accept", "application/json");
            let request = self
                .key
                .iter()
                .fold(request, |request, key| request.header("x-subscription-token", key));
            let response = match request.timeout(TIMEOUT).send().await {
                Ok(response) => response,
                Err(error) if attempt == ATTEMPTS => return Err(with_causes(&error.without_url())),
                Err(_) => {
                    pause.await;
                    continue;
                }
            };
            match response.status() {
                status
                    if (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
                        && attempt < ATTEMPTS =>
                {
                    pause.await
                }
                // The query is the model's own. Brave answers a bad key with 422, so that is not among these.
                StatusCode::BAD_REQUEST => return Ok(Value::Null),
                StatusCode::FORBIDDEN if self.key.is_none() => {
                    return Err(
                        "SearXNG refused; add `json` to `search.formats` in its settings.yml"
                            .to_owned(),
                    );
                }
                status if !status.is_success() => return Err(format!("it answered {status}")),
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
        let (results, snippet) = if self.key.is_some() {
            (&answer["web"]["results"], "description")
        } else {
            (&answer["results"], "content")
        };
        let is_allowed = |result: &&Value| {
            let host = super::parse_host(string(&result["url"]));
            host.is_ok_and(|host| {
                self.filter.as_ref().is_none_or(|filter| filter.allows_name(&host))
            })
        };
        let shown = items(results).filter(is_allowed).take(MAX_RESULTS).map(|result| {
            let lines = ["title", "url", snippet].map(|field| {
                text::one_line(&EMPHASIS.replace_all(text::head(string(&result[field]), 500), ""))
            });
            lines.join("\n")
        });
        Some(shown.collect::<Vec<_>>().join("\n\n"))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| "Nothing was found.".to_owned())
    }
}

/// Brave refuses a longer one.
fn bounded(query: &str) -> String {
    text::head(query.trim(), 400).split_whitespace().take(50).collect::<Vec<_>>().join(" ")
}

/// The request's body is the query, and the answer is text for a model.
pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    query: String,
) -> (StatusCode, String) {
    let search = shared.options.search.as_ref().filter(|_| !query.trim().is_empty());
    let (Some(account), Some(search)) = (shared.account(&headers), search) else {
        return (StatusCode::FORBIDDEN, "There is no query, or no search engine.".to_owned());
    };
    if account.searched() > MAX_SEARCHES {
        return (StatusCode::FORBIDDEN, format!("All {MAX_SEARCHES} searches are used up."));
    }
    let answer = async {
        search
            .ask(
                shared.upstream.client(&search.url).await.map_err(|error| error.message)?,
                &bounded(&query),
            )
            .await
    };
    match answer.await {
        Ok(answer) => (StatusCode::OK, search.render(&answer)),
        Err(why) => {
            let message = format!("the search engine failed: {why}");
            if search.is_required {
                account.fail(
                    Error::failed(&message)
                        .hint("mend HARNESS2_SEARXNG_URL or BRAVE_API_KEY, or unset both"),
                );
            }
            (StatusCode::BAD_GATEWAY, message)
        }
    }
}
