//! How many rollouts a climb may take, and how many of them each step gets.

use super::state::Climb;

/// The rollouts that a screen takes at most, for all of a round's candidates.
const SCREEN: usize = 5;
/// The rollouts that a gate takes as a rule.
const GATE: usize = 8;
/// A search with fewer rollouts ends before it has tried to mend most causes.
const TIGHT: usize = 250;
/// A seed with a lower score has much to mend, and little that an edit could break.
const WEAK_SEED: f64 = 0.45;
/// The most rollouts that are kept for holding the result against the seed.
pub const LAST_CHECK: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rounds: Option<usize>,
    /// `None` ties the rollouts to the number of tasks: two for each, and two more for each that the seed fails.
    pub rollouts: Option<usize>,
    /// How many rounds may be under way at once.
    pub window: usize,
    /// How many pairs of proposers a round has.
    pub k: usize,
}

impl Limits {
    /// The most tasks that a cheaper candidate is tried on.
    pub const MOST_SAVING_TASKS: usize = 60;

    /// The most rollouts of a search for a cheaper harness, where nothing else limits it.
    pub fn most_for_saving(tasks: usize) -> usize {
        200 + 10 * tasks.min(Self::MOST_SAVING_TASKS)
    }

    /// The most rollouts that learning from so many tasks takes, where nothing else limits it.
    pub fn most_for(tasks: usize, k: usize) -> usize {
        tasks * (2 + 2 * k)
    }

    fn all(&self, climb: &Climb) -> usize {
        let (tasks, (tried, failed)) = (climb.learn.len() + climb.gate.len(), climb.seed_failures);
        self.rollouts.unwrap_or_else(|| {
            // However few fail, one round must fit.
            let for_failures = (2 * self.k * tasks * failed).div_ceil(tried.max(1));
            (2 * tasks + for_failures.max(self.probes() + 1)).min(Self::most_for(tasks, self.k))
                + climb.lost
        })
    }

    /// The rollouts of a round's proposers and its composer.
    pub fn probes(&self) -> usize {
        2 * self.k + 1
    }

    /// Whether rollouts gain more in further rounds than in long gates. A gate of few tasks is short already.
    pub fn has_short_gates(&self, climb: &Climb) -> bool {
        has_weak_seed(climb) && self.all(climb) < TIGHT && climb.gate.len() >= GATE
    }

    fn usual_gate(&self, climb: &Climb) -> usize {
        if self.has_short_gates(climb) { GATE / 2 } else { GATE }
    }

    /// The rollouts that are neither spent, nor promised to a round that is under way.
    pub fn left(&self, climb: &Climb) -> usize {
        let gate = self.usual_gate(climb);
        let promised = climb.pending.iter().map(|aim| aim.rollouts + gate).sum::<usize>();
        self.all(climb).saturating_sub(climb.rollouts.saturating_add(promised))
    }

    /// The rollouts that may go into looking for failures, so that a round still fits.
    pub fn spare(&self, climb: &Climb) -> usize {
        match climb.begun() == 0 {
            true => self.left(climb).saturating_sub(self.probes()),
            false => self.left(climb).saturating_sub(self.least_round(climb)),
        }
    }

    fn least_round(&self, climb: &Climb) -> usize {
        // The gates of the last rounds often take half of this. A strong seed has more to lose.
        let last_check = match has_weak_seed(climb) {
            true => (2 * LAST_CHECK).min(self.all(climb) / 7),
            false => (3 * LAST_CHECK).min(self.all(climb) / 4),
        };
        self.probes() + 2 + self.usual_gate(climb).min(climb.gate.len()) + last_check
    }

    /// The rollouts for the probes and the screen of one more round, if it fits. The first is begun with whatever is left.
    pub fn for_round(&self, climb: &Climb) -> Option<usize> {
        let (left, is_first) = (self.left(climb), climb.begun() == 0);
        let fits = left >= if is_first { self.probes() } else { self.least_round(climb) };
        fits.then(|| self.probes() + SCREEN.min((left - self.probes()) / 2))
    }
}

fn has_weak_seed(climb: &Climb) -> bool {
    climb.seed_scores < WEAK_SEED * climb.seed_failures.0 as f64
}
