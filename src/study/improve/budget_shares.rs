//! How `improve` shares its limits between learning and the verdict.

use crate::base::stats::LEAST_DIFFERING;

/// Estimates are widened by this, since running out during the verdict costs it.
pub const MARGIN: f64 = 1.25;
/// The least that a round costs under a cap, in rollouts, with its improver calls.
const LEAST_ROUND: f64 = 10.0;
/// The verdict's share of a limit, unless it needs more to be one at all. It also gets what learning leaves.
const VERDICT_SHARE: f64 = 0.3;
/// The part of a cap's share for learning that goes to rollouts. The rest is for the improver.
const ROLLOUTS_SHARE: f64 = 0.7;

#[derive(Debug, PartialEq)]
pub struct Shares {
    pub sealed_tasks: usize,
    pub learning_rollouts: usize,
}

/// `rollouts` is how many the limit allows, `pair` how many one sealed task takes, and `least_round` how
/// many one round does. The error is how many the limit would have to allow.
pub fn of_count(rollouts: f64, sealed: usize, pair: f64, least_round: f64) -> Result<Shares, f64> {
    let least = sealed.min(LEAST_DIFFERING);
    let needed = least as f64 * pair + least_round;
    if rollouts < needed {
        return Err(needed);
    }
    let sealed_tasks = ((VERDICT_SHARE * rollouts / pair) as usize).clamp(least, sealed);
    Ok(Shares { sealed_tasks, learning_rollouts: (rollouts - sealed_tasks as f64 * pair) as usize })
}

/// The same for a cap that covers so many scored rollouts.
pub fn of_cap(rollouts: f64, sealed: usize, pair: f64) -> Result<Shares, f64> {
    let shares = of_count(rollouts, sealed, MARGIN * pair, LEAST_ROUND)?;
    Ok(Shares {
        learning_rollouts: (ROLLOUTS_SHARE * shares.learning_rollouts as f64) as usize,
        ..shares
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_gets_its_share_but_never_less_than_it_takes_or_more_than_there_is() {
        let shares =
            |sealed_tasks, learning_rollouts| Ok(Shares { sealed_tasks, learning_rollouts });
        assert_eq!(of_count(300.0, 60, 2.0, 4.0), shares(45, 210));
        assert_eq!(of_count(300.0, 10, 2.0, 4.0), shares(10, 280));
        assert_eq!(of_count(16.0, 60, 2.0, 4.0), shares(6, 4));
        assert_eq!(of_count(15.0, 60, 2.0, 4.0), Err(16.0));
        assert_eq!(of_cap(f64::INFINITY, 60, 2.0).unwrap().sealed_tasks, 60);
    }
}
