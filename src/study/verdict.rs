//! The verdict: the record of whether one harness did better than another.

use serde::{Deserialize, Serialize};

use super::comparison::{Comparison, Cost};
use super::evaluation::{Evaluation, Pair};
use super::harness::Harness;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::stats::{self, Conclusion, Paired};
use crate::base::store::FormatVersion;
use crate::gateway::budget::Bill;

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    format_version: FormatVersion,
    #[serde(flatten)]
    pub finding: Finding,
    /// Whether the harness was shown to be better on held-out tasks.
    #[serde(default)]
    pub recommended: bool,
    /// The change from the rival to the harness under test.
    #[serde(default)]
    pub diff: String,
    /// Why there was no harness to test, or the cap that ended the test early.
    pub stopped: Option<String>,
    /// All that the command's run has paid.
    #[serde(default)]
    pub bill: Bill,
    /// The cap that ended the test early, which decides the command's exit status.
    #[serde(skip)]
    pub cap: Option<Error>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Finding {
    Measured(Box<Measurement>),
    NoHarness(NoHarness),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub paired: Paired,
    pub held_out: bool,
    /// How many tasks have a score in both arms.
    pub tasks: usize,
    pub planned_tasks: usize,
    pub repeats: usize,
    pub harness: Arm,
    pub against: Arm,
    /// How many tasks had neither check nor judge, and were compared blind.
    pub compared_blind: usize,
    /// About how many more tasks would settle an `unclear`.
    pub more_tasks: Option<usize>,
    pub left_out: Vec<String>,
    pub unscored: Vec<(String, String)>,
    pub pairs: Vec<Pair>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    pub score: f64,
    pub cost: Cost,
}

/// The fields of a measurement that programs read, each saying that nothing was measured.
#[derive(Clone, Serialize, Deserialize)]
pub struct NoHarness {
    verdict: Conclusion,
    held_out: bool,
    tasks: usize,
    difference: (),
    interval: (),
    p: (),
    harness: (),
    against: (),
}

impl Verdict {
    /// A cap leaves a verdict on the pairs that were finished. Any other stop leaves none.
    pub fn of(
        evaluation: Evaluation,
        arms: [&Harness; 2],
        bill: Bill,
        settings: &Settings,
    ) -> Result<Self> {
        let stop = evaluation.stop.clone();
        let measured = Measurement::of(evaluation, arms.map(|arm| arm.name(settings)));
        let Some(measured) = measured.filter(|_| stop.as_ref().is_none_or(Error::is_capped)) else {
            return Err(stop.unwrap_or_else(|| {
                Error::failed("no task has a score for both harnesses")
                    .hint("mend what the warnings name, and run the same command")
            }));
        };
        Ok(Self {
            format_version: FormatVersion,
            recommended: measured.held_out && measured.paired.verdict == Conclusion::Better,
            finding: Finding::Measured(Box::new(measured)),
            diff: arms[1].tree.diff("against", &arms[0].tree, "harness"),
            stopped: stop.as_ref().map(|stop| stop.message.clone()),
            bill,
            cap: stop,
        })
    }

    pub fn without_harness(reason: &str, bill: Bill) -> Self {
        Self {
            format_version: FormatVersion,
            finding: Finding::NoHarness(NoHarness {
                verdict: Conclusion::Unclear,
                held_out: false,
                tasks: 0,
                difference: (),
                interval: (),
                p: (),
                harness: (),
                against: (),
            }),
            recommended: false,
            diff: String::new(),
            stopped: Some(reason.to_owned()),
            bill,
            cap: None,
        }
    }

    pub fn measurement(&self) -> Option<&Measurement> {
        match &self.finding {
            Finding::Measured(measurement) => Some(measurement),
            Finding::NoHarness(_) => None,
        }
    }
}

impl Measurement {
    /// `None` if no task has a score in both arms.
    fn of(evaluation: Evaluation, [harness, against]: [String; 2]) -> Option<Self> {
        let Evaluation { sample, repeats, pairs, unscored, .. } = evaluation;
        let means = task_means(&pairs);
        let cost = |arm: usize| Cost::of(pairs.iter().map(|pair| pair.usage[arm]));
        let comparison = Comparison::of_pairs(&means, [cost(1), cost(0)])?;
        let by_task = pairs.chunk_by(|a, b| a.task == b.task);
        let mut measurement = Self {
            held_out: sample.held_out,
            tasks: comparison.tasks,
            planned_tasks: sample.tasks.len(),
            repeats,
            harness: Arm { name: harness, score: comparison.refined, cost: cost(0) },
            against: Arm { name: against, score: comparison.base, cost: cost(1) },
            paired: comparison.paired,
            compared_blind: by_task.filter(|repeats| repeats[0].is_blind).count(),
            more_tasks: None,
            left_out: sample.left_out,
            unscored,
            pairs,
        };
        measurement.more_tasks = measurement.to_settle().map(|(tasks, _)| tasks);
        Some(measurement)
    }

    pub fn comparison(&self) -> Comparison {
        let Self { harness, against, .. } = self;
        let scores = [against.score, harness.score];
        Comparison::new(self.paired.clone(), scores, [against.cost, harness.cost])
    }

    /// For an `unclear`: about how many more tasks would settle a difference of how many points.
    pub fn to_settle(&self) -> Option<(usize, f64)> {
        let differences = task_means(&self.pairs).into_iter().map(|(against, ours)| ours - against);
        (self.paired.verdict == Conclusion::Unclear)
            .then(|| stats::to_settle(&Vec::from_iter(differences)))
    }
}

/// Each task's mean score in the rival arm and in the arm under test.
fn task_means(pairs: &[Pair]) -> Vec<(f64, f64)> {
    let mean = |repeats: &[Pair], arm: usize| {
        repeats.iter().map(|pair| pair.scores[arm]).sum::<f64>() / repeats.len() as f64
    };
    pairs
        .chunk_by(|a, b| a.task == b.task)
        .map(|repeats| (mean(repeats, 1), mean(repeats, 0)))
        .collect()
}
