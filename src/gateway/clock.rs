//! Which of a job's time is the agent's own. The rest does not count towards its deadline.

use std::time::{Duration, Instant};

/// A longer pause of the provider is silence, and a shorter one is the pace of its model.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Under a short deadline, a pause may be only one such part of it.
const PAUSES_IN_DEADLINE: u32 = 20;

#[derive(Default)]
pub(super) struct Clock {
    deadline: Option<Duration>,
    /// The time that was not the agent's, and the moment up to which that is counted.
    lost: Duration,
    lost_until: Option<Instant>,
    /// The part of `lost` in which the provider was silent.
    silence: Duration,
    waiting_calls: usize,
    /// When the provider last sent news, or a job that had no call open made one.
    pub latest_traffic: Option<Instant>,
    has_heard_back: bool,
    /// Whether a silence has not been followed by an answer.
    is_left_waiting: bool,
    has_stopped: bool,
}

impl Clock {
    /// Keeps the time from `since` to `until` from counting. Gives how much of it had counted so far.
    pub fn exclude(&mut self, since: Instant, until: Instant) -> Duration {
        let from = self.lost_until.map_or(since, |counted| counted.max(since));
        let more = until.saturating_duration_since(from);
        (self.lost, self.lost_until) = (self.lost + more, Some(until.max(from)));
        more
    }

    fn count_silence(&mut self, now: Instant) {
        let pause = self
            .deadline
            .map_or(LONGEST_PAUSE, |deadline| LONGEST_PAUSE.min(deadline / PAUSES_IN_DEADLINE));
        let since = self.latest_traffic.filter(|_| self.waiting_calls > 0 && !self.has_stopped);
        if let Some(since) = since.filter(|since| now - *since > pause) {
            let more = self.exclude(since, now);
            (self.silence, self.is_left_waiting) = (self.silence + more, true);
        }
    }

    pub fn begin_wait(&mut self, now: Instant) {
        if self.waiting_calls == 0 {
            self.latest_traffic = Some(now);
        }
        self.waiting_calls += 1;
    }

    pub fn end_wait(&mut self, now: Instant) {
        self.count_silence(now);
        self.waiting_calls -= 1;
    }

    pub fn heard(&mut self, now: Instant) {
        self.count_silence(now);
        (self.latest_traffic, self.has_heard_back) = (Some(now), true);
    }

    pub fn answered(&mut self, now: Instant) {
        self.heard(now);
        self.is_left_waiting = false;
    }

    /// By how much the deadline is put off. Silence puts it off by at most its own length, so that every job ends.
    pub fn extension(&mut self, deadline: Duration, now: Instant) -> Duration {
        self.deadline = Some(deadline);
        self.count_silence(now);
        self.lost - self.silence.saturating_sub(deadline)
    }

    /// Notes that the deadline has come. A pause that began just before it is no silence.
    pub fn stop(&mut self) {
        self.has_stopped = true;
    }

    /// Forgets the silence so far, for a job whose result does not rest on the calls that met it.
    pub fn forgive(&mut self) {
        *self = Self { has_stopped: true, waiting_calls: self.waiting_calls, ..Self::default() };
    }

    /// Whether the job ended because of the provider's silence: in it, or before it had had all its own time.
    pub fn blames_provider(&mut self, now: Instant) -> bool {
        self.count_silence(now);
        let was_cut =
            self.has_stopped && self.deadline.is_some_and(|deadline| self.silence > deadline);
        was_cut || self.is_left_waiting || (self.latest_traffic.is_some() && !self.has_heard_back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Duration = Duration::from_secs(100);

    /// A clock after calls that each took so many seconds to be answered, and the time by then.
    fn after_calls(seconds: &[u64]) -> (Clock, Instant) {
        let (mut clock, mut now) = (Clock::default(), Instant::now());
        clock.extension(DEADLINE, now);
        for seconds in seconds {
            clock.begin_wait(now);
            now += Duration::from_secs(*seconds);
            clock.answered(now);
            clock.end_wait(now);
        }
        (clock, now)
    }

    #[test]
    fn silence_puts_off_the_deadline_and_a_models_pace_does_not() {
        let (mut clock, now) = after_calls(&[2, 30, 4, 20]);
        assert_eq!(clock.extension(DEADLINE, now).as_secs(), 50);
        clock.stop();
        assert!(!clock.blames_provider(now));
    }

    #[test]
    fn a_deadline_that_silence_brought_on_is_the_providers() {
        let (mut clock, now) = after_calls(&[60, 60]);
        assert_eq!(clock.extension(DEADLINE, now), DEADLINE);
        assert!(!clock.blames_provider(now), "a job that finished has its result");
        clock.stop();
        assert!(clock.blames_provider(now));
    }

    #[test]
    fn an_agent_that_gives_up_on_a_silent_call_is_not_blamed() {
        let (mut clock, now) = after_calls(&[1]);
        clock.begin_wait(now);
        clock.end_wait(now + Duration::from_secs(30));
        assert!(clock.blames_provider(now + Duration::from_secs(31)));
    }
}
