//! A test that may be looked at after every task: testing by betting, after Waudby-Smith and Ramdas (2024).
//! The differences must come in an order that was fixed before any was known.

const BETS: [f64; 5] = [0.1, 0.3, 0.5, 0.7, 0.9];
/// Evidence that ends a verdict early. With equal arms it is reached in at most one of so many runs, for each arm.
pub(super) const DECISIVE: f64 = 200.0;
/// The evidence at which a mean lies outside the 95% interval.
const OUTSIDE: f64 = 40.0;
/// With no more tasks than these, a verdict cannot end early enough to save any.
pub const TOO_FEW: usize = 12;

/// The evidence, after each difference, against their mean being at most `mean`.
pub(super) fn evidence(
    differences: impl Iterator<Item = f64>,
    mean: f64,
) -> impl Iterator<Item = f64> {
    differences.scan([1.0; BETS.len()], move |wealths, gap| {
        for (wealth, bet) in wealths.iter_mut().zip(BETS) {
            *wealth *= 1.0 + bet * (gap - mean) / (1.0 + mean);
        }
        Some(wealths.iter().sum::<f64>() / BETS.len() as f64)
    })
}

/// The evidence against wins and losses being as likely, after so many of each.
pub fn of_signs(wins: usize, losses: usize) -> f64 {
    let wealth = |bet: f64| (wins as f64 * bet.ln_1p() + losses as f64 * (-bet).ln_1p()).exp();
    BETS.map(wealth).iter().sum::<f64>() / BETS.len() as f64
}

/// The evidence after each difference that one of the arms is better.
pub(super) fn for_either(differences: &[f64]) -> impl Iterator<Item = f64> {
    let [ours, theirs] =
        [1.0, -1.0].map(|sign| evidence(differences.iter().map(move |gap| sign * gap), 0.0));
    ours.zip(theirs).map(|(ours, theirs)| ours.max(theirs))
}

/// How many of the differences it takes to end the verdict, if they do.
pub fn stop(differences: &[f64]) -> Option<usize> {
    for_either(differences).position(|evidence| evidence >= DECISIVE).map(|last| last + 1)
}

/// A 95% interval for the mean, which holds wherever the differences were cut off.
pub(super) fn interval(differences: &[f64]) -> [f64; 2] {
    [1.0, -1.0].map(|sign| {
        let is_ruled_out = |mean: f64| {
            evidence(differences.iter().map(|gap| sign * gap), mean).any(|it| it >= OUTSIDE)
        };
        let halve = |(low, high): (f64, f64), _| {
            let middle = (low + high) / 2.0;
            if is_ruled_out(middle) { (middle, high) } else { (low, middle) }
        };
        sign * (0..50).fold((-1.0, 1.0), halve).0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_reference_values() {
        let gaps = [1.0, 0.0, 1.0, 1.0, -1.0, 0.0, 1.0, 0.5, 1.0, 1.0, 0.0, 1.0];
        let last = |mean: f64| evidence(gaps.into_iter(), mean).last().unwrap();
        let [low, high] = interval(&gaps);
        for (found, expected) in
            [(last(0.0), 9.4302721375), (last(-0.1), 22.5294045074), (low, -0.157390), (high, 0.9)]
        {
            assert!((found - expected).abs() < 1e-6, "{found}");
        }
        let signs = evidence([1.0, -1.0, 1.0].into_iter(), 0.0).last().unwrap();
        assert!((of_signs(2, 1) - signs).abs() < 1e-9);
        assert_eq!([stop(&gaps), stop(&[1.0; 30]), stop(&[-1.0; 30])], [None, Some(11), Some(11)]);
    }
}
