//! Whether one arm is better than another, from the difference between their scores on each task.

pub mod amounts;
pub mod betting;
pub mod margin;
mod power;
mod sign_flip;
#[cfg(test)]
mod simulations;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub use self::power::{reach, to_settle};
use self::sign_flip::TIE;

pub const LEVEL: f64 = 0.05;
/// The part of `LEVEL` that a verdict which may end early spends on doing so.
const EARLY_LEVEL: f64 = 2.0 / betting::DECISIVE;
/// With fewer tasks that differ between the arms, no p-value can be below `LEVEL`.
pub const LEAST_DIFFERING: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Conclusion {
    Better,
    Worse,
    Unclear,
}

/// A comparison of two arms on the same tasks. The difference and its interval are in points out of 100.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paired {
    pub difference: f64,
    pub interval: [f64; 2],
    pub p: f64,
    pub wins: usize,
    pub ties: usize,
    pub losses: usize,
    pub verdict: Conclusion,
    /// How many tasks only one arm could finish.
    #[serde(default)]
    pub one_arm_only: usize,
    /// The p-value with each of those counted as a loss for the arm that leads.
    #[serde(default)]
    pub p_with_losses: Option<f64>,
    /// What the p-values must be below.
    #[serde(default = "usual_level")]
    pub level: f64,
}

fn usual_level() -> f64 {
    LEVEL
}

impl Paired {
    /// Compares two arms by the difference of their scores on each task, from -1 to 1.
    pub fn of(differences: &[f64]) -> Option<Self> {
        if differences.is_empty() {
            return None;
        }
        let differing: Vec<_> = differences.iter().copied().filter(|gap| gap.abs() > TIE).collect();
        let total = differing.iter().fold(0.0, |sum, gap| sum + gap);
        let p = sign_flip::p(&differing);
        let verdict = match p < LEVEL {
            true if total > 0.0 => Conclusion::Better,
            true => Conclusion::Worse,
            false => Conclusion::Unclear,
        };
        let [low, high] = interval(differences);
        // If the test cannot rule out a difference of zero, the interval must include zero.
        let interval = match verdict {
            Conclusion::Unclear => [low.min(0.0), high.max(0.0)],
            _ => [low, high],
        };
        let wins = differing.iter().filter(|gap| **gap > 0.0).count();
        Some(Self {
            difference: 100.0 * total / differences.len() as f64,
            interval: interval.map(|end| 100.0 * end),
            p,
            wins,
            ties: differences.len() - differing.len(),
            losses: differing.len() - wins,
            verdict,
            one_arm_only: 0,
            p_with_losses: None,
            level: LEVEL,
        })
    }

    /// Like [`Self::of`], for differences in a fixed order that were to end where [`betting::stop`] says.
    pub fn of_sequence(differences: &[f64]) -> Option<Self> {
        let whole = Self::of(differences)?;
        let evidence = betting::for_either(differences).last()?;
        Some(match evidence >= betting::DECISIVE {
            true => Self {
                p: 2.0 / evidence,
                interval: betting::interval(differences).map(|end| 100.0 * end),
                verdict: if whole.difference > 0.0 {
                    Conclusion::Better
                } else {
                    Conclusion::Worse
                },
                level: EARLY_LEVEL,
                ..whole
            },
            false => Self { level: LEVEL - EARLY_LEVEL, ..whole }.settled(),
        })
    }

    /// Lets a verdict stand only if it does with each task that one arm alone finished as a whole loss.
    /// `others` are the differences on the other tasks.
    pub fn with_losses(self, others: &[f64], one_arm_only: usize) -> Self {
        if one_arm_only == 0 {
            return self;
        }
        let lead = self.difference.signum();
        let worst = Self::of(&[others, &vec![-lead; one_arm_only]].concat());
        let p = worst.filter(|worst| worst.difference * lead > 0.0).map_or(1.0, |worst| worst.p);
        Self { one_arm_only, p_with_losses: Some(p), ..self }.settled()
    }

    /// Divides the level by the number of looks at these tasks, as each is a chance of a lucky result.
    pub fn at_look(self, number: usize) -> Self {
        Self { level: self.level / number as f64, ..self }.settled()
    }

    /// Whether the scores alone would have given a verdict.
    pub fn is_withheld(&self) -> bool {
        self.verdict == Conclusion::Unclear && self.p < LEVEL
    }

    fn settled(self) -> Self {
        if self.p.max(self.p_with_losses.unwrap_or(0.0)) < self.level {
            return self;
        }
        let [low, high] = self.interval;
        Self { verdict: Conclusion::Unclear, interval: [low.min(0.0), high.max(0.0)], ..self }
    }
}

struct Moments {
    count: f64,
    mean: f64,
    variance: f64,
}

/// The moments with one whole win and one whole loss added, after Bonett and Price (2012). Those stand for the
/// rare task that a sample may lack, and keep the interval wide when all tasks tie.
fn padded(differences: &[f64]) -> Moments {
    let padded = || differences.iter().chain(&[1.0, -1.0]);
    let count = padded().count() as f64;
    let mean = padded().sum::<f64>() / count;
    let variance = padded().map(|gap| (gap - mean).powi(2)).sum::<f64>() / (count - 1.0);
    Moments { count, mean, variance }
}

fn interval(differences: &[f64]) -> [f64; 2] {
    let Moments { count, mean, variance } = padded(differences);
    let half = half_width(count, variance);
    [(mean - half).max(-1.0), (mean + half).min(1.0)]
}

/// Half the width of the 95% interval for a mean of two or more values.
fn half_width(count: f64, variance: f64) -> f64 {
    let t = StudentsT::new(0.0, 1.0, count - 1.0).expect("there are at least two values");
    t.inverse_cdf(1.0 - LEVEL / 2.0) * (variance / count).sqrt()
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0u32, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_six_differing_tasks_to_say_anything() {
        let verdict = |gap: f64, count| {
            Paired::of(&[vec![gap; count], vec![0.0; 10]].concat()).unwrap().verdict
        };
        assert_eq!(verdict(1.0, LEAST_DIFFERING - 1), Conclusion::Unclear);
        assert_eq!(verdict(1.0, LEAST_DIFFERING), Conclusion::Better);
        assert_eq!(verdict(-0.1, LEAST_DIFFERING), Conclusion::Worse);
        assert_eq!(Paired::of(&[1.0; 5]).unwrap().interval, [0.0, 100.0]);
    }

    #[test]
    fn tasks_that_one_arm_could_not_finish_count_against_either_claim() {
        for (gap, claim) in [(1.0, Conclusion::Better), (-1.0, Conclusion::Worse)] {
            let verdict = |wins, lost| {
                Paired::of(&vec![gap; wins]).unwrap().with_losses(&vec![gap; wins], lost).verdict
            };
            assert_eq!([verdict(7, 0), verdict(9, 1)], [claim; 2]);
            assert_eq!([verdict(7, 1), verdict(7, 8), verdict(6, 40)], [Conclusion::Unclear; 3]);
        }
    }

    #[test]
    fn faults_that_hide_one_arms_failures_make_no_difference_between_equal_arms() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut plain, mut guarded) = (0, 0);
        for _ in 0..200 {
            let tasks = (0..40).map(|_| (rng.bool(), rng.bool(), rng.f64() < 0.9));
            let (lost, kept): (Vec<_>, Vec<_>) =
                tasks.partition(|(passes, _, is_hit)| !passes && *is_hit);
            let gaps = Vec::from_iter(
                kept.iter().map(|(ours, theirs, _)| f64::from(*ours) - f64::from(*theirs)),
            );
            let paired = Paired::of(&gaps).unwrap();
            plain += usize::from(paired.verdict != Conclusion::Unclear);
            guarded +=
                usize::from(paired.with_losses(&gaps, lost.len()).verdict != Conclusion::Unclear);
        }
        assert!(plain > 100 && guarded <= 10, "{plain} and {guarded} of 200");
    }

    #[test]
    fn a_later_look_needs_more_evidence() {
        let verdict = |wins, look| Paired::of(&vec![1.0; wins]).unwrap().at_look(look).verdict;
        assert_eq!([verdict(6, 1), verdict(7, 3), verdict(8, 4)], [Conclusion::Better; 3]);
        assert_eq!([verdict(6, 2), verdict(7, 4)], [Conclusion::Unclear; 2]);
    }

    #[test]
    fn ties_leave_the_interval_wide() {
        for (tasks, least) in [(1, 100.0), (5, 50.0), (20, 13.0), (100, 2.7)] {
            let Paired { interval: [low, high], p, ties, .. } =
                Paired::of(&vec![0.0; tasks]).unwrap();
            assert!(low <= -least && high >= least, "{tasks}: {low} to {high}");
            assert_eq!((p, ties), (1.0, tasks));
        }
    }
}
