//! How a run departs from the usual loop, and how many jobs that makes.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::prompts::Templates;
use crate::base::error::{Error, Result};
use crate::base::store::layout::{Identity, Mode, Protocol};
use crate::formats::harness::Surface;
use crate::rollout::{Label, LabelKind};
use crate::runtime::JobCount;
use crate::tasks::{Bench, Task};

/// The number of jobs that follow a task's last rollout: selection, then reflection.
pub const CLOSING_STEPS: usize = 2;

/// The longest chain of jobs in one mode, after the base rollouts.
pub fn chain_length(mode: Mode, k: usize) -> usize {
    CLOSING_STEPS + if mode == Mode::Sequential { 4 * k } else { 4 }
}

pub fn composer(mode: Mode, number: usize) -> Label {
    let kind = if mode == Mode::Parallel { LabelKind::Composition } else { LabelKind::Checkpoint };
    kind.numbered(number)
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Ablation {
    /// No reflection, and no lessons from earlier tasks
    Library,
    /// One kind of proposer in place of the general and the domain one
    Split,
    /// No composer: the selector picks among the probes
    Compose,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub ablate: BTreeSet<Ablation>,
    pub use_checks: bool,
    pub guidance: Option<String>,
    pub prompts: Templates,
    /// How many tasks of a domain run at once. One, if unset.
    pub window: Option<NonZeroUsize>,
}

impl Recipe {
    pub fn has(&self, part: Ablation) -> bool {
        !self.ablate.contains(&part)
    }

    pub fn window(&self) -> usize {
        self.window.map_or(1, NonZeroUsize::get)
    }

    pub fn shows_check(&self, task: &Task) -> bool {
        self.use_checks && task.has_check()
    }

    /// The labels of the two proposers of a round.
    pub fn proposers(&self, round: usize) -> [Label; 2] {
        match self.has(Ablation::Split) {
            true => [LabelKind::General, LabelKind::Domain].map(|kind| kind.numbered(round)),
            false => [2 * round - 1, 2 * round].map(|number| LabelKind::Sole.numbered(number)),
        }
    }

    /// The number of edited harnesses of one task in one mode.
    pub fn stages(&self, k: usize) -> usize {
        if self.has(Ablation::Compose) { 3 * k } else { 2 * k }
    }

    /// The jobs of one task. The modes and the control share the k base rollouts. Under `guarded`
    /// this is the most that it takes.
    pub fn jobs(&self, identity: &Identity, modes: usize, control: bool) -> JobCount {
        let (k, control) = (identity.k, usize::from(control));
        let selections = match identity.protocol {
            Protocol::Guarded => 2,
            Protocol::Paper => usize::from(k > 1 || !self.has(Ablation::Compose)),
        };
        let calls = self.stages(k) + selections + usize::from(self.has(Ablation::Library));
        JobCount {
            rollouts: k + (modes + control) * self.stages(k),
            improver_calls: modes * calls + control,
        }
    }

    /// Refuses a recipe that cannot work on these tasks. `task` is any one of them.
    pub fn check(&self, bench: &dyn Bench, task: &Task, surface: &Surface) -> Result<()> {
        if self.use_checks && !bench.tasks().iter().any(Task::has_check) {
            return Err(Error::fatal("--use-checks: no task has a check")
                .hint("give the tasks a check.py, or a `check` in task.toml"));
        }
        self.prompts.check(bench.profile(task), task, surface)
    }

    /// The flags that are set, without their texts.
    pub fn flags(&self) -> Vec<String> {
        let parts = self.ablate.iter().map(|part| format!("--ablate {part:?}").to_lowercase());
        let others = [
            (self.use_checks, "--use-checks"),
            (self.guidance.is_some(), "--guidance"),
            (!self.prompts.is_empty(), "--prompts"),
        ];
        let others = others.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned());
        let window = (self.window() > 1).then(|| format!("--window {}", self.window()));
        parts.chain(others).chain(window).collect()
    }

    /// The flags whose values are not the same.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let flags = [
            (self.ablate != other.ablate, "--ablate"),
            (self.use_checks != other.use_checks, "--use-checks"),
            (self.guidance != other.guidance, "--guidance"),
            (self.prompts != other.prompts, "--prompts"),
            (self.window() != other.window(), "--window"),
        ];
        flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1).collect()
    }
}
