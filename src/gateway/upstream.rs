//! Requests to providers: connections, credentials, and the parameters that each model has rejected.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{RequestBuilder, Url};
use tokio::sync::OnceCell;

use super::account::Account;
use super::bounds::OwnLimit;
use super::request::Request;
use super::throttle::Throttle;
use super::upstream_error::UpstreamError;
use crate::base::error::{Error, Result, with_causes};
use crate::base::store::hash::Key;
use crate::base::store::lock::lock;
use crate::base::text::pattern;
use crate::gateway::model::{Credential, Model, Wire};

/// The most that is held in memory: a whole reply, or one line of a stream.
const MAX_HELD_BYTES: usize = 32 << 20;
/// The longest silence on a connection. A thinking model may be silent for minutes.
const READ_TIMEOUT: Duration = Duration::from_secs(900);

pattern!(
    REJECTION,
    r"(?i)not (be )?support|n't support|unsupported|unrecogni[sz]ed|unknown|not (permitted|allowed)|deprecated|only the default"
);

const EFFORT_WORDS: &[&str] = &[
    "reasoning_effort",
    "reasoning.effort",
    "reasoning effort",
    "effort parameter",
    "thinking",
    "'reasoning'",
    "encrypted content",
];
const EFFORT_KEYS: &[&str] =
    &["reasoning_effort", "reasoning", "include", "thinking", "output_config", "thinkingConfig"];

/// Parameters that only some models take: the name for users, words in a rejection, and the keys.
const OPTIONAL: [(&str, &[&str], &[&str]); 5] = [
    ("reasoning effort", EFFORT_WORDS, EFFORT_KEYS),
    (
        "a reply's schema",
        &["json_schema", "output_config.format", "output format"],
        &["response_format", "text", "output_config"],
    ),
    ("temperature", &["temperature"], &["temperature"]),
    ("usage in streams", &["stream_options"], &["stream_options"]),
    ("store", &["store"], &["store"]),
];

#[derive(Default)]
pub(super) struct Upstream {
    /// The client for plain HTTP on this machine, which needs no certificates and must bypass any proxy.
    local: OnceCell<reqwest::Client>,
    remote: OnceCell<reqwest::Client>,
    google: OnceCell<Arc<dyn gcp_auth::TokenProvider>>,
    /// Each model's name, with an optional parameter that it has rejected.
    rejected: Mutex<HashSet<(String, &'static str)>>,
    /// The output limit to use for each model that has rejected an earlier one.
    own_limits: Mutex<HashMap<String, OwnLimit>>,
    /// The throttle of each address, since the models of one provider may share its rate limit.
    throttles: Mutex<HashMap<String, Arc<Throttle>>>,
}

impl Upstream {
    pub async fn client(&self, url: &Url) -> Result<&reqwest::Client> {
        let is_local = url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let build = async || {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("harness2/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(30))
                .read_timeout(READ_TIMEOUT)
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

    pub fn learned_limit(&self, model: &Model) -> Option<OwnLimit> {
        lock(&self.own_limits).get(&model.name).copied()
    }

    pub fn remember_limit(&self, model: &Model, limit: OwnLimit) {
        lock(&self.own_limits).insert(model.name.clone(), limit);
    }

    pub fn throttle(&self, model: &Model) -> Arc<Throttle> {
        Arc::clone(lock(&self.throttles).entry(model.address()).or_default())
    }

    /// Builds the HTTP request, with its credential and without the parameters that the model has rejected.
    pub async fn build(&self, account: &Account, request: &mut Request) -> Result<RequestBuilder> {
        let model = &account.model;
        for (name, _, keys) in OPTIONAL {
            if lock(&self.rejected).contains(&(model.name.clone(), name)) {
                request.remove(keys);
            }
        }
        let post = self.client(&request.url).await?.post(request.url.clone());
        let mut builder = post.headers(request.headers.clone()).json(&request.body);
        if model.provider == "opencode-go" || request.url.host_str() == Some("opencode.ai") {
            let session =
                Key::of([account.payer.job.clone(), std::process::id().to_string()]).finish();
            builder = builder.header("x-opencode-session", session);
        }
        builder = match (&model.credential, model.wire) {
            (Credential::None, _) => builder,
            (Credential::Google, _) => builder.bearer_auth(self.google_token().await?),
            (Credential::Key(key), Wire::Gemini) => builder.header("x-goog-api-key", key),
            (Credential::Key(key), Wire::Anthropic) if !model.is_vertex() => {
                builder.header("x-api-key", key)
            }
            (Credential::Key(key), _) => builder.header("authorization", format!("Bearer {key}")),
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

pub(super) async fn read_body(mut response: reqwest::Response) -> Result<Vec<u8>, UpstreamError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        append_bounded(&mut body, &chunk)?;
    }
    Ok(body)
}

pub(super) fn append_bounded(held: &mut Vec<u8>, chunk: &[u8]) -> Result<(), UpstreamError> {
    held.extend_from_slice(chunk);
    if held.len() > MAX_HELD_BYTES {
        return Err(UpstreamError::new("the reply is too large"));
    }
    Ok(())
}
