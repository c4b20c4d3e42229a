//! The figures of a verdict: both arms' scores and costs, and the tests on them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::comparison::{Comparison, TaskResult};
use super::cost::{ByUnit, Cost, Costs};
use super::evaluation::{Evaluation, OneSided, Pair};
use super::harness::Harness;
use crate::base::settings::Settings;
use crate::base::stats::amounts::Ratio;
use crate::base::stats::{self, Conclusion, Paired, margin, mean};
use crate::runtime::Conditions;

#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub paired: Paired,
    pub held_out: bool,
    /// How many tasks have a score in both arms.
    pub tasks: usize,
    pub planned_tasks: usize,
    /// How many further tasks were not needed, since the verdict was clear without them.
    #[serde(default)]
    pub tasks_spared: usize,
    pub repeats: usize,
    pub harness: Arm,
    pub against: Arm,
    /// What the harness costs, as a multiple of what its rival does.
    #[serde(default)]
    pub cost_ratio: ByUnit<Ratio>,
    /// The p-value against being worse by the margin, if there is one.
    pub p_no_worse: Option<f64>,
    /// The p-value against a typical task costing no less. `None` if the costs do not compare.
    pub p_cheaper: Option<f64>,
    /// How many tasks had neither check nor judge, and were compared blind.
    pub compared_blind: usize,
    /// About how many more tasks would settle an `unclear`.
    pub more_tasks: Option<usize>,
    pub left_out: Vec<String>,
    pub unscored: Vec<(String, String)>,
    #[serde(default)]
    pub one_sided: Vec<OneSided>,
    /// `None` in a record of release 0.1.0.
    pub look: Option<Look>,
    #[serde(default)]
    pub earlier_looks: Vec<EarlierLook>,
    pub pairs: Vec<Pair>,
}

/// One use of some tasks for a verdict. Repeating or resuming its command is no new look.
#[derive(Clone, Serialize, Deserialize)]
pub struct Look {
    /// A hash of the rollouts' names, and so of both harnesses and all conditions.
    pub id: String,
    pub at: Timestamp,
    /// The fingerprints of the harness under test and of its rival.
    pub harnesses: [String; 2],
    /// The likeness of each task, by which it is known under another id too.
    pub tasks: BTreeSet<String>,
    /// What the rollouts ran under. A task's own deadline is left out.
    pub conditions: Conditions,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EarlierLook {
    pub at: Timestamp,
    pub harness: String,
    /// How many tasks the two looks share.
    pub tasks: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    /// `None` in a record of release 0.1.0.
    pub model: Option<String>,
    pub score: f64,
    pub cost: Cost,
}

impl Measurement {
    /// `None` if no task has a score in both arms.
    pub(super) fn of(
        evaluation: Evaluation,
        (arms, models): ([&Harness; 2], [&str; 2]),
        look: Look,
        points: Option<f64>,
        settings: &Settings,
    ) -> Option<Self> {
        let Evaluation { sample, repeats, pairs, unscored, one_sided, spared, .. } = evaluation;
        let (means, costs) = (task_means(&pairs), task_costs(&pairs));
        let as_drawn = Vec::from_iter(sample.tasks.iter().map(|task| task.id.as_str()));
        let result = |id: &str| TaskResult {
            scores: means.get(id).copied(),
            is_one_sided: one_sided.iter().any(|tried| tried.task == id),
        };
        // A verdict that may end early takes its tasks in the order in which they were drawn.
        let ids = as_drawn.iter().copied().sorted_by_key(|id| spared.is_none().then_some(*id));
        let test = if spared.is_some() { Paired::of_sequence } else { Paired::of };
        let gaps = Vec::from_iter(as_drawn.iter().filter_map(|id| match result(id) {
            TaskResult { is_one_sided: true, .. } => Some(-1.0),
            TaskResult { scores, .. } => scores.map(|(theirs, ours)| ours - theirs),
        }));
        let costs = Vec::from_iter(as_drawn.iter().filter_map(|id| costs.get(id).copied()));
        let comparison =
            Comparison::by_test(test, &Vec::from_iter(ids.map(result)), Costs::of(&costs))?;
        let arm = |arm: usize, score: f64, cost: Cost| Arm {
            name: arms[arm].name(settings),
            model: Some(models[arm].to_owned()),
            score,
            cost,
        };
        let repeated = pairs.chunk_by(|a, b| a.task == b.task);
        let mut measurement = Self {
            held_out: sample.held_out,
            tasks: comparison.tasks,
            planned_tasks: sample.tasks.len(),
            tasks_spared: spared.unwrap_or_default(),
            repeats,
            harness: arm(0, comparison.refined, comparison.refined_cost),
            against: arm(1, comparison.base, comparison.base_cost),
            cost_ratio: comparison.cost_ratio,
            p_no_worse: points.map(|points| margin::p_no_worse(&gaps, points)),
            p_cheaper: comparable(&costs, models[0] == models[1]).map(|it| margin::p_cheaper(&it)),
            paired: comparison.paired,
            compared_blind: repeated.filter(|repeats| repeats[0].is_blind).count(),
            more_tasks: None,
            left_out: sample.left_out,
            unscored,
            one_sided,
            look: Some(look),
            earlier_looks: Vec::new(),
            pairs,
        };
        measurement.more_tasks = measurement.to_settle().map(|(tasks, _)| tasks);
        Some(measurement)
    }

    /// What the p-values of the margin and of the cost must be below.
    pub fn one_sided_level(&self) -> f64 {
        stats::LEVEL / (self.earlier_looks.len() + 1) as f64
    }

    pub fn has_two_models(&self) -> bool {
        self.harness.model != self.against.model
    }

    pub fn comparison(&self) -> Comparison {
        let Self { harness, against, .. } = self;
        let scores = [against.score, harness.score];
        let costs = Costs { ours: harness.cost, theirs: against.cost, ratio: self.cost_ratio };
        Comparison::new(self.paired.clone(), scores, costs)
    }

    /// For an `unclear`: about how many more tasks would settle a difference of how many points.
    pub fn to_settle(&self) -> Option<(usize, f64)> {
        let differences =
            task_means(&self.pairs).into_values().map(|(against, ours)| ours - against);
        (self.paired.verdict == Conclusion::Unclear && !self.paired.is_withheld())
            .then(|| stats::to_settle(&Vec::from_iter(differences)))
    }
}

/// Each task's mean score in the rival arm and in the arm under test.
fn task_means(pairs: &[Pair]) -> BTreeMap<&str, (f64, f64)> {
    by_task(pairs, |repeats| {
        let score =
            |arm: usize| mean(repeats.iter().map(|pair| pair.scores[arm])).unwrap_or_default();
        (score(1), score(0))
    })
}

/// Each task's mean cost in the arm under test and in the rival arm.
fn task_costs(pairs: &[Pair]) -> BTreeMap<&str, [ByUnit<f64>; 2]> {
    by_task(pairs, |repeats| {
        [0, 1].map(|arm| {
            ByUnit::mean_of(repeats.iter().map(|it| (it.usage[arm], it.seconds.map(|it| it[arm]))))
        })
    })
}

fn by_task<T>(pairs: &[Pair], of: impl Fn(&[Pair]) -> T) -> BTreeMap<&str, T> {
    let tasks = pairs.chunk_by(|a, b| a.task == b.task);
    tasks.map(|repeats| (repeats[0].task.as_str(), of(repeats))).collect()
}

/// Both arms' dollars for each task. Tokens stand in for them only on one model.
fn comparable(costs: &[[ByUnit<f64>; 2]], is_one_model: bool) -> Option<Vec<[f64; 2]>> {
    let known = |unit: fn(&ByUnit<f64>) -> Option<f64>| {
        let amounts = costs.iter().map(|[ours, theirs]| Some([unit(ours)?, unit(theirs)?]));
        amounts
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.as_flattened().iter().any(|it| *it > 0.0))
    };
    known(|cost| cost.usd).or_else(|| known(|cost| cost.tokens).filter(|_| is_one_model))
}
