//! What is left of a run, and what it will cost if jobs go on as the measured ones did.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::recipe::Recipe;
use super::records::Summary;
use super::trial::chain_length;
use crate::bench::order::Domain;
use crate::bench::{Bench, Inputs, Task};
use crate::model::{Price, Spend};
use crate::queue::{Averages, JobKind, Plan};
use crate::settings::Settings;
use crate::store::files;
use crate::store::layout::{Layout, Mode, Protocol};

/// More jobs would slow the command and hardly move the mean.
const MAX_READ: usize = 2_000;

/// Whose jobs the forecast may go by.
pub struct Cast<'a> {
    pub solver: &'a str,
    pub improver: &'a str,
}

#[derive(Serialize)]
pub struct Forecast {
    pub left: Plan,
    pub measured: Plan,
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    pub seconds: Option<f64>,
}

#[derive(Deserialize)]
struct Sample {
    kind: JobKind,
    model: String,
    runner: String,
    usage: Spend,
    wall_clock_seconds: f64,
}

pub struct Question<'a> {
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    pub domains: &'a [Domain],
    pub modes: &'a [Mode],
    pub recipe: &'a Recipe,
    pub has_control: bool,
    pub slots: usize,
    /// The seed's fingerprint, if it can be read.
    pub seed: Option<String>,
}

impl Question<'_> {
    pub fn forecast(&self, cast: Option<Cast>, settings: &Settings) -> Forecast {
        let by_domain: Vec<Vec<_>> = self
            .domains
            .iter()
            .map(|domain| domain.tasks.iter().map(|task| self.left_of(task)).collect())
            .collect();
        let left = by_domain.iter().flatten().copied().sum();
        let averages = cast.map(|cast| self.measure(&cast, settings)).unwrap_or_default();
        let estimate = averages.estimate(left);
        let longest_chain =
            by_domain.iter().filter_map(|tasks| averages.estimate(self.chain(tasks)));
        let longest_chain = longest_chain.map(|chain| chain.seconds).fold(0.0, f64::max);
        Forecast {
            left,
            measured: averages.measured(),
            usd: estimate.filter(|estimate| estimate.is_priced).map(|estimate| estimate.amount.usd),
            tokens: estimate.map(|estimate| estimate.amount.tokens),
            seconds: estimate
                .map(|estimate| longest_chain.max(estimate.seconds / self.slots as f64)),
        }
    }

    pub fn per_task(&self) -> Plan {
        self.recipe.plan(&self.layout.identity, self.modes.len(), self.has_control)
    }

    fn left_of(&self, task: &Task) -> Plan {
        let (mut modes, mut has_control) = (self.modes.to_vec(), self.has_control);
        if let Ok(Some(summary)) = files::read_json::<Summary>(&self.layout.summary(&task.id)) {
            let inputs = Inputs::fingerprint_of(task, self.bench.answer_keys()).ok();
            if inputs.as_ref() != Some(&summary.task_fingerprint)
                || self.seed.as_ref() != Some(&summary.base_fingerprint)
            {
                return self.per_task();
            }
            modes.retain(|mode| summary.answer(*mode).is_none());
            has_control &= summary.control.is_none();
        }
        if modes.is_empty() && !has_control {
            return Plan::default();
        }
        let identity = &self.layout.identity;
        let mut plan = self.recipe.plan(identity, modes.len(), has_control);
        let labels = |layout: &Layout, mode| -> BTreeSet<_> {
            let dirs = files::list(&layout.task_jobs_dir(mode, &task.id)).unwrap_or_default();
            dirs.iter().filter_map(|dir| Some(dir.file_stem()?.to_str()?.to_owned())).collect()
        };
        let shared = labels(&self.layout.of_bases(), Mode::Parallel);
        let bases = 1..=self.recipe.plan(identity, 0, has_control).rollouts;
        let done = bases.filter(|number| shared.contains(&format!("base{number}")));
        done.for_each(|_| plan.count_off(JobKind::Rollout));
        for label in modes.iter().flat_map(|mode| labels(self.layout, *mode)) {
            match label.split('.').collect::<Vec<_>>()[..] {
                ["select", "control"] if !has_control => {}
                [rollout] if !rollout.starts_with("base") => plan.count_off(JobKind::Rollout),
                [_, "a1"] | ["select" | "experience", _] => plan.count_off(JobKind::Improver),
                _ => {}
            }
        }
        plan
    }

    /// The jobs of a domain that must wait for each other.
    fn chain(&self, tasks: &[Plan]) -> Plan {
        let k = self.layout.identity.k;
        let steps = self.modes.iter().map(|mode| chain_length(*mode, k)).max().unwrap_or(0);
        let selects = k > 1 || self.layout.identity.protocol == Protocol::Guarded;
        let (rollouts, improver_calls) = (steps / 2 - 1, steps / 2 + usize::from(selects));
        let each = tasks.iter().map(|left| Plan {
            rollouts: rollouts.min(left.rollouts),
            improver_calls: improver_calls.min(left.improver_calls),
        });
        let first_base = tasks
            .iter()
            .find(|left| **left != Plan::default())
            .is_some_and(|left| left.rollouts > rollouts);
        each.step_by(self.recipe.window())
            .chain([Plan { rollouts: first_base.into(), improver_calls: 0 }])
            .sum()
    }

    /// Goes by the stored jobs of the same models, in this run first and then in any other.
    fn measure(&self, cast: &Cast, settings: &Settings) -> Averages {
        let within = |dir: &Path| files::list(dir).unwrap_or_default();
        let own = Mode::BOTH.map(|mode| self.layout.identity.namespace(mode));
        let mut namespaces = within(self.layout.jobs_dir());
        namespaces.sort_by_key(|dir| !own.contains(&files::name_of(dir)));
        let jobs = namespaces.iter().flat_map(|dir| within(dir)).flat_map(|task| within(&task));
        let mut averages = Averages::default();
        for job in jobs.filter(|job| !files::name_of(job).starts_with("verdict.")).take(MAX_READ) {
            let Ok(Some(mut sample)) = files::read_json::<Sample>(&job.join("result.json")) else {
                continue;
            };
            let is_alike = match sample.kind {
                JobKind::Rollout => {
                    sample.model == cast.solver && sample.runner == self.layout.identity.substrate
                }
                _ => sample.model == cast.improver,
            };
            let usage = &mut sample.usage;
            // The price may have been given since.
            if usage.unpriced_calls == usage.calls
                && let Ok(Some(price)) = Price::find(settings, &sample.model, &sample.model)
            {
                (usage.known_usd, usage.unpriced_calls) = (price.of(&usage.tokens), 0);
            }
            if is_alike {
                averages.add(sample.kind, sample.usage, sample.wall_clock_seconds);
            }
        }
        averages
    }
}
