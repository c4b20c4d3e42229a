//! The way to the provider: connections, credentials, and what each model has turned down.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{RequestBuilder, Url, header};
use tokio::sync::OnceCell;

use super::account::Account;
use super::bounds::OwnLimit;
use super::request::Request;
use super::throttle::Throttle;
use crate::error::{Error, Result, with_causes};
use crate::model::{Credential, Model, Wire};
use crate::store::hash::Key;
use crate::store::lock::lock;
use crate::text::pattern;

/// A thinking model may be silent for minutes, but a dead connection is silent for ever.
const SILENCE: Duration = Duration::from_secs(900);

pattern!(
    REJECTION,
    r"(?i)not (be )?support|n't support|unsupported|unrecogni[sz]ed|unknown|not (permitted|allowed)|deprecated|only the default"
);

/// Parameters that only some models take: the name for users, words in a rejection, and the keys.
const OPTIONAL: [(&str, &[&str], &[&str]); 5] = [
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
    /// For plain HTTP on this machine, which needs no certificates and must bypass any proxy.
    local: OnceCell<reqwest::Client>,
    remote: OnceCell<reqwest::Client>,
    google: OnceCell<Arc<dyn gcp_auth::TokenProvider>>,
    /// Each model's name, with an optional parameter that it has rejected.
    rejected: Mutex<HashSet<(String, &'static str)>>,
    /// By model, where the first one was turned down.
    own_limits: Mutex<HashMap<String, OwnLimit>>,
    /// By address, since the models of one provider may share its rate limit.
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

    pub fn learned_limit(&self, model: &Model) -> Option<OwnLimit> {
        lock(&self.own_limits).get(&model.name).copied()
    }

    pub fn remember_limit(&self, model: &Model, limit: OwnLimit) {
        lock(&self.own_limits).insert(model.name.clone(), limit);
    }

    pub fn throttle(&self, model: &Model) -> Arc<Throttle> {
        Arc::clone(lock(&self.throttles).entry(model.address()).or_default())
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
