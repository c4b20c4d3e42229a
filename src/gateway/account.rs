//! What one job has spent, and whether its traffic was sound.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::watchdog::Watchdog;
use crate::budget::{Payer, Reservation};
use crate::error::Error;
use crate::model::{Endpoint, Model, Spend};
use crate::store::lock::lock;
use crate::trajectory::Outcome;
use crate::translate::Memory;

/// A job that ends after this much silence ran out of time through the provider's fault.
const HUNG: Duration = Duration::from_secs(300);

pub(super) struct Account {
    pub payer: Payer,
    pub model: Model,
    pub endpoint: Endpoint,
    /// For requests that need translating.
    pub memory: Arc<Memory>,
    /// Cancelled when the job ends, or meets a fault that it cannot get past.
    pub closed: CancellationToken,
    state: Mutex<State>,
    watchdog: Mutex<Watchdog>,
}

#[derive(Default)]
struct State {
    /// Each call so far, with its reservation while it is in flight.
    calls: Vec<(Spend, Option<Reservation>)>,
    /// Why the watchdog ended the job.
    ending: Option<Outcome>,
    /// The output limit that the gateway chose for its latest request.
    own_limit: Option<u64>,
    saw_cutoff: bool,
    ends_at_cutoff: bool,
    fault: Option<Error>,
    /// A failure that the agent was left to retry. An answer after it shows that it did.
    setback: Option<Error>,
    setbacks_in_a_row: u32,
    /// When the provider was last heard from, while it owes an answer.
    silent_since: Option<Instant>,
    heard_back: bool,
    answered_at: Option<Instant>,
    searches: u32,
    lost: Duration,
    lost_until: Option<Instant>,
}

impl Account {
    pub fn new(payer: Payer, model: Model, endpoint: Endpoint, watchdog: Watchdog) -> Self {
        let (closed, state) = (CancellationToken::new(), Mutex::default());
        Self {
            payer,
            model,
            endpoint,
            memory: Arc::default(),
            closed,
            state,
            watchdog: Mutex::new(watchdog),
        }
    }

    /// Ends the job if this request shows that it loops. `turn` hashes its latest turn.
    pub fn watch(&self, turn: u64) {
        let mut state = lock(&self.state);
        let ending = lock(&self.watchdog).sees(state.setback.is_none().then_some(turn));
        let ending =
            ending.or((state.saw_cutoff && state.ends_at_cutoff).then_some(Outcome::OutputLimit));
        if ending.is_some() {
            state.ending = state.ending.or(ending);
            self.closed.cancel();
        }
    }

    /// Counts one more, and gives their number.
    pub fn searched(&self) -> u32 {
        let mut state = lock(&self.state);
        state.searches += 1;
        state.searches
    }

    pub fn limited_to(&self, tokens: Option<u64>) {
        lock(&self.state).own_limit = tokens;
    }

    pub fn end_at_cutoff(&self) {
        lock(&self.state).ends_at_cutoff = true;
    }

    pub fn cut_off(&self) {
        lock(&self.state).saw_cutoff = true;
    }

    pub fn saw_cutoff(&self) -> bool {
        lock(&self.state).saw_cutoff
    }

    pub fn cutoff_fault(&self) -> Option<Error> {
        let limit = lock(&self.state).own_limit.filter(|_| self.model.output_tokens.is_none())?;
        let message =
            format!("a reply reached {limit} tokens, an output limit that the gateway chose");
        Some(
            Error::failed(message)
                .hint(format!("set {}_OUTPUT_TOKENS to the model's own limit", self.model.prefix)),
        )
    }

    pub fn ending(&self) -> Option<Outcome> {
        lock(&self.state).ending
    }

    /// Stops the job's clock for as long as `wait` takes.
    pub async fn uncharged<T>(&self, wait: impl Future<Output = T>) -> T {
        const TICK: Duration = Duration::from_millis(50);
        let (since, mut wait) = (Instant::now(), std::pin::pin!(wait));
        loop {
            let waited = tokio::time::timeout(TICK, &mut wait).await;
            self.refund(since, Duration::ZERO);
            if let Ok(value) = waited {
                return value;
            }
        }
    }

    pub fn ask(&self) {
        lock(&self.state).silent_since = Some(Instant::now());
    }

    /// Starts the bill of a call that the provider has accepted, and gives its number.
    pub fn open_call(&self, reservation: Reservation) -> usize {
        let mut state = lock(&self.state);
        state.heard_back = true;
        state.calls.push((Spend::of_call(Default::default(), None), Some(reservation)));
        state.calls.len() - 1
    }

    pub fn bill(&self, call: usize, spend: Spend, is_whole: bool) {
        let mut state = lock(&self.state);
        let (billed, reservation) = &mut state.calls[call];
        *billed = spend;
        reservation.iter_mut().for_each(|reservation| reservation.meter(spend, is_whole));
        state.silent_since = Some(Instant::now());
    }

    pub fn settle(&self, call: usize) {
        let reservation = lock(&self.state).calls[call].1.take();
        drop(reservation);
    }

    /// Ends the calls in flight, and settles them now: the process may not outlive the job.
    pub fn close(&self) {
        self.closed.cancel();
        let calls = lock(&self.state).calls.len();
        (0..calls).for_each(|call| self.settle(call));
    }

    /// The provider gave an answer that is the agent's to deal with.
    pub fn answered(&self) {
        let mut state = lock(&self.state);
        (state.setback, state.setbacks_in_a_row) = (None, 0);
        (state.silent_since, state.heard_back, state.answered_at) =
            (None, true, Some(Instant::now()));
    }

    pub fn latest_traffic(&self) -> Option<Instant> {
        let state = lock(&self.state);
        state.silent_since.or(state.answered_at)
    }

    /// Gives the number of setbacks since the last answer.
    pub fn set_back(&self, error: Error) -> u32 {
        let mut state = lock(&self.state);
        state.setback = Some(error);
        state.setbacks_in_a_row += 1;
        state.setbacks_in_a_row
    }

    pub fn forgive(&self) {
        let mut state = lock(&self.state);
        (state.fault, state.setback, state.silent_since) = (None, None, None);
    }

    pub fn fail(&self, error: Error) {
        lock(&self.state).fault.get_or_insert(error);
        self.closed.cancel();
    }

    /// Gives the job back the time from `since` until `wait` from now.
    pub fn refund(&self, since: Instant, wait: Duration) {
        let mut state = lock(&self.state);
        let until = Instant::now() + wait;
        let from = state.lost_until.map_or(since, |counted| counted.max(since));
        state.lost += until.saturating_duration_since(from);
        state.lost_until = Some(until.max(from));
    }

    pub fn time_lost(&self) -> Duration {
        lock(&self.state).lost
    }

    pub fn spend(&self) -> Spend {
        lock(&self.state).calls.iter().map(|(spend, _)| *spend).sum()
    }

    pub fn fault(&self) -> Option<Error> {
        let state = lock(&self.state);
        let hung =
            state.silent_since.is_some_and(|since| !state.heard_back || since.elapsed() > HUNG);
        let silent = hung.then(|| {
            Error::failed(format!("`{}` gave no answer before the deadline", self.model.name))
                .hint("if the model is only slow, raise --deadline or lower --jobs")
        });
        state.fault.clone().or_else(|| state.setback.clone()).or(silent)
    }
}
