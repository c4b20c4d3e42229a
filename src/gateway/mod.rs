//! The gateway carries all model traffic. A job gets a token, never the key, so that retries,
//! metering and telling faults from results are written once, for every agent program.

mod account;
mod addresses;
mod amendments;
mod bounds;
pub mod bridge;
pub mod budget;
mod chat_stream;
mod clock;
mod dialects;
mod exchange;
mod filter;
mod fitting;
mod logins;
mod meter;
pub mod model;
mod notice;
mod ollama;
mod output_limit;
mod proxy;
mod relay;
mod replay;
mod request;
mod search;
mod state;
mod throttle;
mod transcript;
pub mod translate;
mod upstream;
mod upstream_error;
mod watchdog;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderMap;
use axum::routing::post;
use axum::serve::ListenerExt;
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, UnixListener};

pub use self::account::Lease;
pub use self::addresses::is_link_local;
use self::budget::{Budget, Payer, Role};
pub use self::filter::{parse_allowed_host, parse_host};
use self::model::{Endpoint, Model};
pub use self::notice::Notice;
pub use self::output_limit::USUAL_OUTPUT_LIMIT;
pub use self::proxy::Proxy;
use self::state::GatewayState;
pub use self::state::Options;
pub use self::transcript::Exchange;
use self::upstream::Upstream;
use crate::base::error::{At, Error, Result};
use crate::base::store::lock::lock;

pub const MAX_REQUEST_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Gateway {
    /// The gateway's port on loopback.
    pub port: u16,
    routes: Router,
    state: Arc<GatewayState>,
}

impl Gateway {
    /// Starts serving. `observer` gets each notice with the name of the job that it is about.
    pub async fn start(
        options: Options,
        budget: Arc<Budget>,
        observer: impl Fn(&str, Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
        let port = listener.local_addr().at("127.0.0.1")?.port();
        let state = Arc::new(GatewayState {
            upstream: Upstream::default(),
            needs: Default::default(),
            accounts: Arc::default(),
            budget,
            options,
            observer: Box::new(observer),
        });
        let routes = Router::new()
            .route("/v1/{*path}", post(exchange::handle_call))
            .route("/search", post(exchange::handle_search))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(Arc::clone(&state));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes.clone()).into_future());
        Ok(Self { port, routes, state })
    }

    /// Also serves on a Unix socket, for jobs in a network of their own.
    pub fn also_serve(&self, listener: UnixListener) {
        tokio::spawn(axum::serve(listener, self.routes.clone()).into_future());
    }

    /// When each job last sent a request or got a part of an answer.
    pub fn traffic(&self) -> HashMap<String, Instant> {
        let accounts: Vec<_> = lock(&self.state.accounts).values().cloned().collect();
        accounts
            .iter()
            .filter_map(|account| Some((account.payer.job.clone(), account.latest_traffic()?)))
            .collect()
    }

    /// The context that an Ollama server gives the model, if the user has set none.
    pub async fn served_context(&self, model: &Model) -> Option<u32> {
        if model.provider != "ollama" || model.context_tokens.is_some() {
            return None;
        }
        ollama::context(&self.state.upstream, model).await
    }

    pub fn can_search(&self) -> bool {
        self.state.options.search.is_some()
    }

    pub fn lease(&self, job: &str, role: Role, model: &Model) -> Result<Lease> {
        let endpoint = Endpoint {
            origin: format!("http://127.0.0.1:{}", self.port),
            token: new_token()?,
            provider: model.provider.clone(),
            id: model.id.clone(),
            wire: model.wire,
            context_tokens: model.context_tokens,
            output_tokens: model.output_tokens,
            abilities: model.abilities,
        };
        let payer = Payer { job: job.to_owned(), role, model: model.name.clone() };
        let max_calls = self.state.options.max_calls;
        Ok(Lease::new(payer, model.clone(), endpoint, max_calls, &self.state.accounts))
    }
}

pub fn new_token() -> Result<String> {
    let mut secret = [0; 24];
    getrandom::fill(&mut secret)
        .map_err(|error| Error::fatal(format!("no random numbers: {error}")))?;
    Ok(format!("h2-{}", hex::encode(secret)))
}

/// Whether a request has `key` as its bearer token.
pub fn presents(headers: &HeaderMap, key: &str) -> bool {
    let presented = headers.get("authorization").map_or(&[][..], |value| value.as_bytes());
    is_token(presented, &format!("Bearer {key}"))
}

/// Hashes are compared, so that timing reveals nothing.
pub fn is_token(presented: &[u8], token: &str) -> bool {
    Sha256::digest(presented) == Sha256::digest(token)
}
