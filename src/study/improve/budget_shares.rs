//! How `improve` shares a cap between learning and the evaluation.

use crate::base::error::Result;
use crate::base::stats::LEAST_DIFFERING;

/// Estimates are widened by this, since running out during the evaluation costs the verdict.
pub const MARGIN: f64 = 1.25;
/// The price of refining a task and distilling, in rollouts, until a task has been priced.
const FIRST_GUESS: f64 = 10.0;
/// The evaluation gets at most this share of the cap, unless it needs more to give a verdict at all.
const EVALUATION_SHARE: f64 = 0.5;
/// The survey's share of what the cap leaves for learning.
const SURVEY_SHARE: f64 = 0.25;

#[derive(Debug, PartialEq)]
pub struct Shares {
    pub test_tasks: usize,
    pub base_runs: usize,
}

/// `rollouts` is how many scored rollouts the cap still covers, and `pair` how many one held-out
/// task takes. The error is how many it would have to cover.
pub fn share(rollouts: f64, test_tasks: usize, pair: f64) -> Result<Shares, f64> {
    let (each, least) = (MARGIN * pair, test_tasks.min(LEAST_DIFFERING));
    let needed = least as f64 * each + FIRST_GUESS;
    if rollouts < needed {
        return Err(needed);
    }
    let for_evaluation = (EVALUATION_SHARE * rollouts).min(rollouts - FIRST_GUESS);
    let test_tasks = ((for_evaluation / each) as usize).clamp(least, test_tasks);
    let for_learning = rollouts - test_tasks as f64 * each;
    let base_runs = (SURVEY_SHARE * for_learning).min(for_learning - FIRST_GUESS) as usize;
    Ok(Shares { test_tasks, base_runs })
}

/// How many of the `test_tasks` still fit beside one refinement, once prices are better known.
pub fn refit(rollouts: f64, test_tasks: usize, pair: f64) -> usize {
    let fitting = ((rollouts - FIRST_GUESS) / (MARGIN * pair)).round() as usize;
    fitting.clamp(test_tasks.min(LEAST_DIFFERING), test_tasks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_evaluation_shrinks_with_the_cap_but_never_below_a_verdict() {
        let test_tasks = |rollouts| share(rollouts, 12, 2.0).map(|shares| shares.test_tasks);
        assert_eq!(
            [f64::INFINITY, 60.0, 45.0, 25.0, 24.0].map(test_tasks),
            [Ok(12), Ok(12), Ok(9), Ok(6), Err(25.0)]
        );
        assert_eq!(share(25.0, 12, 2.0).unwrap().base_runs, 0);
        assert_eq!([f64::INFINITY, 30.0, 5.0].map(|rollouts| refit(rollouts, 12, 2.0)), [12, 8, 6]);
    }
}
