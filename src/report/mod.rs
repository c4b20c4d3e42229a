//! What a run's records add up to.

mod figures;
mod terminal;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::figures::{Figures, Marks, percent};
use crate::budget::Bill;
use crate::error::Result;
use crate::judge::Raw;
use crate::judge::rows::{BaseRow, Row};
use crate::method::config::Config;
use crate::method::records::{Refinement, Summary};
use crate::model::Spend;
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Mode};
use crate::text;
use crate::trajectory::Outcome;

#[derive(Default, Serialize)]
pub struct Report {
    title: String,
    pub lines: Vec<Line>,
    rollout_usage: Spend,
    improver_usage: Spend,
    /// Of the whole runs, in all modes.
    bill: Bill,
    /// The gap between the modes at k=1, where they are two draws of one procedure.
    noise_floor: Option<f64>,
    pub warnings: Vec<String>,
}

/// One k and one mode.
#[derive(Serialize)]
pub struct Line {
    k: usize,
    mode: Mode,
    #[serde(flatten)]
    figures: Figures,
    domains: BTreeMap<String, Figures>,
    judge: Option<String>,
    /// How many criteria went in one call, if more than one did.
    judge_batch: Option<usize>,
    picks: Picks,
    fell_back_stages: usize,
    harnesses: BTreeMap<Refinement, usize>,
    delivered_nothing: usize,
    timed_out: usize,
}

#[derive(Default, Serialize)]
struct Picks {
    finals: usize,
    candidates: usize,
    bases: usize,
}

impl Report {
    /// Adds a run. A score counts only while its rollout is still the task's.
    pub fn add(
        &mut self,
        config: &Config,
        layout: &Layout,
        modes: &[Mode],
        settings: &Settings,
    ) -> Result<()> {
        self.bill.merge(Bill::load(&layout.ledger(), settings)?);
        let (identity, summaries) = (&config.identity, Summary::all(layout)?);
        let (rows, base_rows) = (Row::all(layout)?, BaseRow::all(layout)?);
        let seed = identity.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
        self.title = format!(
            "{} on {}{seed}: solver {}, improver {}",
            identity.bench, identity.substrate, config.models.executor, config.models.improver
        );
        let base_scores: BTreeMap<_, _> =
            base_rows.iter().filter_map(|row| Some((&row.run_dir, row.score.as_ref()?))).collect();

        let mut by_mode = Vec::new();
        for &mode in modes.iter().filter(|mode| rows.iter().any(|row| row.mode == **mode)) {
            let judged: BTreeMap<_, _> = rows
                .iter()
                .filter(|row| row.mode == mode)
                .filter_map(|row| Some((row.run_dir.as_ref()?, row)))
                .collect();
            let tasks: Vec<_> =
                summaries.iter().filter(|summary| summary.modes.contains_key(&mode)).collect();
            let row_of =
                |summary: &Summary| judged.get(&summary.answer(mode)?.chosen_run_dir).copied();
            let marks: Vec<_> = tasks
                .iter()
                .map(|summary| Marks {
                    domain: &summary.domain,
                    refined: row_of(summary).and_then(Row::score),
                    bases: summary
                        .base
                        .iter()
                        .filter_map(|base| base_scores.get(&base.run_dir).copied())
                        .collect(),
                })
                .collect();
            let line = Line::new(identity, mode, &tasks, &marks);

            let unjudged = tasks
                .iter()
                .filter(|summary| summary.answer(mode).is_some() && row_of(summary).is_none())
                .count();
            self.warnings.extend(line.warnings(unjudged, &marks));
            if line.judge.as_ref() == Some(&config.models.executor) {
                self.warnings.push(format!(
                    "{mode} k={}: the judge is the model that did the work, and may favour its own",
                    identity.k
                ));
            }
            self.lines.push(line);
            by_mode.push(
                tasks
                    .iter()
                    .map(|summary| &summary.task_id)
                    .zip(
                        marks
                            .iter()
                            .map(|marks| marks.refined.as_ref().map(|score| score.fraction())),
                    )
                    .collect::<BTreeMap<_, _>>(),
            );
        }
        if let (1, [parallel, sequential]) = (identity.k, by_mode.as_slice()) {
            let gaps = parallel
                .iter()
                .filter_map(|(task, score)| Some((*score)? - (*sequential.get(task)?)?));
            self.noise_floor = percent(gaps).map(f64::abs);
        }
        let stages = summaries
            .iter()
            .flat_map(|summary| summary.modes.values())
            .flat_map(|record| &record.stages);
        let rollouts = summaries
            .iter()
            .flat_map(|summary| &summary.base)
            .chain(stages.map(|stage| &stage.rollout));
        if let unconfined @ 1.. = rollouts.filter(|rollout| !rollout.confined).count() {
            self.warnings.push(format!(
                "k={}: {} ran without a sandbox, and could have read the checks",
                identity.k,
                text::count(unconfined, "rollout")
            ));
        }
        summaries.iter().for_each(|summary| self.add_usage(summary, modes));
        Ok(())
    }

    fn add_usage(&mut self, summary: &Summary, modes: &[Mode]) {
        let records = || modes.iter().filter_map(|mode| summary.modes.get(mode));
        let rollouts = summary
            .base
            .iter()
            .chain(records().flat_map(|record| &record.stages).map(|stage| &stage.rollout));
        self.rollout_usage = self.rollout_usage + rollouts.map(|rollout| rollout.usage).sum();
        let stages = records().filter_map(|record| Some(record.ledger.as_ref()?.session_usage));
        let closing = modes.iter().filter_map(|mode| Some(summary.selections.get(mode)?.usage));
        self.improver_usage = self.improver_usage + stages.chain(closing).sum();
    }
}

impl Line {
    fn new(identity: &Identity, mode: Mode, tasks: &[&Summary], marks: &[Marks]) -> Self {
        let mut by_domain = BTreeMap::<_, Vec<_>>::new();
        marks.iter().for_each(|marks| by_domain.entry(marks.domain).or_default().push(marks));
        let figures = |marks: &[&Marks]| Figures::of(&identity.bench, marks);
        let mut line = Self {
            k: identity.k,
            mode,
            figures: figures(&Vec::from_iter(marks)),
            domains: by_domain
                .into_iter()
                .map(|(domain, marks)| (domain.to_owned(), figures(&marks)))
                .collect(),
            judge: measurements(marks).find_map(|raw| raw.judge.clone()),
            judge_batch: measurements(marks).find_map(|raw| raw.judge_batch),
            picks: Picks::default(),
            fell_back_stages: 0,
            harnesses: BTreeMap::new(),
            delivered_nothing: 0,
            timed_out: 0,
        };
        for summary in tasks {
            let record = &summary.modes[&mode];
            line.fell_back_stages += record.fell_back.len();
            if let Some(refinement) = record.refinement {
                *line.harnesses.entry(refinement).or_default() += 1;
            }
            let Some(answer) = summary.answer(mode) else { continue };
            match (answer.chosen_is_base, record.finals.contains(&answer.chosen_label)) {
                (true, _) => line.picks.bases += 1,
                (false, true) => line.picks.finals += 1,
                (false, false) => line.picks.candidates += 1,
            }
            line.delivered_nothing += usize::from(!answer.delivered);
            line.timed_out += usize::from(answer.outcome == Outcome::TimedOut);
        }
        line
    }

    fn warnings(&self, unjudged: usize, marks: &[Marks]) -> Vec<String> {
        let metrics: BTreeSet<_> = measurements(marks).filter_map(|raw| raw.metric).collect();
        let metrics: Vec<_> = metrics.into_iter().map(|metric| metric.in_words()).collect();
        let batches: BTreeSet<_> = measurements(marks)
            .filter(|raw| raw.judge.is_some())
            .map(|raw| raw.judge_batch)
            .collect();
        let picks = self.picks.finals + self.picks.candidates + self.picks.bases;
        let refined = self.harnesses.get(&Refinement::Refined).copied().unwrap_or(0);
        const MIXED_BATCHES: &str = "these scores were made with different --judge-batch, and do \
            not compare; judge the answers and the bases with one";
        let warnings = [
            (
                unjudged > 0,
                format!(
                    "{} not been judged; run `harness2 judge`",
                    if unjudged == 1 {
                        "1 answer has".to_owned()
                    } else {
                        format!("{unjudged} answers have")
                    }
                ),
            ),
            (
                self.fell_back_stages > 0,
                format!(
                    "{} fell back; each task's summary.json says why",
                    text::count(self.fell_back_stages, "stage")
                ),
            ),
            (metrics.len() > 1, format!("the score mixes {}", metrics.join(" with "))),
            (batches.len() > 1, MIXED_BATCHES.to_owned()),
            (
                picks > 0 && refined * 5 <= picks,
                format!(
                    "{} of {picks} answers came from the base harness, so the score says little about refining",
                    picks.saturating_sub(refined)
                ),
            ),
        ];
        let raised = warnings.into_iter().filter(|(applies, _)| *applies);
        raised.map(|(_, warning)| format!("{} k={}: {warning}", self.mode, self.k)).collect()
    }
}

/// How each score was made, the bases' included.
fn measurements<'a>(marks: &'a [Marks]) -> impl Iterator<Item = &'a Raw> {
    marks
        .iter()
        .flat_map(|marks| marks.refined.iter().chain(marks.bases.iter().copied()))
        .map(|score| &score.raw)
}
