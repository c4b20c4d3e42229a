//! How a run departs from the usual loop, and how many jobs that makes.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::prompts::Templates;
use crate::queue::Plan;
use crate::store::layout::{Identity, Protocol};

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

    /// The least window that keeps `slots` busy, given that about k and a half jobs of a task can run at once.
    pub fn window_for(slots: usize, domains: usize, k: usize) -> Option<NonZeroUsize> {
        NonZeroUsize::new(slots.saturating_mul(2).div_ceil(domains.max(1) * (2 * k + 1)))
    }

    /// The edited harnesses of one task in one mode.
    pub fn stages(&self, k: usize) -> usize {
        if self.has(Ablation::Compose) { 3 * k } else { 2 * k }
    }

    /// The jobs of one task. The modes and the control share the k base rollouts. Under `guarded`
    /// this is the most that it takes.
    pub fn plan(&self, identity: &Identity, modes: usize, control: bool) -> Plan {
        let (k, control) = (identity.k, usize::from(control));
        let selections = match identity.protocol {
            Protocol::Guarded => 2,
            Protocol::Paper => usize::from(k > 1 || !self.has(Ablation::Compose)),
        };
        let calls = self.stages(k) + selections + usize::from(self.has(Ablation::Library));
        Plan {
            rollouts: k + (modes + control) * self.stages(k),
            improver_calls: modes * calls + control,
        }
    }

    /// The flags that are set, without their texts.
    pub fn flags(&self) -> Vec<String> {
        let parts = self.ablate.iter().map(|part| format!("--ablate {part:?}").to_lowercase());
        let others = [
            (self.use_checks, "--use-checks"),
            (self.guidance.is_some(), "--guidance"),
            (!self.prompts.is_empty(), "--prompts"),
        ];
        parts
            .chain(others.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned()))
            .chain((self.window() > 1).then(|| format!("--window {}", self.window())))
            .collect()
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
