//! Requests to providers: their connections and throttles.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{RequestBuilder, Url};
use tokio::sync::OnceCell;

use super::account::Account;
use super::logins::Logins;

use super::request::Request;
use super::throttle::Throttle;
use super::upstream_error::UpstreamError;
use crate::base::error::{Error, Result, with_causes};
use crate::base::store::hash::Key;
use crate::base::store::lock::lock;

use crate::gateway::model::Model;

/// The most that is held in memory: a whole reply, or one line of a stream.
const MAX_HELD_BYTES: usize = 32 << 20;
/// The longest silence on a connection. A thinking model may be silent for minutes.
const READ_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Default)]
pub(super) struct Upstream {
    /// The client for plain HTTP on this machine, which needs no certificates and must bypass any proxy.
    local: OnceCell<reqwest::Client>,
    remote: OnceCell<reqwest::Client>,
    logins: Logins,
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

    pub fn throttle(&self, model: &Model) -> Arc<Throttle> {
        Arc::clone(lock(&self.throttles).entry(model.address()).or_default())
    }

    /// Builds the HTTP request, with its credential.
    pub async fn build(&self, account: &Account, request: &Request) -> Result<RequestBuilder> {
        let model = &account.model;
        let post = self.client(&request.url).await?.post(request.url.clone());
        let mut builder = post.headers(request.headers.clone()).json(&request.body);
        if model.provider == "opencode-go" || request.url.host_str() == Some("opencode.ai") {
            let session =
                Key::of([account.payer.job.clone(), std::process::id().to_string()]).finish();
            builder = builder.header("x-opencode-session", session);
        }
        let (client, built) = builder.build_split();
        let mut built = built.map_err(|error| Error::fatal(with_causes(&error.without_url())))?;
        self.logins.authorize(&mut built, model).await?;
        Ok(RequestBuilder::from_parts(client, built).headers(model.headers.clone()))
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
