//! What one job has spent, and whether its calls met a fault. The gateway writes it, and a lease reads it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::output_limit::Lowered;
use super::replay::Replay;
use super::request::Request;
use super::transcript::Exchange;
use super::watchdog::Watchdog;
use crate::base::error::Error;
use crate::base::store::lock::lock;
use crate::formats::trajectory::Outcome;
use crate::gateway::budget::{Amount, Payer, Reservation};
use crate::gateway::model::Wire;
use crate::gateway::model::{Endpoint, Model, Spend};
use crate::gateway::translate::Memory;
use crate::sandbox;

/// The accounts of the running jobs, by token.
pub(super) type Accounts = Arc<Mutex<HashMap<String, Arc<Account>>>>;

pub(super) struct Account {
    pub payer: Payer,
    pub model: Arc<Model>,
    pub endpoint: Endpoint,
    /// The replies that later requests need, if those are translated.
    pub memory: Arc<Memory>,
    /// Cancelled when the job ends, or meets a fault that it cannot get past.
    pub closed: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watchdog: Watchdog,
    /// Each call so far, with its reservation while it is in flight.
    calls: Vec<(Spend, Option<Reservation>)>,
    /// Why the watchdog ended the job.
    ending: Option<Outcome>,
    /// The limit that cut off a reply, if it was the gateway that chose it.
    cut_at: Option<Lowered>,
    saw_cutoff: bool,
    replay: Replay,
    exchange: Exchange,
    /// How the gateway has changed the job's requests.
    changes: BTreeSet<String>,
    ends_at_cutoff: bool,
    is_offline: bool,
    fault: Option<Error>,
    /// A failure that was left to the agent to retry. The next answer clears it.
    last_failure: Option<Error>,
    failures_in_a_row: u32,
    searches: u32,
    clock: Clock,
}

/// A call's wait for the provider, which ends when this is dropped.
pub(super) struct Wait(Arc<Account>);

impl Drop for Wait {
    fn drop(&mut self) {
        lock(&self.0.state).clock.end_wait(Instant::now());
    }
}

impl Account {
    pub fn is_offline(&self) -> bool {
        lock(&self.state).is_offline
    }

    /// Ends the job if this request shows that it loops. `turn` hashes its latest turn.
    pub fn watch(&self, turn: u64) {
        let mut state = lock(&self.state);
        let new_turn = state.last_failure.is_none().then_some(turn);
        let cutoff = (state.saw_cutoff && state.ends_at_cutoff).then_some(Outcome::OutputLimit);
        let ending = state.watchdog.check(new_turn).or(cutoff);
        if ending.is_some() {
            state.ending = state.ending.or(ending);
            self.closed.cancel();
        }
    }

    /// Counts one more search, and gives the job's number of searches.
    pub fn count_search(&self) -> u32 {
        let mut state = lock(&self.state);
        state.searches += 1;
        state.searches
    }

    pub fn note_cutoff(&self, lowered: Option<Lowered>) {
        let mut state = lock(&self.state);
        (state.saw_cutoff, state.cut_at) = (true, lowered.or(state.cut_at));
    }

    pub fn note_change(&self, change: String) {
        lock(&self.state).changes.insert(change);
    }

    pub fn remember_reply(&self, message: &Value) {
        let state = &mut *lock(&self.state);
        state.replay.remember(message);
        if self.model.wire == Wire::Chat || message["type"].is_string() {
            state.exchange.answered(message);
        }
    }

    pub fn note_request(&self, request: &Request) {
        lock(&self.state).exchange.asked(&request.body);
    }

    pub fn restore_opaque_fields(&self, request: &mut Request) {
        lock(&self.state).replay.restore(request);
    }

    /// Stops the job's clock for as long as `wait` takes.
    pub async fn without_counting<T>(&self, wait: impl Future<Output = T>) -> T {
        const TICK: Duration = Duration::from_millis(50);
        let (since, mut wait) = (Instant::now(), std::pin::pin!(wait));
        loop {
            let waited = tokio::time::timeout(TICK, &mut wait).await;
            self.exclude_time(since, Duration::ZERO);
            if let Ok(value) = waited {
                return value;
            }
        }
    }

    pub fn begin_wait(self: &Arc<Self>) -> Wait {
        lock(&self.state).clock.begin_wait(Instant::now());
        Wait(Arc::clone(self))
    }

    /// Notes a part of an answer that is more than a keep-alive.
    pub fn heard(&self) {
        lock(&self.state).clock.heard(Instant::now());
    }

    /// Starts the bill of a call that the provider has accepted, and gives its number.
    pub fn open_call(&self, reservation: Reservation) -> usize {
        let mut state = lock(&self.state);

        state.calls.push((Spend::of_call(Default::default(), None), Some(reservation)));
        state.calls.len() - 1
    }

    pub fn bill(&self, call: usize, spend: Spend, is_whole: bool) {
        let mut state = lock(&self.state);
        let (billed, reservation) = &mut state.calls[call];
        *billed = spend;
        reservation.iter_mut().for_each(|reservation| reservation.meter(spend, is_whole));
    }

    /// Lowers what a call that broke off counts for.
    pub fn bound(&self, call: usize, at_most: Amount) {
        lock(&self.state).calls[call]
            .1
            .iter_mut()
            .for_each(|reservation| reservation.bound(at_most));
    }

    pub fn settle(&self, call: usize) {
        let reservation = lock(&self.state).calls[call].1.take();
        drop(reservation);
    }

    /// Notes that the provider gave an answer, even if an error that is the agent's to deal with.
    pub fn answered(&self) {
        let mut state = lock(&self.state);
        (state.last_failure, state.failures_in_a_row) = (None, 0);
        state.clock.answered(Instant::now());
    }

    pub fn latest_traffic(&self) -> Option<Instant> {
        lock(&self.state).clock.latest_traffic
    }

    /// Notes a failure that the agent may retry. Gives the number of failures since the last answer.
    pub fn note_failure(&self, error: Error) -> u32 {
        let mut state = lock(&self.state);
        state.last_failure = Some(error);
        state.failures_in_a_row += 1;
        state.failures_in_a_row
    }

    pub fn fail(&self, error: Error) {
        lock(&self.state).fault.get_or_insert(error);
        self.closed.cancel();
    }

    /// Keeps the time from `since` until `wait` from now from counting towards the job's deadline.
    pub fn exclude_time(&self, since: Instant, wait: Duration) {
        lock(&self.state).clock.exclude(since, Instant::now() + wait);
    }
}

/// One job's use of one model. Dropping it ends the token and any call in flight.
pub struct Lease {
    pub endpoint: Endpoint,
    account: Arc<Account>,
    accounts: Accounts,
}

impl Lease {
    pub(super) fn new(
        payer: Payer,
        model: Model,
        endpoint: Endpoint,
        max_calls: u64,
        accounts: &Accounts,
    ) -> Self {
        let account = Arc::new(Account {
            payer,
            model: Arc::new(model),
            endpoint: endpoint.clone(),
            memory: Arc::default(),
            closed: CancellationToken::new(),
            state: Mutex::new(State { watchdog: Watchdog::new(max_calls), ..State::default() }),
        });
        lock(accounts).insert(endpoint.token.clone(), Arc::clone(&account));
        Self { endpoint, account, accounts: Arc::clone(accounts) }
    }

    /// Resolves when the job should be ended: at a fault, in a loop, or at its deadline. The time
    /// that it waited for the budget, or lost to the provider's failures and silence, does not count.
    pub async fn over(&self, deadline: Duration) {
        let state = || lock(&self.account.state);
        let extension = || state().clock.extension(deadline, Instant::now());
        tokio::select! {
        () = self.account.closed.cancelled() => {}
        () = sandbox::after_awake(deadline, extension) => state().clock.stop(),
        }
    }

    pub fn spend(&self) -> Spend {
        lock(&self.account.state).calls.iter().map(|(spend, _)| *spend).sum()
    }

    pub fn exchange(&self) -> Exchange {
        lock(&self.account.state).exchange.clone()
    }

    /// How the job ended, if it was the watchdog that ended it.
    pub fn ending(&self) -> Option<Outcome> {
        lock(&self.account.state).ending
    }

    /// Refuses any request after a reply that was cut off. Most programs would ask again and again.
    pub fn end_at_cutoff(&self) {
        lock(&self.account.state).ends_at_cutoff = true;
    }

    /// Lets neither the provider nor the search engine reach the web for the job.
    pub fn take_offline(&self) {
        lock(&self.account.state).is_offline = true;
    }

    /// Whether an output limit has cut off any reply.
    pub fn saw_cutoff(&self) -> bool {
        lock(&self.account.state).saw_cutoff
    }

    /// Why a job that an output limit ended is not to blame, if the gateway chose that limit.
    pub fn cutoff_fault(&self) -> Option<Error> {
        let Lowered { tokens, is_for_cap } = lock(&self.account.state).cut_at?;
        let why =
            format!("a reply reached {tokens} tokens, an output limit that the gateway chose");
        Some(Error::failed(why).hint(match is_for_cap {
            true => "run the same command with a higher cap".to_owned(),
            false => {
                format!("set {}_OUTPUT_TOKENS to the model's own limit", self.account.model.prefix)
            }
        }))
    }

    /// How the gateway has changed the job's requests, in words that follow "requests went".
    pub fn changes(&self) -> BTreeSet<String> {
        lock(&self.account.state).changes.clone()
    }

    /// Clears the job's faults, for a job whose result does not rest on the calls that failed.
    pub fn clear_faults(&self) {
        let mut state = lock(&self.account.state);
        (state.fault, state.last_failure) = (None, None);
        state.clock.forgive();
    }

    /// Why this job's result must not be kept, whatever its agent says.
    pub fn fault(&self) -> Option<Error> {
        let cutoff = self.cutoff_fault();
        let mut state = lock(&self.account.state);
        // A cap must not shape a result, even one that the agent went on to finish.
        let cut_by_cap = cutoff.filter(|_| state.cut_at.is_some_and(|limit| limit.is_for_cap));
        let silent = state.clock.blames_provider(Instant::now()).then(|| {
            let model = &self.account.model.name;
            Error::failed(format!("`{model}` gave no answer before the deadline"))
                .hint("if the model is only slow, raise --deadline or lower --jobs")
        });
        state.fault.clone().or_else(|| state.last_failure.clone()).or(silent).or(cut_by_cap)
    }
}

impl Drop for Lease {
    /// Settles the calls in flight now, since the process may not outlive the job.
    fn drop(&mut self) {
        lock(&self.accounts).remove(&self.endpoint.token);
        self.account.closed.cancel();
        let calls = lock(&self.account.state).calls.len();
        (0..calls).for_each(|call| self.account.settle(call));
    }
}
