//! After a 429 every job that uses the provider pauses, and then half as many calls run at once.
//! Each round of answers lets one more through, until the old width is back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::store::lock::lock;

#[derive(Default)]
pub(super) struct Throttle {
    state: Mutex<State>,
    line: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    paused_until: Option<Instant>,
    slowed: Option<Slowed>,
    /// Counts the cuts, so that calls which were refused together cut the width once.
    cuts: u64,
}

struct Slowed {
    width: usize,
    answers: usize,
    old_width: usize,
}

/// The right to have one call in flight.
pub(super) struct Turn {
    throttle: Arc<Throttle>,
    cuts: u64,
}

impl Throttle {
    pub async fn turn(self: &Arc<Self>) -> Turn {
        let _place = self.line.lock().await;
        loop {
            let freed = self.freed.notified();
            let pause = {
                let mut state = lock(&self.state);
                let pause = state.paused_until.filter(|until| *until > Instant::now());
                if pause.is_none()
                    && state.slowed.as_ref().is_none_or(|slowed| state.in_flight < slowed.width)
                {
                    state.in_flight += 1;
                    return Turn { throttle: Arc::clone(self), cuts: state.cuts };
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

impl Turn {
    /// Gives the new width, if this refusal has cut it.
    pub fn rate_limited(&self, pause: Duration) -> Option<usize> {
        let mut state = lock(&self.throttle.state);
        state.paused_until = state.paused_until.max(Some(Instant::now() + pause));
        if self.cuts != state.cuts {
            return None;
        }
        let old_width =
            state.slowed.as_ref().map_or(0, |slowed| slowed.old_width).max(state.in_flight);
        let width = (state.in_flight / 2).max(1);
        (state.slowed, state.cuts) =
            (Some(Slowed { width, answers: 0, old_width }), state.cuts + 1);
        Some(width)
    }

    /// Says whether this answer has ended the slowdown.
    pub fn answered(&self) -> bool {
        let mut state = lock(&self.throttle.state);
        let is_current = self.cuts == state.cuts;
        let Some(slowed) = state.slowed.as_mut().filter(|_| is_current) else { return false };
        slowed.answers += 1;
        if slowed.answers >= slowed.width {
            (slowed.width, slowed.answers) = (slowed.width + 1, 0);
            self.throttle.freed.notify_waiters();
        }
        state.slowed.take_if(|slowed| slowed.width > slowed.old_width).is_some()
    }
}

impl Drop for Turn {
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
            || std::iter::from_fn(|| throttle.turn().now_or_never()).take(8).collect::<Vec<_>>();
        let cuts: Vec<_> =
            round().iter().filter_map(|turn| turn.rate_limited(Duration::ZERO)).collect();
        assert_eq!(cuts, [4]);
        let answers = |turns: Vec<Turn>| (turns.len(), turns.iter().any(Turn::answered));
        assert_eq!(
            [(); 5].map(|()| answers(round())),
            [(4, false), (5, false), (6, false), (7, false), (8, true)]
        );
    }
}
