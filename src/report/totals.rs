//! What the records of one or more runs add up to.

use std::collections::BTreeMap;

use serde::Serialize;

use super::line::Line;
use super::stored_run::{Run, TaskScores};
use super::warnings;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Mode, Protocol};
use crate::gateway::budget::Bill;
use crate::gateway::model::Spend;
use crate::method::config::Config;
use crate::study::percent;

#[derive(Default, Serialize)]
pub struct Report {
    pub(super) title: String,
    pub(super) protocol: Protocol,
    pub(super) variant: Option<String>,
    pub(super) seeds: Vec<i64>,
    /// The flags that change the method.
    pub(super) flags: Vec<String>,
    /// The name of the run that `against_variant` compares with.
    pub(super) against: Option<String>,
    pub lines: Vec<Line>,
    pub(super) rollout_usage: Spend,
    pub(super) improver_usage: Spend,
    /// The bill of the whole runs, in all modes.
    pub(super) bill: Bill,
    /// The gap between the modes at k=1, where they are two draws of one procedure.
    pub(super) noise_floor: Option<f64>,
    pub warnings: Vec<String>,
}

impl Report {
    /// Adds one k. `runs` differ in their seed alone, and each comes with its rival, if there is one.
    pub fn add(
        &mut self,
        runs: &[(Run, Option<Run>)],
        modes: &[Mode],
        settings: &Settings,
    ) -> Result<()> {
        let Some((Run { config, .. }, rival)) = runs.first() else { return Ok(()) };
        let (identity, own) = (&config.identity, || runs.iter().map(|(run, _)| run));
        self.seeds = own().filter_map(|run| run.config.identity.seed).collect();
        self.title = title(config, &self.seeds);
        (self.protocol, self.variant) = (identity.protocol, identity.variant.clone());
        self.flags = config.recipe.flags();
        self.against = rival.as_ref().map(|rival| rival_name(&rival.config.identity, identity));

        let mut by_mode = Vec::new();
        for &mode in modes.iter().filter(|mode| own().any(|run| run.is_judged(**mode))) {
            let scored: Vec<_> = runs
                .iter()
                .flat_map(|(run, rival)| run.task_scores(mode, rival.as_ref()))
                .collect();
            let line = Line::new(identity, mode, &scored);
            self.warnings.extend(warnings::of_line(&line, &scored, config, rival.is_some()));
            self.lines.push(line);
            let scores = scored.iter().filter_map(|TaskScores { summary, refined, .. }| {
                Some(((&summary.task_id, summary.seed), refined.answers.first()?.0.fraction()))
            });
            by_mode.push(scores.collect::<BTreeMap<_, _>>());
        }
        // Under `guarded` both modes may keep the same base rollout, which hides the noise.
        if let (1, Protocol::Paper, [parallel, sequential]) =
            (identity.k, identity.protocol, by_mode.as_slice())
        {
            let gaps =
                parallel.iter().filter_map(|(task, score)| Some(score - sequential.get(task)?));
            self.noise_floor = percent(gaps).map(f64::abs);
        }
        for run in own() {
            self.bill.merge(Bill::load(&run.layout.ledger(), settings)?);
            self.warnings.extend(warnings::of_run(run));
            for summary in &run.summaries {
                let rollouts = summary.rollouts(modes).map(|rollout| rollout.usage);
                self.rollout_usage = self.rollout_usage + rollouts.sum();
                self.improver_usage = self.improver_usage + summary.improver_usage(modes);
            }
        }
        Ok(())
    }
}

fn title(Config { identity, models, .. }: &Config, seeds: &[i64]) -> String {
    let mut title = format!("{} on {}", identity.bench, identity.substrate);
    title.extend((identity.protocol == Protocol::Guarded).then_some(", guarded"));
    title.extend(identity.variant.as_ref().map(|name| format!(", variant {name}")));
    match Vec::from_iter(seeds.iter().map(i64::to_string)).as_slice() {
        [] => {}
        [seed] => title += &format!(", seed {seed}"),
        seeds => title += &format!(", seeds {} pooled by task", seeds.join(", ")),
    }
    format!("{title}: solver {}, improver {}", models.executor, models.improver)
}

fn rival_name(rival: &Identity, own: &Identity) -> String {
    match rival.protocol == own.protocol {
        true => rival.variant.clone().unwrap_or_else(|| "default".to_owned()),
        false => rival.protocol.to_string(),
    }
}
