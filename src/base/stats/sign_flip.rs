//! The two-sided sign-flip test: if each difference were as likely to have the other sign, how
//! often would their sum be as far from zero as it is?

use statrs::distribution::{Continuous, ContinuousCDF, Normal};

/// Scores that differ by no more than this are equal.
pub const TIE: f64 = 1e-9;
const MAX_TABLE_STEPS: f64 = 2e7;
const MAX_ENUMERATED: usize = 24;

/// The p-value of differences of which none is zero.
pub fn p(differences: &[f64]) -> f64 {
    let sizes: Vec<_> = differences.iter().map(|gap| gap.abs()).collect();
    let side = |sign: f64| differences.iter().map(|gap| (sign * gap).max(0.0)).sum::<f64>();
    let smaller_side = side(1.0).min(side(-1.0));
    // The chance that a random subset of the sizes adds up to no more than the smaller side.
    let tail = match sizes.len() {
        ..=MAX_ENUMERATED => enumerated(&sizes, smaller_side),
        _ => tabulated(&sizes, smaller_side).unwrap_or_else(|| saddlepoint(&sizes, smaller_side)),
    };
    (2.0 * tail).clamp(0.0, 1.0)
}

/// The exact tail, from the subset sums of one half of the sizes paired with those of the other.
fn enumerated(sizes: &[f64], limit: f64) -> f64 {
    let sums = |sizes: &[f64]| {
        let mut sums = vec![0.0];
        for size in sizes {
            (0..sums.len()).for_each(|at| sums.push(sums[at] + size));
        }
        sums
    };
    let (left, right) = sizes.split_at(sizes.len() / 2);
    let (left, mut right) = (sums(left), sums(right));
    right.sort_unstable_by(f64::total_cmp);
    let within = |sum: &f64| right.partition_point(|other| sum + other <= limit + TIE);
    left.iter().map(within).sum::<usize>() as f64 / (left.len() * right.len()) as f64
}

/// The exact tail, if the sizes are small multiples of one step, as with passes or ratings.
fn tabulated(sizes: &[f64], limit: f64) -> Option<f64> {
    let step = sizes.iter().copied().fold(0.0, common_step);
    let steps = |value: f64| (value / step).round();
    let is_even = sizes.iter().all(|size| (size / step - steps(*size)).abs() < 1e-4);
    let last = steps(limit);
    if !is_even || last * sizes.len() as f64 > MAX_TABLE_STEPS {
        return None;
    }
    let mut chances = vec![0.0; last as usize + 1];
    chances[0] = 1.0;
    for size in sizes.iter().map(|size| steps(*size) as usize) {
        for sum in (0..chances.len()).rev() {
            let with_it = if sum >= size { chances[sum - size] } else { 0.0 };
            chances[sum] = (chances[sum] + with_it) / 2.0;
        }
    }
    Some(chances.iter().sum())
}

/// Euclid's algorithm, which here ignores remainders that come from rounding.
fn common_step(a: f64, b: f64) -> f64 {
    if b < 1e-7 { a } else { common_step(b, (a - b * (a / b).round()).abs()) }
}

/// The approximation of Lugannani and Rice (1980), for many differences of many sizes.
fn saddlepoint(sizes: &[f64], limit: f64) -> f64 {
    let total = |term: &dyn Fn(f64) -> f64| sizes.iter().map(|size| term(*size)).sum::<f64>();
    // Only the empty subset adds up to zero, and there is no saddlepoint then.
    let floor = 0.5_f64.powi(sizes.len() as i32);
    if limit == 0.0 {
        return floor;
    }
    let (observed, mut tilt) = (total(&|size| size) - 2.0 * limit, 0.0_f64);
    let spread = |tilt: f64| total(&|size| (size / (tilt * size).cosh()).powi(2));
    // The mean is concave in the tilt, so Newton's steps rise to the root without passing it.
    for _ in 0..100 {
        let step = (observed - total(&|size| size * (tilt * size).tanh())) / spread(tilt);
        tilt += step;
        if step <= 1e-10 * tilt {
            break;
        }
    }
    let log_cosh = |x: f64| x + (-2.0 * x).exp().ln_1p() - std::f64::consts::LN_2;
    let u = tilt * spread(tilt).sqrt();
    let w = (2.0 * (tilt * observed - total(&|size| log_cosh(tilt * size)))).max(0.0).sqrt();
    let normal = Normal::standard();
    let correction = if w > 1e-2 { normal.pdf(w) * (1.0 / u - 1.0 / w) } else { 0.0 };
    (normal.sf(w) + correction).max(floor)
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    #[derive(Deserialize)]
    struct Case {
        differences: Vec<f64>,
        p: f64,
        tolerance: f64,
    }

    #[test]
    fn p_values_are_scipys() {
        let cases: Vec<Case> =
            serde_json::from_str(include_str!("../../../tests/statistics/scipy.json")).unwrap();
        assert_eq!(cases.len(), 13);
        for Case { differences, p, tolerance } in cases {
            let ours = crate::base::stats::Paired::of(&differences).unwrap().p;
            assert!((ours - p).abs() <= tolerance, "{ours} for {p}: {differences:?}");
        }
    }
}
