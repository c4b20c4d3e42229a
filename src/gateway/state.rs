//! The gateway's options, and the state that all its requests share.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;

use super::account::{Account, Accounts};
use super::budget::Budget;
use super::fitting::KnownNeeds;
use super::notice::Notice;
use super::search::Search;
use super::throttle::Permit;
use super::upstream::Upstream;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::lock::lock;
use crate::sandbox::{Network, Policy};

const DEFAULT_RETRIES: u32 = 6;
const DEFAULT_MAX_CALLS: u64 = 1_000;

type Observer = Box<dyn Fn(&str, Notice) + Send + Sync>;

pub struct Options {
    /// How often a failed call is tried again.
    pub retries: u32,
    /// The most model calls that one job may make.
    pub max_calls: u64,
    /// Whether jobs have a closed network, so that the provider must not browse for them.
    pub is_closed: bool,
    pub search: Option<Search>,
}

impl Options {
    pub fn new(settings: &Settings, policy: &Policy) -> Result<Self> {
        let retries = settings.parse("HARNESS2_PROVIDER_RETRIES")?;
        let max_calls = settings.parse("HARNESS2_MAX_CALLS")?;
        Ok(Self {
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            max_calls: max_calls.map_or(DEFAULT_MAX_CALLS, NonZeroU64::get),
            is_closed: matches!(policy.network, Network::Filtered | Network::Model),
            search: Search::new(settings, policy)?,
        })
    }
}

pub(super) struct GatewayState {
    pub upstream: Upstream,
    pub needs: KnownNeeds,
    pub accounts: Accounts,
    pub budget: Arc<Budget>,
    pub options: Options,
    pub observer: Observer,
}

impl GatewayState {
    /// The account whose token a request presents. Each wire format has its own header for that.
    pub fn account(&self, headers: &HeaderMap) -> Option<Arc<Account>> {
        let presented = ["authorization", "x-api-key", "x-goog-api-key"].into_iter();
        let mut tokens = presented.filter_map(|name| headers.get(name)?.to_str().ok());
        let accounts = lock(&self.accounts);
        tokens.find_map(|token| accounts.get(token.trim_start_matches("Bearer ")).cloned())
    }

    pub fn notify(&self, account: &Account, notice: Notice) {
        (self.observer)(&account.payer.job, notice);
    }

    pub fn slow_down(&self, account: &Account, permit: &Permit, pause: Duration) {
        if let Some(width) = permit.rate_limited(pause) {
            self.notify(account, Notice::Slowed { model: account.model.name.clone(), width });
        }
    }
}
