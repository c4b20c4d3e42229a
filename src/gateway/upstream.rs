//! A job's request as the provider wants it: at its address, for the job's model, with the key.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::header::{self, HeaderMap};
use reqwest::{RequestBuilder, Url};
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use super::account::Account;
use super::lock;
use crate::error::{Error, Result, with_causes};
use crate::model::{Credential, Model, Wire};
use crate::store::hash::Key;
use crate::text::pattern;

/// A thinking model may be silent for minutes, but a dead connection is silent for ever.
const SILENCE: Duration = Duration::from_secs(900);
const PASSED_HEADERS: [&str; 3] = ["anthropic-version", "anthropic-beta", "user-agent"];

pattern!(
    REJECTION,
    r"(?i)not (be )?support|n't support|unsupported|unrecogni[sz]ed|unknown|not (permitted|allowed)|deprecated|only the default"
);

/// Parameters that only some models take: the name for users, words in a rejection, and the keys.
const OPTIONAL: [(&str, &[&str], &[&str]); 4] = [
    (
        "reasoning effort",
        &[
            "reasoning_effort",
            "reasoning.effort",
            "reasoning effort",
            "effort parameter",
            "thinking",
            "'reasoning'",
            "encrypted content",
        ],
        &[
            "reasoning_effort",
            "reasoning",
            "include",
            "thinking",
            "output_config",
            "thinkingConfig",
        ],
    ),
    ("temperature", &["temperature"], &["temperature"]),
    ("usage in streams", &["stream_options"], &["stream_options"]),
    ("store", &["store"], &["store"]),
];

pub(super) struct Request {
    pub streams: bool,
    url: Url,
    headers: HeaderMap,
    body: Map<String, Value>,
}

impl Request {
    /// `None` unless this is a model call: a job's token opens nothing else that the key could.
    pub fn new(model: &Model, path: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let mut body: Map<String, Value> = serde_json::from_slice(body).ok()?;
        let method = path
            .strip_prefix("models/")
            .and_then(|rest| rest.rsplit_once(':'))
            .map(|(_, method)| method);
        let streams =
            method == Some("streamGenerateContent") || body.get("stream") == Some(&json!(true));
        let id = &model.id;
        let path = match (model.wire, path, method) {
            (Wire::Gemini, _, Some(method @ ("generateContent" | "streamGenerateContent"))) => {
                format!(
                    "{}models/{id}:{method}",
                    if model.is_vertex() { "publishers/google/" } else { "" }
                )
            }
            (Wire::Anthropic, "messages", _) if model.is_vertex() => {
                body.remove("model");
                body.insert("anthropic_version".to_owned(), json!("vertex-2023-10-16"));
                format!(
                    "publishers/anthropic/models/{id}:{}",
                    if streams { "streamRawPredict" } else { "rawPredict" }
                )
            }
            (Wire::Anthropic, "messages", _)
            | (Wire::Responses, "responses", _)
            | (Wire::Chat, "chat/completions", _) => {
                body.insert("model".to_owned(), json!(id));
                path.to_owned()
            }
            _ => return None,
        };
        let mut url = model.base_url.clone();
        url.set_path(&format!("{}/{path}", model.base_url.path().trim_end_matches('/')));
        match model.wire {
            Wire::Chat if streams => {
                drop(body.insert("stream_options".to_owned(), json!({"include_usage": true})))
            }
            Wire::Gemini if streams => drop(url.query_pairs_mut().append_pair("alt", "sse")),
            _ => {}
        }
        let passed = headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str()));
        let headers = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        Some(Self { streams, url, headers, body })
    }

    /// Says whether any of the keys was there.
    fn remove(&mut self, keys: &[&str]) -> bool {
        let remove = |object: &mut Map<String, Value>| {
            keys.iter().filter_map(|key| object.remove(*key)).count()
        };
        let nested =
            self.body.get_mut("generationConfig").and_then(Value::as_object_mut).map_or(0, remove);
        nested + remove(&mut self.body) > 0
    }
}

#[derive(Default)]
pub(super) struct Upstream {
    /// For plain HTTP on this machine, which needs no certificates and must bypass any proxy.
    local: OnceCell<reqwest::Client>,
    remote: OnceCell<reqwest::Client>,
    google: OnceCell<Arc<dyn gcp_auth::TokenProvider>>,
    /// Each model's name, with an optional parameter that it has rejected.
    rejected: Mutex<HashSet<(String, &'static str)>>,
}

impl Upstream {
    async fn client(&self, url: &Url) -> Result<&reqwest::Client> {
        let is_local = url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let build = async || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("harness2/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(30))
                .read_timeout(SILENCE)
                // A redirect would carry the key to another host.
                .redirect(reqwest::redirect::Policy::none());
            let builder = if is_local { builder.no_proxy().tls_certs_only([]) } else { builder };
            builder.build().map_err(|error| {
                Error::fatal(format!("cannot set up HTTP: {}", with_causes(&error)))
            })
        };
        if is_local { &self.local } else { &self.remote }.get_or_try_init(build).await
    }

    /// Takes out the optional parameter that a rejection is about. Gives its name, and whether
    /// this is the first time for the model.
    pub fn drop_rejected(
        &self,
        model: &Model,
        request: &mut Request,
        rejection: &str,
    ) -> Option<(&'static str, bool)> {
        let rejection = rejection.to_lowercase();
        let (name, ..) = OPTIONAL.into_iter().find(|(_, words, keys)| {
            REJECTION.is_match(&rejection)
                && words.iter().any(|word| rejection.contains(word))
                && request.remove(keys)
        })?;
        Some((name, lock(&self.rejected).insert((model.name.clone(), name))))
    }

    pub async fn prepare(
        &self,
        account: &Account,
        request: &mut Request,
    ) -> Result<RequestBuilder> {
        let model = &account.model;
        for (name, _, keys) in OPTIONAL {
            if lock(&self.rejected).contains(&(model.name.clone(), name)) {
                request.remove(keys);
            }
        }
        let mut builder = self
            .client(&request.url)
            .await?
            .post(request.url.clone())
            .headers(request.headers.clone())
            .json(&request.body);
        if model.provider == "opencode-go" || request.url.host_str() == Some("opencode.ai") {
            let session = Key::of([account.job.clone(), std::process::id().to_string()]).finish();
            builder = builder.header("x-opencode-session", session);
        }
        builder = match (&model.credential, model.wire) {
            (Credential::None, _) => builder,
            (Credential::Google, _) => builder.bearer_auth(self.google_token().await?),
            (Credential::Key(key), Wire::Gemini) => builder.header("x-goog-api-key", key),
            (Credential::Key(key), Wire::Anthropic) if !model.is_vertex() => {
                builder.header("x-api-key", key)
            }
            (Credential::Key(key), _) => {
                builder.header(header::AUTHORIZATION, format!("Bearer {key}"))
            }
        };
        Ok(builder.headers(model.headers.clone()))
    }

    async fn google_token(&self) -> Result<String> {
        let token = async {
            let provider = self.google.get_or_try_init(gcp_auth::provider).await?;
            provider.token(&["https://www.googleapis.com/auth/cloud-platform"]).await
        };
        token.await.map(|token| token.as_str().to_owned()).map_err(|error| {
            Error::fatal(format!("Vertex AI needs Google credentials: {error}"))
                .hint("run `gcloud auth application-default login`, or export GOOGLE_APPLICATION_CREDENTIALS")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn request(model: &str, path: &str, body: Value) -> Option<Request> {
        let settings =
            Settings::of(&[("GOOGLE_CLOUD_PROJECT", "p"), ("GOOGLE_CLOUD_LOCATION", "us-east5")]);
        Request::new(
            &Model::resolve(model, &settings).unwrap(),
            path,
            &HeaderMap::new(),
            body.to_string().as_bytes(),
        )
    }

    #[test]
    fn vertex_gets_each_publishers_own_path() {
        let base = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers";
        let claude =
            request("vertex/claude-x", "messages", json!({"model": "m", "stream": true})).unwrap();
        assert_eq!(
            claude.url.as_str(),
            format!("{base}/anthropic/models/claude-x:streamRawPredict")
        );
        assert_eq!(
            Value::Object(claude.body),
            json!({"stream": true, "anthropic_version": "vertex-2023-10-16"})
        );
        let gemini =
            request("vertex/gemini-x", "models/other:streamGenerateContent", json!({})).unwrap();
        assert_eq!(
            gemini.url.as_str(),
            format!("{base}/google/models/gemini-x:streamGenerateContent?alt=sse")
        );
    }

    #[test]
    fn a_token_opens_one_model_and_nothing_else() {
        assert_eq!(
            request("ollama/small", "chat/completions", json!({"model": "dear"})).unwrap().body["model"],
            "small"
        );
        assert!(request("ollama/small", "files", json!({})).is_none());
    }
}
