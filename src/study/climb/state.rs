//! All that a climb knows. It is stored after each step, so a resumed command goes on from there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lead::Lead;
use super::round::{Decision, Ending, Round};
use super::standing::{Sample, Standing, storable};
use crate::gateway::model::Spend;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Climb {
    /// The ids of the tasks to learn from, and of those to gate on.
    pub learn: Vec<String>,
    pub gate: Vec<String>,
    /// The fingerprints of the harness that it began with, and of the best so far.
    pub seed: String,
    pub best: String,
    pub standings: BTreeMap<String, Standing>,
    /// How many draws each task has had outside the rounds' own probes and screens.
    pub draws: BTreeMap<String, usize>,
    /// How many tasks the seed was run on, and the number of those that it failed at first.
    pub seed_failures: (usize, usize),
    /// The sum of the seed's first scores on those tasks.
    pub seed_scores: f64,
    pub causes: Vec<Cause>,
    /// The rounds of the earlier climbs that this one goes on from.
    pub earlier: Vec<Round>,
    pub rounds: Vec<Round>,
    /// The rounds that are under way, the oldest first.
    pub pending: Vec<Aim>,
    /// The sum of what the gate has seen of the edits that were kept.
    pub lead: Lead,
    /// The best harness's highest mean on the gate's tasks so far, and how many rounds had ended before it.
    pub peak: (f64, usize),
    pub rollouts: usize,
    /// How many of those were in vain, through a fault.
    pub lost: usize,
    /// How many rounds were ended by a fault in an earlier command, and so are made up for.
    pub forgiven: usize,
    /// The rollouts and the spend that no round has taken into its record yet.
    pub unbooked: (usize, Spend),
    /// The fault of each task that has met one.
    pub faults: BTreeMap<String, String>,
    pub ending: Option<Ending>,
    /// The harness that was last held against the seed, and whether it kept its lead.
    pub checked: Option<(String, bool)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub name: String,
    /// How likely an edit is to mend it, from 1 to 5.
    pub promise: u8,
    /// The symptom that its tasks share, where no model has named it.
    pub symptom: Option<String>,
    /// How many rounds have failed to mend it.
    pub misses: usize,
}

/// What a round sets out to do. Nothing that happens while it is under way changes this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Aim {
    pub number: usize,
    /// The harness to edit.
    pub start: String,
    /// The cause to mend, with its place. `None` for a round that shortens the harness.
    pub cause: Option<(usize, Cause)>,
    /// The tasks to screen the edit on. The first is the one that it is probed on.
    pub targets: Vec<Target>,
    /// The rounds that had ended when it began.
    #[serde(skip)]
    pub history: Vec<Round>,
    pub rounds_before: usize,
    /// The most rollouts that its probes and its screen may take.
    pub rollouts: usize,
}

impl Aim {
    /// The task that it is probed on, if an edit that was kept meanwhile may have mended that and a score would show it.
    pub(super) fn overtaken_lead(&self, best: &str) -> Option<&String> {
        let lead = self.targets.first().filter(|_| self.cause.is_some() && self.start != best)?;
        (!lead.standing.latest.is_blind).then_some(&lead.task)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub task: String,
    pub standing: Standing,
}

impl Climb {
    pub fn kept(&self) -> impl Iterator<Item = &Round> {
        self.rounds.iter().filter(|round| round.decision == Decision::Kept)
    }

    /// How many rounds are over or under way, but for those that a fault has ended.
    pub fn begun(&self) -> usize {
        self.rounds.iter().filter(|round| round.decision != Decision::Fault).count()
            + self.pending.len()
    }

    /// The tasks that candidates are gated on.
    pub(super) fn gating(&self) -> &[String] {
        if self.gate.is_empty() { &self.learn } else { &self.gate }
    }

    /// The harness that has come of it. `None` if that is the seed.
    pub fn result(&self) -> Option<&str> {
        let is_reverted = self
            .checked
            .as_ref()
            .is_some_and(|(harness, has_led)| *harness == self.best && !has_led);
        (self.best != self.seed && !is_reverted).then_some(&self.best)
    }

    /// The aim with the record of edits that its editors are shown.
    pub(super) fn with_history(&self, aim: &Aim) -> Aim {
        let history = self.earlier.iter().chain(&self.rounds[..aim.rounds_before]);
        Aim { history: history.cloned().collect(), ..aim.clone() }
    }

    /// The number of the task's next draw.
    pub(super) fn next_draw(&mut self, task: &str) -> usize {
        let draws = self.draws.entry(task.to_owned()).or_default();
        *draws += 1;
        *draws
    }

    pub(super) fn book(&mut self, rollouts: usize, usage: Spend) {
        self.rollouts += rollouts;
        self.unbooked = (self.unbooked.0 + rollouts, self.unbooked.1 + usage);
    }

    /// Takes in a rollout of the best harness.
    pub(super) fn add(&mut self, task: &str, sample: Sample) {
        let is_first = self.best == self.seed && !self.standings.contains_key(task);
        let standing = self.standings.entry(task.to_owned()).or_default();
        standing.add(sample);
        if is_first {
            self.seed_failures.0 += 1;
            self.seed_failures.1 += usize::from(standing.is_failing);
            self.seed_scores = storable(self.seed_scores + standing.mean);
        }
    }

    pub(super) fn target(&self, task: &str) -> Target {
        Target { task: task.to_owned(), standing: self.standings[task].clone() }
    }

    /// Lets the tasks that met a fault be tried again. Gives whether there were any.
    pub fn clear_faults(&mut self) -> bool {
        let had_faults = !std::mem::take(&mut self.faults).is_empty();
        if had_faults {
            (self.ending, self.forgiven) =
                (None, self.rounds.len() + self.pending.len() - self.begun());
        }
        had_faults
    }
}
