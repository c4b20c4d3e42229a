//! After a 429 every job that uses the provider pauses, and then half as many calls run at once.
//! Each round of answers lets one more through, until as many run at once as before.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::base::store::lock::lock;

#[derive(Default)]
pub(super) struct Throttle {
    state: Mutex<State>,
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    paused_until: Option<Instant>,
    slowdown: Option<Slowdown>,
    /// How often the width was cut, so that calls which were refused together cut it only once.
    cuts: u64,
}

struct Slowdown {
    /// How many calls may run at once.
    width: usize,
    answers: usize,
    old_width: usize,
}

/// The right to have one call in flight.
pub(super) struct Permit {
    throttle: Arc<Throttle>,
    cuts: u64,
}

impl Throttle {
    pub async fn permit(self: &Arc<Self>) -> Permit {
        let _place = self.queue.lock().await;
        loop {
            let freed = self.freed.notified();
            let pause = {
                let mut state = lock(&self.state);
                let pause = state.paused_until.filter(|until| *until > Instant::now());
                let width = state.slowdown.as_ref().map_or(usize::MAX, |slowdown| slowdown.width);
                if pause.is_none() && state.in_flight < width {
                    state.in_flight += 1;
                    return Permit { throttle: Arc::clone(self), cuts: state.cuts };
                }
                pause
            };
            match pause {
                Some(until) => tokio::time::sleep_until(until).await,
                None => freed.await,
            }
        }
    }
}

impl Permit {
    /// Pauses all calls after a 429. Gives the new number of calls at once, if this refusal has cut it.
    pub fn rate_limited(&self, pause: Duration) -> Option<usize> {
        let mut state = lock(&self.throttle.state);
        state.paused_until = state.paused_until.max(Some(Instant::now() + pause));
        if self.cuts != state.cuts {
            return None;
        }
        let old_width =
            state.slowdown.as_ref().map_or(0, |slowdown| slowdown.old_width).max(state.in_flight);
        let width = (state.in_flight / 2).max(1);
        state.slowdown = Some(Slowdown { width, answers: 0, old_width });
        state.cuts += 1;
        Some(width)
    }

    /// Counts an answer, and says whether it has ended the slowdown.
    pub fn answered(&self) -> bool {
        let mut state = lock(&self.throttle.state);
        let is_current = self.cuts == state.cuts;
        let Some(slowdown) = state.slowdown.as_mut().filter(|_| is_current) else { return false };
        slowdown.answers += 1;
        if slowdown.answers >= slowdown.width {
            (slowdown.width, slowdown.answers) = (slowdown.width + 1, 0);
            self.throttle.freed.notify_waiters();
        }
        state.slowdown.take_if(|slowdown| slowdown.width > slowdown.old_width).is_some()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        lock(&self.throttle.state).in_flight -= 1;
        self.throttle.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn one_burst_of_refusals_halves_the_width_and_answers_restore_it() {
        let throttle = Arc::new(Throttle::default());
        let round =
            || std::iter::from_fn(|| throttle.permit().now_or_never()).take(8).collect::<Vec<_>>();
        let cuts: Vec<_> =
            round().iter().filter_map(|permit| permit.rate_limited(Duration::ZERO)).collect();
        assert_eq!(cuts, [4]);
        let answers = |permits: Vec<Permit>| (permits.len(), permits.iter().any(Permit::answered));
        let rounds = [(); 5].map(|()| answers(round()));
        assert_eq!(rounds, [(4, false), (5, false), (6, false), (7, false), (8, true)]);
    }
}
