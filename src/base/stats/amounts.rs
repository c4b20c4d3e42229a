//! Intervals for what a task costs, and for the ratio of two arms' costs.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::half_width;

/// One arm's total as a multiple of the other's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ratio {
    pub times: f64,
    /// `None` for a single task.
    pub interval: Option<[f64; 2]>,
}

/// The 95% interval for the mean of amounts that cannot be negative.
pub fn interval(amounts: &[f64]) -> Option<[f64; 2]> {
    let (mean, half) = (amounts.mean(), half_of(amounts)?);
    Some([(mean - half).max(0.0), mean + half])
}

fn half_of(values: &[f64]) -> Option<f64> {
    (values.len() > 1).then(|| half_width(values.len() as f64, values.variance()))
}

/// `ours` and `theirs` are for the same tasks, in the same order. `None` if theirs cost nothing.
pub fn ratio(ours: &[f64], theirs: &[f64]) -> Option<Ratio> {
    let times = Some(ours.mean() / theirs.mean()).filter(|times| times.is_finite())?;
    // The delta method, on the logarithm so that the interval stays above zero.
    let residuals = Vec::from_iter(ours.iter().zip(theirs).map(|(a, b)| a - times * b));
    let factor = half_of(&residuals).map(|half| (half / ours.mean()).exp());
    let interval = factor.filter(|it| it.is_finite()).map(|it| [times / it, times * it]);
    Some(Ratio { times, interval })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_mostly_holds_the_true_ratio_of_skewed_costs() {
        let mut rng = fastrand::Rng::with_seed(3);
        let held = (0..1_000).filter(|_| {
            let sizes = Vec::from_iter((0..30).map(|_| 10_f64.powf(rng.f64())));
            let [ours, theirs] = [2.8, 1.0].map(|factor| {
                Vec::from_iter(sizes.iter().map(|size| factor * size * 4_f64.powf(rng.f64())))
            });
            let [low, high] = ratio(&ours, &theirs).unwrap().interval.unwrap();
            (low..high).contains(&2.8)
        });
        assert!((920..=975).contains(&held.count()));
    }

    #[test]
    fn what_costs_nothing_or_was_seen_once_has_no_interval() {
        assert!(ratio(&[1.0, 2.0], &[0.0, 0.0]).is_none() && interval(&[5.0]).is_none());
        assert!(ratio(&[0.0, 0.0], &[1.0, 2.0]).unwrap().interval.is_none());
    }
}
