//! Two arms on the same tasks: their scores, the paired test and their costs.

use serde::Serialize;

use super::cost::{ByUnit, Cost, Costs};
use crate::base::stats::amounts::Ratio;
use crate::base::stats::{Paired, mean};

/// Covers the tasks that have a score in both arms. `base` is the arm that is not under test.
#[derive(Serialize)]
pub struct Comparison {
    pub tasks: usize,
    pub base: f64,
    pub refined: f64,
    #[serde(flatten)]
    pub paired: Paired,
    pub base_cost: Cost,
    pub refined_cost: Cost,
    pub cost_ratio: ByUnit<Ratio>,
    // The wins, ties and losses under the names that programs may read them by.
    higher: usize,
    same: usize,
    lower: usize,
}

pub struct TaskResult {
    /// The mean scores from 0 to 1, the base's first, of the tries that both arms finished.
    pub scores: Option<(f64, f64)>,
    /// Whether there is a try that only one arm could finish.
    pub is_one_sided: bool,
}

impl Comparison {
    /// `None` if no task has a score in both arms.
    pub fn of_tasks(tasks: &[TaskResult], costs: Costs) -> Option<Self> {
        Self::by_test(Paired::of, tasks, costs)
    }

    pub fn by_test(
        test: fn(&[f64]) -> Option<Paired>,
        tasks: &[TaskResult],
        costs: Costs,
    ) -> Option<Self> {
        let pairs = Vec::from_iter(tasks.iter().filter_map(|task| task.scores));
        let gaps = |tasks: &mut dyn Iterator<Item = &TaskResult>| {
            Vec::from_iter(
                tasks.filter_map(|task| task.scores).map(|(base, refined)| refined - base),
            )
        };
        let one_arm_only = tasks.iter().filter(|task| task.is_one_sided).count();
        let others = gaps(&mut tasks.iter().filter(|task| !task.is_one_sided));
        let paired = test(&gaps(&mut tasks.iter()))?.with_losses(&others, one_arm_only);
        let scores =
            [percent(pairs.iter().map(|pair| pair.0))?, percent(pairs.iter().map(|pair| pair.1))?];
        Some(Self::new(paired, scores, costs))
    }

    /// The base comes first in `scores`.
    pub fn new(paired: Paired, scores: [f64; 2], costs: Costs) -> Self {
        Self {
            tasks: paired.wins + paired.ties + paired.losses,
            base: scores[0],
            refined: scores[1],
            base_cost: costs.theirs,
            refined_cost: costs.ours,
            cost_ratio: costs.ratio,
            higher: paired.wins,
            same: paired.ties,
            lower: paired.losses,
            paired,
        }
    }
}

pub fn percent(fractions: impl Iterator<Item = f64>) -> Option<f64> {
    mean(fractions).map(|mean| 100.0 * mean)
}
