//! What a task costs in each of two arms.

use serde::{Deserialize, Serialize};

use crate::base::stats::amounts::{self, Ratio};
use crate::base::stats::mean;
use crate::gateway::model::Spend;

/// A value for each kind of cost. It is `None` where that is not known.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ByUnit<T> {
    pub usd: Option<T>,
    pub tokens: Option<T>,
    pub seconds: Option<T>,
}

/// The mean cost of one task.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub usd: Option<f64>,
    pub tokens: u64,
    pub seconds: Option<f64>,
    #[serde(default)]
    pub interval: ByUnit<[f64; 2]>,
}

#[derive(Clone, Copy)]
pub struct Costs {
    pub ours: Cost,
    pub theirs: Cost,
    /// Ours as a multiple of theirs.
    pub ratio: ByUnit<Ratio>,
}

impl<T> Default for ByUnit<T> {
    fn default() -> Self {
        Self { usd: None, tokens: None, seconds: None }
    }
}

type Unit = fn(&ByUnit<f64>) -> Option<f64>;

impl<T> ByUnit<T> {
    fn each(of: impl Fn(Unit) -> Option<T>) -> Self {
        Self { usd: of(|it| it.usd), tokens: of(|it| it.tokens), seconds: of(|it| it.seconds) }
    }
}

impl ByUnit<f64> {
    /// The mean of one task's tries, each with its seconds if those are known.
    pub fn mean_of(tries: impl Iterator<Item = (Spend, Option<f64>)>) -> Self {
        let tries = Vec::from_iter(tries.map(|(spend, seconds)| Self {
            usd: spend.usd(),
            tokens: Some(spend.tokens.total() as f64),
            seconds,
        }));
        Self::each(|unit| mean(tries.iter().map(unit).collect::<Option<Vec<_>>>()?.into_iter()))
    }
}

impl Costs {
    /// Each task has our cost, and then theirs.
    pub fn of(tasks: &[[ByUnit<f64>; 2]]) -> Self {
        let amounts = |arm: usize, unit: Unit| -> Option<Vec<f64>> {
            tasks.iter().map(|arms| unit(&arms[arm])).collect()
        };
        let [ours, theirs] = [0, 1].map(|arm| {
            let means = ByUnit::each(|unit| mean(amounts(arm, unit)?.into_iter()));
            Cost {
                usd: means.usd,
                tokens: means.tokens.unwrap_or_default() as u64,
                seconds: means.seconds,
                interval: ByUnit::each(|unit| amounts::interval(&amounts(arm, unit)?)),
            }
        });
        let ratio = ByUnit::each(|unit| amounts::ratio(&amounts(0, unit)?, &amounts(1, unit)?));
        Self { ours, theirs, ratio }
    }
}
