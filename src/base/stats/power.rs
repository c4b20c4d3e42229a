//! Rough answers to "how many tasks does it take?", at a power of 80%.

use super::sign_flip::TIE;
use super::{LEAST_DIFFERING, padded};

/// The size of a gain, in standard errors, that a two-sided test at 5% finds with a power of 80%.
const STANDARD_ERRORS: f64 = 2.8;
/// The share of pass-or-fail tasks on which two tries differ by chance.
const CHANCE_DISAGREEMENT: f64 = 0.4;
/// The least gain for which the number of further tasks is estimated.
const LEAST_GAIN: f64 = 0.05;

/// The least gain in points that so many pass-or-fail tasks are likely to show.
fn detectable(tasks: usize) -> Option<usize> {
    let is_likely = |points: &usize| {
        let (gain, tasks) = (*points as f64 / 100.0, tasks as f64);
        let variance = gain + CHANCE_DISAGREEMENT * (1.0 - gain) - gain * gain;
        let least_wins = LEAST_DIFFERING as f64 + 2.0 * (1.0 - gain).sqrt();
        gain >= STANDARD_ERRORS * (variance / tasks).sqrt() && gain * tasks >= least_wins
    };
    (1..=100).find(is_likely)
}

/// What an evaluation on so many tasks can show, as a sentence or two.
pub fn reach(tasks: usize) -> String {
    const COARSE: usize = 30;
    match detectable(tasks) {
        None => format!(
            "That is too few: a verdict takes at least {LEAST_DIFFERING}, so this one will be `unclear` whatever the harness does."
        ),
        Some(points) if points > COARSE => format!(
            "That is too few for a small gain: if each is scored pass or fail, the pass rate must \
             rise by about {points} points. Showing a rise of 20 takes about {} tasks.",
            (1..)
                .find(|tasks| detectable(*tasks).is_some_and(|points| points <= 20))
                .unwrap_or_default()
        ),
        Some(points) => format!(
            "If each is scored pass or fail, that is likely to show a rise in the pass rate of \
             about {points} points or more."
        ),
    }
}

/// How many more tasks would show a difference like the one seen, and that difference in points.
pub fn to_settle(differences: &[f64]) -> (usize, f64) {
    let count = differences.len() as f64;
    let gain = (differences.iter().sum::<f64>() / count).abs().max(LEAST_GAIN);
    let differing = differences.iter().filter(|gap| gap.abs() > TIE).count() as f64;
    let for_enough_to_differ = LEAST_DIFFERING as f64 / (differing / count).max(gain);
    let needed = (STANDARD_ERRORS.powi(2) * padded(differences).variance / gain.powi(2))
        .max(for_enough_to_differ);
    let more = (needed - count).ceil().max(1.0) as usize;
    // Rounds up to two significant digits, since the estimate is rough.
    (more.next_multiple_of(10_usize.pow(more.ilog10().saturating_sub(1))), 100.0 * gain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::stats::{Conclusion, Paired};

    #[test]
    fn the_gain_that_is_promised_is_mostly_found() {
        assert_eq!([5, 6].map(detectable), [None, Some(100)]);
        let mut rng = fastrand::Rng::with_seed(1);
        for tasks in [8, 12, 30, 100] {
            let gain = detectable(tasks).unwrap() as f64 / 100.0;
            let loss = CHANCE_DISAGREEMENT * (1.0 - gain) / 2.0;
            let found = (0..500).filter(|_| {
                let draws = (0..tasks).map(|_| rng.f64());
                let gaps =
                    draws.map(|draw| f64::from(draw < gain + loss) - f64::from(draw > 1.0 - loss));
                Paired::of(&Vec::from_iter(gaps)).unwrap().verdict == Conclusion::Better
            });
            assert!((300..=450).contains(&found.count()), "{tasks} tasks");
        }
    }

    #[test]
    fn a_clear_lead_takes_few_more_tasks_and_a_slight_one_many() {
        assert_eq!(to_settle(&[1.0; 5]), (1, 100.0));
        assert!(to_settle(&[1.0, 1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]).0 > 200);
    }
}
