//! Whether one arm is better than another, from the difference between their scores on each task.

mod power;
mod sign_flip;
#[cfg(test)]
mod simulations;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

pub use self::power::{reach, to_settle};
use self::sign_flip::TIE;

const LEVEL: f64 = 0.05;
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
        })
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
    let t = StudentsT::new(0.0, 1.0, count - 1.0).expect("there are at least three values");
    let half = t.inverse_cdf(1.0 - LEVEL / 2.0) * (variance / count).sqrt();
    [(mean - half).max(-1.0), (mean + half).min(1.0)]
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
    fn ties_leave_the_interval_wide() {
        for (tasks, least) in [(1, 100.0), (5, 50.0), (20, 13.0), (100, 2.7)] {
            let Paired { interval: [low, high], p, ties, .. } =
                Paired::of(&vec![0.0; tasks]).unwrap();
            assert!(low <= -least && high >= least, "{tasks}: {low} to {high}");
            assert_eq!((p, ties), (1.0, tasks));
        }
    }
}
