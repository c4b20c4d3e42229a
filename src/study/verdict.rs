//! The verdict: the record of whether one harness did better than another.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::claim::{Claim, Goal};
use super::climb::{Ending, Round};
use super::context::Study;
use super::evaluation::Evaluation;
use super::harness::Harness;
use super::measurement::{EarlierLook, Look, Measurement};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::stats::Conclusion;
use crate::base::store::FormatVersion;
use crate::base::store::hash::Key;
use crate::base::text;
use crate::gateway::budget::Bill;
use crate::tasks::kinship::Kinship;

#[derive(Clone, Serialize, Deserialize)]
pub struct Verdict {
    format_version: FormatVersion,
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(flatten)]
    pub claim: Claim,
    /// Whether a loss as large as the margin is ruled out. `None` without a margin.
    pub no_worse: Option<bool>,
    /// Whether a typical task is shown to cost less. `None` if the costs do not compare.
    pub cheaper: Option<bool>,
    /// Whether the harness was shown to meet the goal on held-out tasks.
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
    /// Is there if the command has made the harness, so that the user is to be told what to do with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_for: Option<MadeFor>,
    /// All that the command's run has paid.
    #[serde(default)]
    pub bill: Bill,
    /// The cap that ended the test early, which decides the command's exit status.
    #[serde(skip)]
    pub cap: Option<Error>,
}

/// The benchmark and the project, as the user has named them.
#[derive(Clone, Serialize, Deserialize)]
pub struct MadeFor {
    pub bench: String,
    pub project: Option<String>,
    /// The folder of the harness that it was made from, unless that is the project's or the seed.
    pub source: Option<String>,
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
    /// Two revisions differ only in settings, which no rollout gets.
    Untested,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Finding {
    Measured(Box<Measurement>),
    NoHarness(NoHarness),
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
        (arms, claim): ([&Harness; 2], Claim),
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
        let models = study.setup.solvers().map(|solver| solver.route.name());
        let measured = Measurement::of(evaluation, (arms, models), look, claim.margin, settings);
        let Some(measured) = measured.filter(|_| stop.as_ref().is_none_or(Error::is_capped)) else {
            return Err(stop.unwrap_or_else(|| {
                Error::failed("no task has a score for both harnesses")
                    .hint("mend what the warnings name, and run the same command")
            }));
        };
        let mut verdict = Self {
            diff: arms[1].tree.diff("against", &arms[0].tree, "harness"),
            stopped: stop.as_ref().map(|stop| stop.message.clone()),
            cap: stop,
            claim,
            ..Self::new(Finding::Measured(Box::new(measured)), bill)
        };
        verdict.conclude();
        Ok(verdict)
    }

    fn new(finding: Finding, bill: Bill) -> Self {
        Self {
            format_version: FormatVersion,
            finding,
            claim: Claim::default(),
            no_worse: None,
            cheaper: None,
            recommended: false,
            diff: String::new(),
            stopped: None,
            cause: None,
            unrefined: Vec::new(),
            rounds: Vec::new(),
            search: None,
            made_for: None,
            bill,
            cap: None,
        }
    }

    /// The verdict on two arms that are the same, for which nothing is run.
    pub fn of_identical(claim: Claim) -> Self {
        let reason = match claim.is_of_revisions {
            true => "nothing that the agent loads has changed",
            false => "the two harnesses are identical, so there is nothing to compare",
        };
        let verdict = Self::without_harness(Cause::Identical, reason.to_owned(), Bill::default());
        Self { claim, no_worse: claim.margin.map(|_| true), ..verdict }
    }

    /// The verdict on two revisions that differ only in these files of settings.
    pub fn of_untested(claim: Claim, files: &[String]) -> Self {
        let reason = format!(
            "the harness is the same, and a change to {} cannot be evaluated",
            text::some_names(files)
        );
        let verdict = Self::without_harness(Cause::Untested, reason, Bill::default());
        Self { claim, no_worse: claim.margin.map(|_| false), ..verdict }
    }

    pub fn without_harness(cause: Cause, reason: String, bill: Bill) -> Self {
        let nothing = NoHarness {
            verdict: Conclusion::Unclear,
            held_out: false,
            tasks: 0,
            difference: (),
            interval: (),
            p: (),
            harness: (),
            against: (),
        };
        Self {
            stopped: Some(reason),
            cause: Some(cause),
            ..Self::new(Finding::NoHarness(nothing), bill)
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
        // Nobody tries revisions until one is found worse, and a gate must not grow blunt with use.
        if !self.claim.is_of_revisions || measured.paired.difference > 0.0 {
            measured.paired = measured.paired.clone().at_look(earlier_looks.len() + 1);
        }
        measured.earlier_looks = earlier_looks;
        measured.look.iter_mut().for_each(|look| look.at = at);
        self.conclude();
    }

    /// Says which of the claims the measurement bears out.
    fn conclude(&mut self) {
        let Finding::Measured(measured) = &self.finding else { return };
        let is_shown = |p: f64| p < measured.one_sided_level();
        let is_better = measured.paired.verdict == Conclusion::Better;
        self.no_worse = measured.p_no_worse.map(|p| is_better || is_shown(p));
        self.cheaper = measured.p_cheaper.map(is_shown);
        self.recommended = measured.held_out
            && match self.claim.goal {
                Goal::Quality => is_better,
                Goal::Cost => self.no_worse == Some(true) && self.cheaper == Some(true),
                Goal::Leaner => self.no_worse == Some(true),
            };
    }

    pub fn conclusion(&self) -> Conclusion {
        self.measurement().map_or(Conclusion::Unclear, |measured| measured.paired.verdict)
    }

    pub fn measurement(&self) -> Option<&Measurement> {
        match &self.finding {
            Finding::Measured(measurement) => Some(measurement),
            Finding::NoHarness(_) => None,
        }
    }
}
