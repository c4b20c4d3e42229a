//! The verdict: the record of whether one harness did better than another.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::climb::{Ending, Round};
use super::comparison::{Comparison, Cost, TaskResult};
use super::context::Study;
use super::evaluation::{Evaluation, OneSided, Pair};
use super::harness::Harness;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::stats::{self, Conclusion, Paired};
use crate::base::store::FormatVersion;
use crate::base::store::hash::Key;
use crate::gateway::budget::Bill;
use crate::runtime::Conditions;
use crate::tasks::kinship::Kinship;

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
    /// The kind of reason for which there was no harness to test.
    pub cause: Option<Cause>,
    /// Each task that `improve` was to learn from and could not, with its fault.
    #[serde(default)]
    pub unrefined: Vec<(String, String)>,
    /// The rounds of `improve`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<Round>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// All that the command's run has paid.
    #[serde(default)]
    pub bill: Bill,
    /// The cap that ended the test early, which decides the command's exit status.
    #[serde(skip)]
    pub cap: Option<Error>,
}

/// How `improve` has searched.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Search {
    /// The number of tasks in each part.
    pub learn: usize,
    pub gate: usize,
    pub sealed: usize,
    /// The rollouts that it took before the verdict.
    pub rollouts: usize,
    /// `None` if faults have ended it.
    pub ended: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The base leaves nothing to gain.
    NoRoom,
    Faults,
    LeakGuard,
    InvalidEdit,
    Cap,
    /// The improver changed nothing, or kept nothing.
    NoEdit,
    /// Edits were tried, and the base did as well.
    NoGain,
    /// The two harnesses of an evaluation are the same.
    Identical,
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
    /// How many further tasks were not needed, since the verdict was clear without them.
    #[serde(default)]
    pub tasks_spared: usize,
    pub repeats: usize,
    pub harness: Arm,
    pub against: Arm,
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
        (study, kinship): (&Study, &Kinship),
        settings: &Settings,
    ) -> Result<Self> {
        let Evaluation { sample, pairs, drawn, stop, .. } = &evaluation;
        let paired = BTreeSet::from_iter(pairs.iter().map(|pair| &pair.task));
        let scored = sample.tasks.iter().filter(|task| paired.contains(&task.id));
        let look = Look {
            id: Key::of(drawn).finish(),
            at: Timestamp::now(),
            harnesses: arms.map(|arm| arm.tree.fingerprint()),
            tasks: scored.map(|task| kinship.member(task).likeness().to_owned()).collect(),
            conditions: study.setup.solver.conditions(&study.runtime.conditions, None),
        };
        let (stop, bill) = (stop.clone(), study.runtime.bill());
        let measured = Measurement::of(evaluation, arms, look, settings);
        let Some(measured) = measured.filter(|_| stop.as_ref().is_none_or(Error::is_capped)) else {
            return Err(stop.unwrap_or_else(|| {
                Error::failed("no task has a score for both harnesses")
                    .hint("mend what the warnings name, and run the same command")
            }));
        };
        Ok(Self {
            format_version: FormatVersion,
            recommended: measured.recommends(),
            cause: None,
            unrefined: Vec::new(),
            rounds: Vec::new(),
            search: None,
            finding: Finding::Measured(Box::new(measured)),
            diff: arms[1].tree.diff("against", &arms[0].tree, "harness"),
            stopped: stop.as_ref().map(|stop| stop.message.clone()),
            bill,
            cap: stop,
        })
    }

    pub fn without_harness(cause: Cause, reason: String, bill: Bill) -> Self {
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
            stopped: Some(reason),
            cause: Some(cause),
            unrefined: Vec::new(),
            rounds: Vec::new(),
            search: None,
            bill,
            cap: None,
        }
    }

    /// Whether no fault has left a task out.
    pub fn is_complete(&self) -> bool {
        let is_scored = self.measurement().is_none_or(|measured| measured.unscored.is_empty());
        is_scored && self.unrefined.is_empty() && self.cause != Some(Cause::Faults)
    }

    /// Asks more of the evidence for each earlier look at these tasks. `at` is when this look was first taken.
    pub(super) fn allow_for(&mut self, earlier_looks: Vec<EarlierLook>, at: Timestamp) {
        let Finding::Measured(measured) = &mut self.finding else { return };
        measured.paired = measured.paired.clone().at_look(earlier_looks.len() + 1);
        measured.earlier_looks = earlier_looks;
        measured.look.iter_mut().for_each(|look| look.at = at);
        self.recommended = measured.recommends();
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
    fn of(
        evaluation: Evaluation,
        arms: [&Harness; 2],
        look: Look,
        settings: &Settings,
    ) -> Option<Self> {
        let Evaluation { sample, repeats, pairs, unscored, one_sided, spared, .. } = evaluation;
        let means = task_means(&pairs);
        // A verdict that may end early takes its tasks in the order in which they were drawn.
        let ids = sample
            .tasks
            .iter()
            .map(|task| &task.id)
            .sorted_by_key(|id| spared.is_none().then_some(*id));
        let test = if spared.is_some() { Paired::of_sequence } else { Paired::of };
        let results = ids.map(|id| TaskResult {
            scores: means.get(id.as_str()).copied(),
            is_one_sided: one_sided.iter().any(|tried| tried.task == *id),
        });
        let cost = |arm: usize| Cost::of(pairs.iter().map(|pair| pair.usage[arm]));
        let comparison = Comparison::by_test(test, &Vec::from_iter(results), [cost(1), cost(0)])?;
        let arm =
            |arm: usize, score| Arm { name: arms[arm].name(settings), score, cost: cost(arm) };
        let by_task = pairs.chunk_by(|a, b| a.task == b.task);
        let mut measurement = Self {
            held_out: sample.held_out,
            tasks: comparison.tasks,
            planned_tasks: sample.tasks.len(),
            tasks_spared: spared.unwrap_or_default(),
            repeats,
            harness: arm(0, comparison.refined),
            against: arm(1, comparison.base),
            paired: comparison.paired,
            compared_blind: by_task.filter(|repeats| repeats[0].is_blind).count(),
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

    fn recommends(&self) -> bool {
        self.held_out && self.paired.verdict == Conclusion::Better
    }

    pub fn comparison(&self) -> Comparison {
        let Self { harness, against, .. } = self;
        let scores = [against.score, harness.score];
        Comparison::new(self.paired.clone(), scores, [against.cost, harness.cost])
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
    let mean = |repeats: &[Pair], arm: usize| {
        repeats.iter().map(|pair| pair.scores[arm]).sum::<f64>() / repeats.len() as f64
    };
    pairs
        .chunk_by(|a, b| a.task == b.task)
        .map(|repeats| (repeats[0].task.as_str(), (mean(repeats, 1), mean(repeats, 0))))
        .collect()
}
