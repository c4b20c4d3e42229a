//! Puts a model's credential on a request: a key, a cloud's token, or Amazon's signature.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use axum::http;
use azure_core::credentials::{AccessToken, TokenCredential};
use azure_identity::{ClientSecretCredential, DeveloperToolsCredential};
use reqsign::aws::DefaultSigner;
use reqwest::Request;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, OnceCell};

use crate::base::error::{Error, Result, with_causes};
use crate::gateway::model::{Credential, Model, ServicePrincipal, Wire};

/// A token is renewed this many seconds before it expires.
const RENEWAL_MARGIN: i64 = 120;

#[derive(Default)]
pub(super) struct Logins {
    google: OnceCell<Arc<dyn gcp_auth::TokenProvider>>,
    azure: Mutex<Option<AccessToken>>,
    amazon: OnceCell<DefaultSigner>,
}

impl Logins {
    pub async fn authorize(&self, request: &mut Request, model: &Model) -> Result<()> {
        let bearer = |token: &str| ("authorization", format!("Bearer {token}"));
        let takes_bearer = model.is_vertex() || model.provider == "bedrock";
        let (name, value) = match (&model.credential, model.wire) {
            (Credential::None, _) => return Ok(()),
            (Credential::Amazon { region, variables }, _) => {
                return self.sign(request, region, variables).await;
            }
            (Credential::Google, _) => bearer(&self.google_token().await?),
            (Credential::Azure(principal), _) => {
                bearer(&self.azure_token(principal.as_ref()).await?)
            }
            (Credential::Key(key), Wire::Gemini) => ("x-goog-api-key", key.clone()),
            (Credential::Key(key), Wire::Anthropic) if !takes_bearer => ("x-api-key", key.clone()),
            (Credential::Key(key), _) => bearer(key),
        };
        let value =
            value.parse().map_err(|_| Error::fatal("the provider's token is no valid header"))?;
        request.headers_mut().insert(name, value);
        Ok(())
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

    async fn azure_token(&self, principal: Option<&ServicePrincipal>) -> Result<String> {
        let mut kept = self.azure.lock().await;
        let soon = jiff::Timestamp::now().as_second() + RENEWAL_MARGIN;
        let fetch = async {
            let source: Arc<dyn TokenCredential> = match principal.cloned() {
                Some(ServicePrincipal { tenant, client, secret }) => {
                    ClientSecretCredential::new(&tenant, client, secret.into(), None)?
                }
                None => DeveloperToolsCredential::new(None)?,
            };
            source.get_token(&["https://cognitiveservices.azure.com/.default"], None).await
        };
        let token = match kept.take().filter(|token| token.expires_on.unix_timestamp() > soon) {
            Some(token) => token,
            None => fetch.await.map_err(|error| {
                Error::fatal(format!("Azure OpenAI needs credentials: {error}"))
                    .hint("run `az login`, or set AZURE_OPENAI_API_KEY")
            })?,
        };
        Ok(kept.insert(token).token.secret().to_owned())
    }

    async fn sign(
        &self,
        request: &mut Request,
        region: &str,
        variables: &HashMap<String, String>,
    ) -> Result<()> {
        let open = async || {
            let env = reqsign::StaticEnv {
                home_dir: variables.get("HOME").map(Into::into),
                envs: variables.clone(),
            };
            reqsign::aws::default_signer(
                reqsign::default_context().with_env(env),
                "bedrock-mantle",
                region,
            )
        };
        let refuse = |why: &dyn Display| {
            Error::fatal(format!("Bedrock needs AWS credentials: {why}"))
                .hint("run `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK")
        };
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let unsigned = http::Request::post(request.url().as_str())
            .header("x-amz-content-sha256", hex::encode(Sha256::digest(body)));
        let (mut parts, ()) = unsigned.body(()).map_err(|error| refuse(&error))?.into_parts();
        let signer = self.amazon.get_or_init(open).await;
        signer.sign(&mut parts, None).await.map_err(|error| refuse(&with_causes(&error)))?;
        request.headers_mut().extend(parts.headers);
        Ok(())
    }
}
