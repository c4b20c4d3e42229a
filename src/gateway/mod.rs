//! The gateway carries all model traffic. A job gets a token, never the key, so that retries,
//! metering and telling faults from results are written once, for every agent program.

mod account;
mod bounds;
mod exchange;
mod filter;
mod meter;
mod proxy;
mod rebuff;
mod relay;
mod request;
mod search;
mod throttle;
mod upstream;
mod watchdog;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::HeaderMap;
use axum::routing::post;
use axum::serve::ListenerExt;
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, UnixListener};

use self::account::Account;
pub use self::bounds::USUAL_OUTPUT_LIMIT;
pub use self::filter::{is_link_local, parse_host};
pub use self::proxy::Proxy;
pub use self::search::Search;
use self::throttle::Turn;
use self::upstream::Upstream;
use self::watchdog::Watchdog;
use crate::budget::{Budget, Payer, Role};
use crate::error::{At, Error, Result};
use crate::model::{Endpoint, Model, Spend};
use crate::sandbox::{self, Network, Policy};
use crate::settings::Settings;
use crate::store::lock::lock;
use crate::text;
use crate::trajectory::Outcome;

const DEFAULT_RETRIES: u32 = 6;
const DEFAULT_MAX_CALLS: u64 = 1_000;
pub const MAX_REQUEST_BYTES: usize = 64 << 20;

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
    /// A request lost the parts whose cost or reach has no bound.
    RemovedExtras,
    Slowed {
        model: String,
        width: usize,
    },
    Recovered {
        model: String,
    },
}

impl Notice {
    /// In words for the user.
    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Spent(_) => return None,
            Self::Waiting { delay, why } => format!("{why}; asking again in {:.1} s", delay.as_secs_f64()),
            Self::Dropped { model, parameter } => {
                format!("warning: `{model}` does not take the parameter for {parameter}, so it runs without")
            }
            Self::RemovedExtras => "warning: under a cap or a closed network, requests go without provider-run tools and dearer tiers".to_owned(),
            Self::Slowed { model, width } => {
                format!("`{model}` is rate-limited: down to {} at once", text::count(*width, "call"))
            }
            Self::Recovered { model } => format!("`{model}` is back at full speed"),
        })
    }
}

type Observer = Box<dyn Fn(&str, Notice) + Send + Sync>;

pub struct Options {
    /// Of one call.
    pub retries: u32,
    /// Of one job.
    pub max_calls: u64,
    /// Jobs have a closed network, so the provider must not browse for them.
    pub is_closed: bool,
    pub search: Option<Search>,
}

impl Options {
    pub fn new(settings: &Settings, policy: &Policy) -> Result<Self> {
        Ok(Self {
            retries: settings.parse("HARNESS2_PROVIDER_RETRIES")?.unwrap_or(DEFAULT_RETRIES),
            max_calls: settings
                .parse("HARNESS2_MAX_CALLS")?
                .map_or(DEFAULT_MAX_CALLS, std::num::NonZeroU64::get),
            is_closed: policy.network != Network::Open,
            search: Search::new(settings, policy)?,
        })
    }
}

struct Shared {
    upstream: Upstream,
    accounts: Mutex<HashMap<String, Arc<Account>>>,
    budget: Arc<Budget>,
    options: Options,
    observer: Observer,
}

impl Shared {
    /// Each wire format has its own header for a key.
    fn account(&self, headers: &HeaderMap) -> Option<Arc<Account>> {
        let presented = ["authorization", "x-api-key", "x-goog-api-key"].into_iter();
        let mut tokens = presented.filter_map(|name| headers.get(name)?.to_str().ok());
        tokens.find_map(|token| {
            lock(&self.accounts).get(token.trim_start_matches("Bearer ")).cloned()
        })
    }

    fn tell(&self, account: &Account, notice: Notice) {
        (self.observer)(&account.payer.job, notice);
    }

    fn slow_down(&self, account: &Account, turn: &Turn, pause: Duration) {
        if let Some(width) = turn.rate_limited(pause) {
            self.tell(account, Notice::Slowed { model: account.model.name.clone(), width });
        }
    }
}

#[derive(Clone)]
pub struct Gateway {
    /// On loopback.
    pub port: u16,
    routes: Router,
    shared: Arc<Shared>,
}

impl Gateway {
    /// `observer` gets each notice with the name of the job that it is about.
    pub async fn start(
        options: Options,
        budget: Arc<Budget>,
        observer: impl Fn(&str, Notice) + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.at("127.0.0.1")?;
        let port = listener.local_addr().at("127.0.0.1")?.port();
        let (upstream, accounts) = (Upstream::default(), Mutex::default());
        let shared =
            Arc::new(Shared { upstream, accounts, budget, options, observer: Box::new(observer) });
        let routes = Router::new()
            .route("/v1/{*path}", post(exchange::handle))
            .route("/search", post(search::handle))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(Arc::clone(&shared));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes.clone()).into_future());
        Ok(Self { port, routes, shared })
    }

    /// For jobs in a network of their own.
    pub fn also_serve(&self, listener: UnixListener) {
        tokio::spawn(axum::serve(listener, self.routes.clone()).into_future());
    }

    /// When each job last sent a request or got a part of an answer.
    pub fn traffic(&self) -> HashMap<String, Instant> {
        let accounts: Vec<_> = lock(&self.shared.accounts).values().cloned().collect();
        accounts
            .iter()
            .filter_map(|account| Some((account.payer.job.clone(), account.latest_traffic()?)))
            .collect()
    }

    pub fn can_search(&self) -> bool {
        self.shared.options.search.is_some()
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
        };
        let payer = Payer { job: job.to_owned(), role, model: model.name.clone() };
        let watchdog = Watchdog::new(self.shared.options.max_calls);
        let account = Arc::new(Account::new(payer, model.clone(), endpoint.clone(), watchdog));
        lock(&self.shared.accounts).insert(endpoint.token.clone(), Arc::clone(&account));
        Ok(Lease { endpoint, account, shared: Arc::clone(&self.shared) })
    }
}

pub fn new_token() -> Result<String> {
    let mut secret = [0; 24];
    getrandom::fill(&mut secret)
        .map_err(|error| Error::fatal(format!("no random numbers: {error}")))?;
    Ok(format!("h2-{}", hex::encode(secret)))
}

/// Compares hashes, so that the time taken tells nothing of the key.
pub fn presents(headers: &HeaderMap, key: &str) -> bool {
    let presented = headers.get("authorization").map_or(&[][..], |value| value.as_bytes());
    Sha256::digest(presented) == Sha256::digest(format!("Bearer {key}"))
}

/// One job's use of one model. Dropping it ends the token and any call in flight.
pub struct Lease {
    pub endpoint: Endpoint,
    account: Arc<Account>,
    shared: Arc<Shared>,
}

impl Lease {
    /// Resolves when the job should be ended: at a fault, in a loop, or at its deadline. The time
    /// that it waited for the budget or lost to the provider's failures does not count.
    pub async fn over(&self, deadline: Duration) {
        tokio::select! {
            () = self.account.closed.cancelled() => {}
            () = sandbox::after_awake(deadline, || self.account.time_lost()) => {}
        }
    }

    pub fn spend(&self) -> Spend {
        self.account.spend()
    }

    /// How the job ended, if it was the watchdog that ended it.
    pub fn ending(&self) -> Option<Outcome> {
        self.account.ending()
    }

    /// Refuses any request after a reply that was cut off. Most programs would ask again and again.
    pub fn end_at_cutoff(&self) {
        self.account.end_at_cutoff();
    }

    /// Whether an output limit has cut off any reply.
    pub fn saw_cutoff(&self) -> bool {
        self.account.saw_cutoff()
    }

    /// Why a job that an output limit ended is not to blame, if that limit was of our choosing.
    pub fn cutoff_fault(&self) -> Option<Error> {
        self.account.cutoff_fault()
    }

    /// For a job whose result does not rest on the calls that failed.
    pub fn forgive(&self) {
        self.account.forgive();
    }

    /// Why this job's result must not be kept, whatever its agent says.
    pub fn fault(&self) -> Option<Error> {
        self.account.fault()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.shared.accounts).remove(&self.endpoint.token);
        self.account.close();
    }
}
