//! The gateway carries all model traffic. A job gets a token, never the key, so that retries,
//! metering and telling faults from results are written once, for every agent program.

mod account;
mod exchange;
mod meter;
mod relay;
mod upstream;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use self::account::Account;
use self::upstream::Upstream;
use crate::error::{At, Error, Result};
use crate::model::{Endpoint, Model, Spend};
use crate::sandbox;

const MAX_REQUEST_BYTES: usize = 64 << 20;

/// What the gateway reports as it happens.
pub enum Notice {
    Spent(Spend),
    Waiting {
        delay: Duration,
        why: String,
    },
    /// A model rejected an optional parameter, which later requests leave out.
    Dropped {
        model: String,
        parameter: &'static str,
    },
}

type Observer = Box<dyn Fn(&str, Notice) + Send + Sync>;

struct Shared {
    upstream: Upstream,
    accounts: Mutex<HashMap<String, Arc<Account>>>,
    retries: u32,
    observer: Observer,
}

pub struct Gateway {
    origin: String,
    shared: Arc<Shared>,
}

impl Gateway {
    /// `observer` gets each notice with the name of the job that it is about.
    pub async fn start(
        retries: u32,
        observer: impl Fn(&str, Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
        let origin = format!("http://{}", listener.local_addr().at("127.0.0.1")?);
        let shared = Shared {
            upstream: Upstream::default(),
            accounts: Mutex::default(),
            retries,
            observer: Box::new(observer),
        };
        let shared = Arc::new(shared);
        let routes = Router::new()
            .route("/v1/{*path}", post(exchange::handle))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(Arc::clone(&shared));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { origin, shared })
    }

    pub fn lease(&self, job: &str, model: &Model) -> Result<Lease> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret)
            .map_err(|error| Error::fatal(format!("no random numbers: {error}")))?;
        let endpoint = Endpoint {
            origin: self.origin.clone(),
            token: format!("h2-{}", hex::encode(secret)),
            provider: model.provider.clone(),
            id: model.id.clone(),
            wire: model.wire,
            context_tokens: model.context_tokens,
            output_tokens: model.output_tokens,
        };
        let account = Arc::new(Account::new(job, model.clone()));
        lock(&self.shared.accounts).insert(endpoint.token.clone(), Arc::clone(&account));
        Ok(Lease { endpoint, account, shared: Arc::clone(&self.shared) })
    }
}

/// One job's use of one model. Dropping it ends the token and any call in flight.
pub struct Lease {
    pub endpoint: Endpoint,
    account: Arc<Account>,
    shared: Arc<Shared>,
}

impl Lease {
    /// Resolves when the job should be ended: at a fault, or at its deadline. The time that the
    /// provider's failures cost it does not count.
    pub async fn over(&self, deadline: Duration) {
        tokio::select! {
            () = self.account.closed.cancelled() => {}
            () = sandbox::after_awake(deadline, || self.account.time_lost()) => {}
        }
    }

    pub fn spend(&self) -> Spend {
        self.account.spend()
    }

    /// Why this job's result must not be kept, whatever its agent says.
    pub fn fault(&self) -> Option<Error> {
        self.account.fault()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.shared.accounts).remove(&self.endpoint.token);
        self.account.closed.cancel();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
