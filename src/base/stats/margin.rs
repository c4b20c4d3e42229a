//! Whether an arm is no worse than another by more than a margin, and whether it is cheaper.

use super::{LEVEL, betting};

/// The share of pass-or-fail tasks that is taken to differ by chance, for a forecast.
const CHANCE_DISAGREEMENT: f64 = 0.2;

/// The p-value against the mean of `gaps` being at most `mean`. Their order must have been fixed beforehand.
fn p_above(gaps: &[f64], mean: f64) -> f64 {
    // Evidence from the first tasks does not stand if all tasks together speak against it.
    let is_above = super::mean(gaps.iter().copied()).is_some_and(|seen| seen > mean);
    let evidence = betting::evidence(gaps.iter().copied(), mean).filter(|_| is_above);
    1.0 / evidence.fold(1.0, f64::max)
}

/// The p-value against being worse by `points` or more. Each gap is from -1 to 1.
pub fn p_no_worse(gaps: &[f64], points: f64) -> f64 {
    p_above(gaps, -points / 100.0)
}

/// The p-value against a typical task costing no less. Each pair has our cost, and then theirs.
pub fn p_cheaper(costs: &[[f64; 2]]) -> f64 {
    // A few very dear tasks can outweigh a saving on all the others.
    let is_less_in_all = costs.iter().map(|[ours, theirs]| theirs - ours).sum::<f64>() > 0.0;
    if is_less_in_all {
        p_above(&Vec::from_iter(costs.iter().map(|costs| saving(*costs))), 0.0)
    } else {
        1.0
    }
}

/// How much less the first cost is than the second, from -1 to 1.
pub fn saving([ours, theirs]: [f64; 2]) -> f64 {
    if ours == theirs { 0.0 } else { (theirs - ours) / (theirs + ours) }
}

/// How many tasks it takes to show that equal arms are within a margin.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Needed {
    /// If every task is a tie.
    pub at_least: usize,
    /// The median, if a fifth of them differ by chance.
    pub likely: usize,
}

pub fn tasks_for(points: f64) -> Needed {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut until_shown = |disagreement: f64| {
        let draws = std::iter::repeat_with(|| rng.f64()).take(1_000_000);
        let gaps = draws.map(|it| {
            f64::from(it < disagreement / 2.0) - f64::from(it > 1.0 - disagreement / 2.0)
        });
        betting::evidence(gaps, -points / 100.0).take_while(|it| *it <= 1.0 / LEVEL).count() + 1
    };
    let mut counts = [CHANCE_DISAGREEMENT; 201].map(&mut until_shown);
    counts.sort_unstable();
    Needed { at_least: until_shown(0.0), likely: counts[counts.len() / 2] }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::stats::{Conclusion, Paired};

    #[test]
    fn a_margin_takes_the_reference_numbers_of_tasks() {
        for (points, ties, median) in [(20.0, 21, 34.0), (10.0, 43, 128.0), (5.0, 89, 520.0)] {
            let Needed { at_least, likely } = tasks_for(points);
            assert!(at_least == ties && (likely as f64 / median - 1.0).abs() < 0.25, "{likely}");
            let p = |tasks: usize| p_no_worse(&vec![0.0; tasks], points);
            assert!(p(ties) < LEVEL && p(ties - 1) >= LEVEL);
        }
    }

    /// With `--nocapture`, it prints the figures of the docs.
    #[test]
    #[expect(clippy::print_stdout)]
    fn an_arm_that_is_worse_by_the_margin_is_seldom_called_no_worse() {
        let mut rng = fastrand::Rng::with_seed(2);
        for (tasks, points, theirs) in
            [(40, 20.0, 1.0), (40, 20.0, 0.6), (100, 10.0, 1.0), (100, 10.0, 0.8), (300, 5.0, 0.9)]
        {
            let mut passes = |chance: f64| f64::from(rng.f64() < chance);
            let called = (0..400).filter(|_| {
                let gaps = (0..tasks).map(|_| passes(theirs - points / 100.0) - passes(theirs));
                let gaps = Vec::from_iter(gaps);
                let is_better = || {
                    gaps.iter().sum::<f64>() > 0.0
                        && Paired::of(&gaps).unwrap().verdict == Conclusion::Better
                };
                p_no_worse(&gaps, points) < LEVEL || is_better()
            });
            let called = called.count();
            println!("{tasks} tasks, {points} points below {theirs}: {called} of 400");
            assert!(called <= 20);
        }
    }

    #[test]
    fn a_larger_bill_is_not_cheaper() {
        let halved = vec![[1.0, 2.0]; 45];
        assert!(
            p_cheaper(&halved) < LEVEL
                && p_cheaper(&[halved, vec![[20.0, 2.0]; 5]].concat()) == 1.0
        );
    }

    #[test]
    fn a_good_start_does_not_outweigh_a_bad_whole() {
        assert_eq!(p_no_worse(&[vec![0.0; 30], vec![-1.0; 30]].concat(), 20.0), 1.0);
    }
}
