//! How often the verdict and the interval are right, where the truth is known.

use fastrand::Rng;

use super::{Conclusion, Paired};

const RUNS: usize = 2_000;

/// An agent's mean score on a task is `mean`, give or take up to `spread` from task to task.
#[derive(Clone, Copy, Debug)]
struct Scenario {
    scoring: Scoring,
    mean: f64,
    spread: f64,
}

#[derive(Clone, Copy, Debug)]
enum Scoring {
    PassOrFail,
    /// The share of ten criteria, each met by chance.
    Criteria,
    /// Any value, with a long tail towards zero when the mean is high.
    Fraction,
}

impl Scenario {
    fn score(self, level: f64, rng: &mut Rng) -> f64 {
        match self.scoring {
            Scoring::PassOrFail => f64::from(rng.f64() < level),
            Scoring::Criteria => (0..10).filter(|_| rng.f64() < level).count() as f64 / 10.0,
            Scoring::Fraction => rng.f64().powf((1.0 - level) / level),
        }
    }

    /// The percentage of runs that name a winner, that name the right one, and whose interval holds the gain.
    fn simulate(self, tasks: usize, gain: f64) -> [f64; 3] {
        let (mut rng, mut counts) = (Rng::with_seed(tasks as u64), [0; 3]);
        for _ in 0..RUNS {
            let difference = |_| {
                let level = self.mean + self.spread * (2.0 * rng.f64() - 1.0);
                self.score(level + gain, &mut rng) - self.score(level, &mut rng)
            };
            let Paired { verdict, interval: [low, high], .. } =
                Paired::of(&Vec::from_iter((0..tasks).map(difference))).unwrap();
            counts[0] += usize::from(verdict != Conclusion::Unclear);
            counts[1] += usize::from(verdict == Conclusion::Better);
            counts[2] += usize::from((low..=high).contains(&(100.0 * gain)));
        }
        counts.map(|count| 100.0 * count as f64 / RUNS as f64)
    }
}

/// Checks the error rates and the power. With `--nocapture`, it prints the figures of the docs.
#[expect(clippy::print_stdout)]
fn holds_its_rates(scoring: Scoring) {
    let (middle, ceiling) = (
        Scenario { scoring, mean: 0.5, spread: 0.25 },
        Scenario { scoring, mean: 0.95, spread: 0.01 },
    );
    for tasks in [5, 20, 100] {
        for (scenario, gain) in
            [(middle, 0.0), (middle, 0.1), (middle, 0.2), (ceiling, 0.0), (ceiling, 0.04)]
        {
            let [called, power, covered] = scenario.simulate(tasks, gain);
            let case = format!(
                "{scoring:?}, base {}, gain {gain}, {tasks} tasks: called {called}, better {power}, covered {covered}",
                scenario.mean
            );
            println!("{case}");
            assert!(covered >= 93.0 && (gain > 0.0 || called <= 6.5), "{case}");
            assert!(tasks < 100 || gain < 0.2 || power >= 75.0, "{case}");
        }
    }
}

#[test]
fn with_pass_or_fail() {
    holds_its_rates(Scoring::PassOrFail);
}

#[test]
fn with_criteria() {
    holds_its_rates(Scoring::Criteria);
}

#[test]
fn with_fractions() {
    holds_its_rates(Scoring::Fraction);
}
