//! Caps on money, tokens and time. A call reserves its worst case before it starts, so the calls in
//! flight can never take a run past its cap.

mod caps;
mod ledger;

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use self::caps::{Amount, Caps, Dollars, Seconds, TokenCount};
pub use self::ledger::{Bill, WorstCase};
use self::ledger::{Ledger, Line};
use crate::console;
use crate::error::{Error, Kind, Result};
use crate::model::{Spend, Tokens};
use crate::settings::Settings;
use crate::store::{FormatVersion, lock::lock};

/// Who a call is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Solver,
    Proposer,
    Composer,
    Selector,
    Reflector,
    Judge,
}

/// The job that a call belongs to.
#[derive(Clone)]
pub struct Payer {
    pub job: String,
    pub role: Role,
    pub model: String,
}

pub struct Budget {
    pub caps: Caps,
    state: Mutex<State>,
    /// Calls wait in order, or small ones would keep a large one out for ever.
    line: tokio::sync::Mutex<()>,
    freed: Notify,
}

struct State {
    ledger: Ledger,
    in_flight: usize,
    largest_need: Amount,
}

impl Budget {
    pub fn open(path: &Path, caps: Caps, settings: &Settings) -> Result<Arc<Self>> {
        let ledger = Ledger::open(path, settings)?;
        ledger.unpriced_models.iter().try_for_each(|model| caps.allow_unpriced(model))?;
        let state = Mutex::new(State { ledger, in_flight: 0, largest_need: Amount::default() });
        Ok(Arc::new(Self {
            caps,
            state,
            line: tokio::sync::Mutex::default(),
            freed: Notify::new(),
        }))
    }

    /// Waits while calls in flight may free the room. If none can, the cap is reached.
    pub async fn reserve(self: &Arc<Self>, payer: &Payer, worst: WorstCase) -> Result<Reservation> {
        if worst.usd.is_none() {
            self.caps.allow_unpriced(&payer.model)?;
        }
        let _turn = self.line.lock().await;
        loop {
            let freed = self.freed.notified();
            if let Some(call) = self.try_to_reserve(payer, worst)? {
                let (budget, model) = (Arc::clone(self), payer.model.clone());
                return Ok(Reservation {
                    budget,
                    call,
                    model,
                    usage: Spend::default(),
                    is_whole: true,
                });
            }
            freed.await;
        }
    }

    fn try_to_reserve(&self, payer: &Payer, mut worst: WorstCase) -> Result<Option<u64>> {
        let State { ledger, in_flight, largest_need } = &mut *lock(&self.state);
        ledger.exclusively(|ledger| {
            // A provider may bill more than a request shows. So a model's first call goes alone,
            // and no later one reserves less than such a call took.
            let overrun = ledger.overruns.get(&payer.model).copied();
            let need = worst.amount().max(overrun.unwrap_or_default());
            (worst.input, worst.usd) = (need.tokens - worst.output, worst.usd.map(|_| need.usd));
            *largest_need = largest_need.max(need);
            let taken = ledger.settled() + ledger.reserved();
            let passed = self.caps.passed_by(taken + need);
            if *in_flight > 0
                && (passed.is_some() || (overrun.is_none() && self.caps.limits_spend()))
            {
                return Ok(None);
            }
            if let Some(passed) = passed {
                let (show, flag) = (passed.show, passed.flag);
                let message = format!(
                    "the run has used {} of its cap of {}, and its next call may take up to {}",
                    show(taken),
                    passed.cap,
                    show(need)
                );
                return Err(Error::new(Kind::OutOfMoney, message)
                    .hint(format!("run the same command with a higher {flag}")));
            }
            let call = reserve_in(ledger, payer, worst)?;
            *in_flight += 1;
            Ok(Some(call))
        })
    }

    /// For a job whose calls do not pass the gateway: it may start while any room is left.
    pub fn require_room(&self) -> Result<()> {
        let taken = lock(&self.state)
            .ledger
            .exclusively(|ledger| Ok(ledger.settled() + ledger.reserved()))?;
        self.caps.passed_by(taken + Amount { usd: 1e-6, tokens: 1 }).map_or(Ok(()), |passed| {
            let message =
                format!("the run has used {} of its cap of {}", (passed.show)(taken), passed.cap);
            Err(Error::new(Kind::OutOfMoney, message)
                .hint(format!("run the same command with a higher {}", passed.flag)))
        })
    }

    /// Books what such a job says that it has spent.
    pub fn book(&self, payer: &Payer, usage: Spend) -> Result<()> {
        let worst =
            WorstCase { input: usage.tokens.input, output: usage.tokens.output, usd: usage.usd() };
        lock(&self.state).ledger.exclusively(|ledger| {
            let call = reserve_in(ledger, payer, worst)?;
            ledger.append(&Line::Settled { call, usage, is_whole: true })
        })
    }

    /// Whether this much more could be spent, with room left for the last call's reservation.
    pub fn could_cover(&self, more: Amount) -> bool {
        let state = lock(&self.state);
        self.caps.passed_by(state.ledger.settled() + state.largest_need + more).is_none()
    }

    /// How many times `price` could still be paid, with the same room left.
    pub fn covers(&self, price: Amount) -> f64 {
        let ledger = &lock(&self.state).ledger;
        self.caps.covers(ledger.settled() + ledger.reserved() + ledger.largest_reservation, price)
    }

    pub fn bill(&self) -> Bill {
        lock(&self.state).ledger.bill()
    }
}

fn reserve_in(ledger: &mut Ledger, payer: &Payer, worst: WorstCase) -> Result<u64> {
    // Within the integers that every JSON reader keeps exact.
    let (call, Payer { job, role, model }) = (fastrand::u64(..1 << 53), payer.clone());
    ledger
        .append(&Line::Reserved { format_version: FormatVersion, call, job, role, model, worst })
        .map(|()| call)
}

/// Room held for one call, and settled when dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    call: u64,
    model: String,
    usage: Spend,
    is_whole: bool,
}

impl Reservation {
    /// From here on the call counts at its worst case, until its usage comes whole.
    pub fn sending(&mut self) {
        self.meter(Spend::of_call(Tokens::default(), None), false);
    }

    pub fn meter(&mut self, usage: Spend, is_whole: bool) {
        (self.usage, self.is_whole) = (usage, is_whole);
    }

    /// The provider never took the call on.
    pub fn release(mut self) {
        self.meter(Spend::default(), true);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let State { ledger, in_flight, .. } = &mut *lock(&self.budget.state);
        let has_overrun = |ledger: &Ledger| {
            ledger.overruns.get(&self.model).is_some_and(|overrun| overrun.tokens > 0)
        };
        let had_overrun = has_overrun(ledger);
        // If this cannot be written the call stays reserved, which errs on the safe side.
        let line = Line::Settled { call: self.call, usage: self.usage, is_whole: self.is_whole };
        ledger.exclusively(|ledger| ledger.append(&line)).ok();
        if self.budget.caps.limits_spend() && has_overrun(ledger) && !had_overrun {
            console::warn(format!(
                "`{}` billed more than its request allowed for ({}), so every call now reserves that much",
                self.model, self.usage
            ));
        }
        *in_flight -= 1;
        self.budget.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const WORST: WorstCase = WorstCase { input: 30, output: 10, usd: Some(0.4) };

    fn payer() -> Payer {
        Payer { job: "j".into(), role: Role::Solver, model: "a/b".into() }
    }

    fn open(dir: &tempfile::TempDir, usd: f64) -> Arc<Budget> {
        let caps = Caps { usd: Some(usd), ..Caps::default() };
        Budget::open(&dir.path().join("spend.jsonl"), caps, &Settings::default()).unwrap()
    }

    fn try_now(budget: &Arc<Budget>) -> Option<Result<Reservation>> {
        budget.reserve(&payer(), WORST).now_or_never()
    }

    fn pay(mut reservation: Reservation, usd: f64) {
        reservation
            .meter(Spend::of_call(Tokens { input: 1, ..Tokens::default() }, Some(usd)), true);
    }

    #[test]
    fn calls_in_flight_count_and_may_free_the_room() {
        let dir = tempfile::tempdir().unwrap();
        let budget = open(&dir, 1.0);
        let first = try_now(&budget).unwrap().unwrap();
        assert!(try_now(&budget).is_none(), "the first call goes alone");
        pay(first, 0.1);
        let (a, mut b) = (try_now(&budget).unwrap().unwrap(), try_now(&budget).unwrap().unwrap());
        assert!(try_now(&budget).is_none());
        a.release();
        pay(try_now(&budget).unwrap().unwrap(), 0.4);
        b.sending();
        drop(b);
        let stop = try_now(&budget).unwrap().err().unwrap();
        assert_eq!(
            stop.message,
            "the run has used $0.90 of its cap of $1.00, and its next call may take up to $0.40"
        );
        assert_eq!((budget.bill().unmetered_calls, budget.bill().total.known_usd), (1, 0.5));
    }

    #[test]
    fn another_process_sees_a_call_that_was_never_settled_and_skips_half_a_line() {
        let dir = tempfile::tempdir().unwrap();
        let (running, judging) = (open(&dir, 1.0), open(&dir, 1.0));
        std::mem::forget(try_now(&running));
        let mut file =
            std::fs::File::options().append(true).open(dir.path().join("spend.jsonl")).unwrap();
        std::io::Write::write_all(&mut file, br#"{"type":"sett"#).unwrap();
        pay(try_now(&judging).unwrap().unwrap(), 0.3);
        assert_eq!(try_now(&open(&dir, 1.0)).unwrap().err().unwrap().kind, Kind::OutOfMoney);
        assert!(try_now(&open(&dir, 1.1)).unwrap().is_ok());
    }

    #[test]
    fn no_order_of_calls_passes_the_cap_or_leaves_much_of_it() {
        for seed in 0..50 {
            let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
            let (budget, mut flying, mut paid) = (open(&dir, 4.0), Vec::new(), 0.0);
            loop {
                match if flying.is_empty() || random.bool() { try_now(&budget) } else { None } {
                    Some(Ok(reservation)) => flying.push(reservation),
                    Some(Err(_)) => break,
                    None => {
                        let usd = 0.4 * random.f64();
                        paid += usd;
                        pay(flying.swap_remove(random.usize(..flying.len())), usd);
                    }
                }
            }
            assert!(flying.is_empty() && (3.6..=4.0).contains(&paid), "seed {seed}: {paid}");
        }
    }
}
