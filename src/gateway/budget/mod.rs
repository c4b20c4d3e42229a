//! Caps on money, tokens and time. A call reserves its worst case before it starts, so the calls in
//! flight can never take a run past its cap.

mod caps;
mod ledger;

use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

pub use self::caps::{Amount, Caps, Dollars, Seconds, TokenCount};
pub use self::ledger::{Bill, Payer, Role, WorstCase};
use self::ledger::{Ledger, Line};
use crate::base::console;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::FormatVersion;
use crate::base::store::lock::lock;
use crate::gateway::model::{Spend, Tokens};

pub struct Budget {
    pub caps: Caps,
    state: Mutex<State>,
    /// Calls wait in order, or small ones would keep a large one out for ever.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
}

struct State {
    ledger: Ledger,
    in_flight: usize,
    largest_need: Amount,
    /// The part of the caps that is held back for a later step of the command.
    reserve: Amount,
}

impl Budget {
    pub fn open(path: &Path, caps: Caps, settings: &Settings) -> Result<Arc<Self>> {
        let ledger = Ledger::open(path, settings)?;
        ledger.unpriced_models.iter().try_for_each(|model| caps.require_no_dollar_cap(model))?;
        let zero = Amount::default();
        let state = Mutex::new(State { ledger, in_flight: 0, largest_need: zero, reserve: zero });
        Ok(Arc::new(Self { caps, state, queue: Default::default(), freed: Notify::new() }))
    }

    /// Keeps `reserve` of the caps from being spent, in place of any earlier reserve.
    pub fn hold_back(&self, reserve: Amount) {
        lock(&self.state).reserve = reserve;
    }

    /// The caps that hold now: the user's, less the reserve.
    pub fn usable_caps(&self) -> Caps {
        self.caps.less(lock(&self.state).reserve)
    }

    /// Reserves a call's worst case, waiting for calls in flight to free room. Fails at the cap.
    pub async fn reserve(self: &Arc<Self>, payer: &Payer, worst: WorstCase) -> Result<Reservation> {
        if worst.usd.is_none() {
            self.caps.require_no_dollar_cap(&payer.model)?;
        }
        let _turn = self.queue.lock().await;
        loop {
            let freed = self.freed.notified();
            if let Some(call) = self.try_to_reserve(payer, worst)? {
                let (budget, model) = (Arc::clone(self), payer.model.clone());
                let usage = Spend::default();
                return Ok(Reservation {
                    budget,
                    call,
                    model,
                    usage,
                    is_whole: true,
                    at_most: None,
                });
            }
            freed.await;
        }
    }

    fn try_to_reserve(&self, payer: &Payer, mut worst: WorstCase) -> Result<Option<u64>> {
        let State { ledger, in_flight, largest_need, reserve } = &mut *lock(&self.state);
        ledger.exclusively(|ledger| {
            // A provider may bill more than a request shows. So a model's first call goes alone,
            // and later ones reserve at least as much as any call that overran.
            let overrun = ledger.overruns.get(&payer.model).copied();
            let need = worst.amount().max(overrun.unwrap_or_default());
            (worst.input, worst.usd) = (need.tokens - worst.output, worst.usd.map(|_| need.usd));
            *largest_need = largest_need.max(need);
            let taken = ledger.taken();
            let passed = self.caps.less(*reserve).passed_by(taken + need);
            let must_go_alone = overrun.is_none() && self.caps.limits_spend();
            if *in_flight > 0 && (passed.is_some() || must_go_alone) {
                return Ok(None);
            }
            if let Some(passed) = passed {
                return Err(passed.error(taken, Some(need)));
            }
            let call = reserve_in(ledger, payer, worst)?;
            *in_flight += 1;
            Ok(Some(call))
        })
    }

    /// Lets a job whose calls do not pass the gateway start while any room is left.
    pub fn require_room(&self) -> Result<()> {
        let taken = lock(&self.state).ledger.exclusively(|ledger| Ok(ledger.taken()))?;
        let passed = self.usable_caps().passed_by(taken + Amount { usd: 1e-6, tokens: 1 });
        passed.map_or(Ok(()), |passed| Err(passed.error(taken, None)))
    }

    /// Books what a job that bypasses the gateway says that it has spent.
    pub fn book(&self, payer: &Payer, usage: Spend) -> Result<()> {
        let worst =
            WorstCase { input: usage.tokens.input, output: usage.tokens.output, usd: usage.usd() };
        lock(&self.state).ledger.exclusively(|ledger| {
            let call = reserve_in(ledger, payer, worst)?;
            ledger.append(&Line::Settled { call, usage, is_whole: true, at_most: None })
        })
    }

    /// Whether this much more could be spent, with room left for the last call's reservation.
    pub fn could_cover(&self, more: Amount) -> bool {
        let state = lock(&self.state);
        let total = state.ledger.settled() + state.largest_need + more;
        self.caps.less(state.reserve).passed_by(total).is_none()
    }

    /// Whether a call could start once those in flight have cost nothing.
    pub fn has_room_for(&self, call: Amount) -> bool {
        let state = lock(&self.state);
        self.caps.less(state.reserve).allow(state.ledger.settled() + call)
    }

    /// How many times `price` could still be paid, with room left for the last call's reservation.
    pub fn covers(&self, price: Amount) -> f64 {
        let State { ledger, reserve, .. } = &*lock(&self.state);
        let taken = ledger.taken() + ledger.largest_reservation;
        self.caps.less(*reserve).covers(taken, price)
    }

    pub fn bill(&self) -> Bill {
        lock(&self.state).ledger.bill()
    }
}

fn reserve_in(ledger: &mut Ledger, payer: &Payer, worst: WorstCase) -> Result<u64> {
    // The call's id stays within the integers that every JSON reader keeps exact.
    let (call, Payer { job, role, model }) = (fastrand::u64(..1 << 53), payer.clone());
    let line = Line::Reserved { format_version: FormatVersion, call, job, role, model, worst };
    ledger.append(&line).map(|()| call)
}

/// Room held for one call, and settled when dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    call: u64,
    model: String,
    usage: Spend,
    is_whole: bool,
    at_most: Option<Amount>,
}

impl Reservation {
    /// From here on the call counts at its worst case, until its usage comes whole.
    pub fn sending(&mut self) {
        self.meter(Spend::of_call(Tokens::default(), None), false);
    }

    pub fn meter(&mut self, usage: Spend, is_whole: bool) {
        (self.usage, self.is_whole) = (usage, is_whole);
    }

    /// Lowers what the call counts for if its usage never comes whole.
    pub fn bound(&mut self, at_most: Amount) {
        self.at_most = Some(at_most);
    }

    /// Frees the room of a call that the provider never took on.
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
        let line = Line::Settled {
            call: self.call,
            usage: self.usage,
            is_whole: self.is_whole,
            at_most: self.at_most,
        };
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
    use crate::base::error::Kind;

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
    fn a_reserve_cannot_be_spent_until_it_is_released() {
        let dir = tempfile::tempdir().unwrap();
        let budget = open(&dir, 1.0);
        budget.hold_back(Amount { usd: 0.7, tokens: 0 });
        assert_eq!(try_now(&budget).unwrap().err().unwrap().kind, Kind::OutOfMoney);
        budget.hold_back(Amount::default());
        assert!(try_now(&budget).unwrap().is_ok());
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
