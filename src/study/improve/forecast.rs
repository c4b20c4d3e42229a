//! The most that `improve` will take, by the stored jobs of its models or else by a guess.

use serde::Serialize;

use super::split::Split;
use super::terms::Terms;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::gateway::model::Spend;
use crate::method::forecast::{ModelNames, measure};
use crate::runtime::{JobCount, JobKind, Options, Worker};
use crate::study::claim::Goal;
use crate::study::climb::{LAST_CHECK, Limits};
use crate::study::setup::{GUESSED_CALL, Setup, guessed_price};

/// The rollouts that a round takes as a rule, with its part of the search for failures.
const ROUND: usize = 18;
/// With a limit that it does not reach, a climb seldom takes more rollouts than these for each task.
const MOST_FOR_A_TASK: usize = 10;
/// A job is guessed to take so many calls and seconds: in a repository, and elsewhere.
const GUESSES: [(u64, f64); 2] = [(25, 240.0), (8, 60.0)];

#[derive(Serialize)]
pub struct Forecast {
    #[serde(flatten)]
    pub jobs: JobCount,
    /// `None` if a model has no price.
    pub usd: Option<f64>,
    pub tokens: u64,
    pub seconds: f64,
    /// How many stored jobs it goes by. With none, it is a guess.
    pub measured: usize,
}

pub fn of(
    setup: &Setup,
    (split, layout): (&Split, &Layout),
    terms: Terms,
    options: &Options,
    settings: &Settings,
) -> Result<Forecast> {
    let (k, caps, train) = (layout.identity.k, options.caps, split.train.len());
    let is_limited = caps.limits_spend() || caps.seconds.is_some() || terms.rounds.is_some();
    let learning = match terms.shares(split.test.len(), k)? {
        Some(shares) => shares.learning_rollouts,
        None if terms.claim.goal == Goal::Cost => {
            Limits::most_for_saving(train)
                + setup.rival.as_ref().map_or(0, |_| Limits::most_for(train, k))
        }
        None if is_limited => MOST_FOR_A_TASK * train,
        None => Limits::most_for(train, k),
    };
    let rounds = learning.div_ceil(ROUND).min(terms.rounds.unwrap_or(usize::MAX));
    let learning = learning.min(terms.rounds.map_or(usize::MAX, |rounds| {
        rounds.saturating_mul(ROUND).saturating_add(train + LAST_CHECK)
    }));
    let rollouts = (learning + 2 * terms.repeats * split.test.len())
        .min(terms.max_rollouts.unwrap_or(usize::MAX));
    let jobs = JobCount { rollouts, improver_calls: rounds * (2 * k + 2) };

    let [solver, improver] = [&setup.solver, setup.improver.as_ref().unwrap_or(&setup.solver)];
    let mut averages = measure(
        layout,
        &ModelNames { solver: solver.route.name(), improver: improver.route.name() },
        settings,
    );
    let measured = averages.measured();
    let (calls, seconds) = GUESSES[usize::from(split.train[0].repository().is_none())];
    let guess = |worker: &Worker| {
        let usd = guessed_price(worker, settings);
        (0..calls).map(|_| Spend::of_call(GUESSED_CALL, usd)).sum()
    };
    if measured.total() == 0 {
        averages.add(JobKind::Rollout, guess(solver), seconds);
        averages.add(JobKind::Improver, guess(improver), seconds);
    }
    let mut estimate = averages.estimate(jobs).expect("there is a job to go by");
    let rivals = averages
        .estimate(JobCount { rollouts: terms.repeats * split.test.len(), improver_calls: 0 });
    estimate.amount.usd += rivals.map_or(0.0, |it| it.amount.usd * (terms.rivals_price - 1.0));
    let covered = caps.share_covered(estimate.amount);
    let part = |count: usize| (count as f64 * covered) as usize;
    let amount = estimate.amount.times(covered);
    Ok(Forecast {
        jobs: JobCount { rollouts: part(jobs.rollouts), improver_calls: part(jobs.improver_calls) },
        usd: estimate.is_priced.then_some(amount.usd),
        tokens: amount.tokens,
        seconds: (estimate.seconds * covered / options.slots as f64)
            .min(caps.seconds.unwrap_or(f64::MAX)),
        measured: measured.total(),
    })
}
