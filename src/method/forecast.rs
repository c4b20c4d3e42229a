//! What is left of a run, and what it will cost if jobs go on as the measured ones did.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::call::{CallLabel, Choice, StageLabel, VoteLabel};
use super::recipe::{Recipe, chain_length, composer};
use super::records::Summary;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Layout, Mode, Protocol, TaskScope};
use crate::gateway::model::{Price, Spend};
use crate::rollout::{Label, LabelKind};
use crate::runtime::{Averages, CommandConditions, JobCount, JobKind, Worker, stored_results};
use crate::tasks::order::Domain;
use crate::tasks::{Bench, Inputs, Task};

/// How many stored jobs are averaged. More would slow the command and hardly move the mean.
const MAX_SAMPLES: usize = 2_000;
/// How many stored jobs are read to find samples. Most may be the judge's, which do not count.
const MAX_READ: usize = 20_000;

/// The models whose stored jobs the forecast goes by.
pub struct ModelNames<'a> {
    pub solver: &'a str,
    pub improver: &'a str,
}

#[derive(Serialize)]
pub struct Forecast {
    pub left: JobCount,
    pub measured: JobCount,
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

/// The work that a `run` command asks for.
pub struct Workload<'a> {
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    pub domains: &'a [Domain],
    pub modes: &'a [Mode],
    pub recipe: &'a Recipe,
    pub has_control: bool,
    pub slots: usize,
    /// The seed's fingerprint, if it can be read.
    pub seed: Option<String>,
    /// The solver and what it would run under, if the settings let that be known.
    pub solver: Option<(Worker, CommandConditions)>,
}

impl Workload<'_> {
    pub fn forecast(&self, models: Option<ModelNames>, settings: &Settings) -> Forecast {
        let left_in =
            |domain: &Domain| domain.tasks.iter().map(|task| self.left_of(task)).collect();
        let by_domain: Vec<Vec<_>> = self.domains.iter().map(left_in).collect();
        let left = by_domain.iter().flatten().copied().sum();
        let averages =
            models.map(|models| measure(self.layout, &models, settings)).unwrap_or_default();
        let estimate = averages.estimate(left);
        let chains = by_domain.iter().filter_map(|tasks| averages.estimate(self.chain(tasks)));
        let longest = chains.map(|chain| chain.seconds).fold(0.0, f64::max);
        Forecast {
            left,
            measured: averages.measured(),
            usd: estimate.filter(|estimate| estimate.is_priced).map(|estimate| estimate.amount.usd),
            tokens: estimate.map(|estimate| estimate.amount.tokens),
            seconds: estimate.map(|estimate| longest.max(estimate.seconds / self.slots as f64)),
        }
    }

    pub fn per_task(&self) -> JobCount {
        self.recipe.jobs(&self.layout.identity, self.modes.len(), self.has_control)
    }

    /// Whether the rollout in `dir` was made under other conditions than it would have now.
    fn is_outdated(&self, task: &Task, dir: &Path) -> bool {
        self.solver.as_ref().is_some_and(|(solver, command)| {
            command.changed_since(dir, &solver.conditions(command, task.deadline())).is_some()
        })
    }

    fn left_of(&self, task: &Task) -> JobCount {
        let (mut modes, mut has_control) = (self.modes.to_vec(), self.has_control);
        if let Ok(Some(summary)) = files::read_json::<Summary>(&self.layout.summary(&task.id)) {
            let inputs = Inputs::fingerprint_of(task, self.bench.answer_keys()).ok();
            if inputs.as_ref() != Some(&summary.task_fingerprint)
                || self.seed.as_ref() != Some(&summary.base_fingerprint)
                || summary
                    .compared_dirs()
                    .any(|dir| self.is_outdated(task, &self.layout.root.join(dir)))
            {
                return self.per_task();
            }
            modes.retain(|mode| summary.answer(*mode).is_none());
            has_control &= summary.control.is_none();
        }
        if modes.is_empty() && !has_control {
            return JobCount::default();
        }
        let (layout, k) = (self.layout, self.layout.identity.k);
        let mut left = self.recipe.jobs(&layout.identity, modes.len(), has_control);
        let mut count_off = |scope: TaskScope, jobs: Vec<(JobKind, String)>| {
            let stored = files::folders(&scope.jobs).unwrap_or_default();
            for (kind, label) in jobs {
                let mut namesakes =
                    stored.iter().filter(|dir| dir.file_stem() == Some(label.as_ref()));
                if namesakes.any(|dir| kind != JobKind::Rollout || !self.is_outdated(task, dir)) {
                    left.count_off(kind);
                }
            }
        };
        let rollout = |label: Label| (JobKind::Rollout, label.to_string());
        let call = |label: CallLabel| (JobKind::Improver, label.to_string());
        let vote = |choice, is_second| call(CallLabel::Vote(VoteLabel { choice, is_second }));

        let bases = 1..=self.recipe.jobs(&layout.identity, 0, has_control).rollouts;
        let bases = bases.map(|number| rollout(LabelKind::Base.numbered(number)));
        count_off(layout.of_bases().scope(&task.id), bases.collect());
        let control_vote = has_control.then(|| vote(Choice::Control, false));
        count_off(layout.scope(&task.id), Vec::from_iter(control_vote));
        for mode in modes {
            let finals = Choice::Finals { mode, k };
            let mut jobs =
                vec![vote(finals, false), vote(finals, true), call(CallLabel::Reflect { mode, k })];
            for round in 1..=k {
                let proposers = self.recipe.proposers(round);
                for label in proposers.into_iter().chain([composer(mode, round)]) {
                    let stage = StageLabel::Candidate(label);
                    jobs.extend([rollout(label), call(CallLabel::Edit { stage, attempt: 1 })]);
                }
            }
            count_off(layout.scope_in(mode, &task.id), jobs);
        }
        left
    }

    /// The jobs of a domain that must wait for each other.
    fn chain(&self, tasks: &[JobCount]) -> JobCount {
        let k = self.layout.identity.k;
        let steps = self.modes.iter().map(|mode| chain_length(*mode, k)).max().unwrap_or(0);
        let selects = k > 1 || self.layout.identity.protocol == Protocol::Guarded;
        let (rollouts, improver_calls) = (steps / 2 - 1, steps / 2 + usize::from(selects));
        let each = tasks.iter().map(|left| JobCount {
            rollouts: rollouts.min(left.rollouts),
            improver_calls: improver_calls.min(left.improver_calls),
        });
        let first_unfinished = tasks.iter().find(|left| **left != JobCount::default());
        let needs_base = first_unfinished.is_some_and(|left| left.rollouts > rollouts);
        let base = JobCount { rollouts: needs_base.into(), improver_calls: 0 };
        each.step_by(self.recipe.window()).chain([base]).sum()
    }
}

/// Averages the stored jobs of the same models, in this run first and then in any other.
pub fn measure(layout: &Layout, models: &ModelNames, settings: &Settings) -> Averages {
    let own = layout.own_jobs_dirs();
    let mut namespaces = files::folders(layout.jobs_dir()).unwrap_or_default();
    namespaces.sort_by_key(|dir| !own.contains(dir));
    let samples = namespaces.into_iter().flat_map(stored_results::<Sample>).take(MAX_READ);
    let mut averages = Averages::default();
    for mut sample in samples.flatten().take(MAX_SAMPLES) {
        let is_alike = match sample.kind {
            JobKind::Rollout => {
                sample.model == models.solver && sample.runner == layout.identity.substrate
            }
            _ => sample.model == models.improver,
        };
        let usage = &mut sample.usage;
        // The model's price may have been set after the job ran.
        if usage.unpriced_calls == usage.calls
            && let Ok(Some(price)) = Price::find(settings, &sample.model)
        {
            (usage.known_usd, usage.unpriced_calls) = (price.of(&usage.tokens), 0);
        }
        if is_alike {
            averages.add(sample.kind, sample.usage, sample.wall_clock_seconds);
        }
    }
    averages
}
