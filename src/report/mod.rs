//! What a run's records add up to.

mod terminal;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::budget::Bill;
use crate::error::Result;
use crate::judge::Metric;
use crate::judge::rows::{BaseRow, Row};
use crate::method::config::Config;
use crate::method::records::{Refinement, Summary};
use crate::model::Spend;
use crate::settings::Settings;
use crate::store::layout::{Layout, Mode};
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
    graded: usize,
    ungraded: usize,
    /// 100 times the mean over graded tasks, each weighing the same.
    score: Option<f64>,
    picks: Picks,
    fell_back_stages: usize,
    harnesses: BTreeMap<Refinement, usize>,
    delivered_nothing: usize,
    timed_out: usize,
    against_base: Option<Comparison>,
}

#[derive(Default, Serialize)]
struct Picks {
    finals: usize,
    candidates: usize,
    bases: usize,
}

/// On the tasks that have both a base score and a refined one.
#[derive(Serialize)]
struct Comparison {
    tasks: usize,
    base: f64,
    refined: f64,
    higher: usize,
    same: usize,
    lower: usize,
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
        let base_scores: BTreeMap<_, _> = base_rows
            .iter()
            .filter_map(|row| Some((&row.run_dir, row.score.as_ref()?.fraction())))
            .collect();
        let base_score = |summary: &Summary| {
            mean(summary.base.iter().filter_map(|base| base_scores.get(&base.run_dir).copied()))
        };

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
            let scores: Vec<_> =
                tasks.iter().map(|summary| row_of(summary).and_then(|row| row.frac)).collect();
            let pairs: Vec<_> = tasks
                .iter()
                .zip(&scores)
                .filter_map(|(summary, score)| base_score(summary).zip(*score))
                .collect();
            let line = Line::new(identity.k, mode, &tasks, &scores, Comparison::of(&pairs));

            let unjudged = tasks
                .iter()
                .filter(|summary| summary.answer(mode).is_some() && row_of(summary).is_none())
                .count();
            let metrics: BTreeSet<Metric> =
                tasks.iter().filter_map(|summary| row_of(summary)?.raw.as_ref()?.metric).collect();
            self.warnings.extend(line.warnings(unjudged, metrics.len() > 1));
            self.lines.push(line);
            by_mode.push(
                tasks
                    .iter()
                    .map(|summary| &summary.task_id)
                    .zip(scores)
                    .collect::<BTreeMap<_, _>>(),
            );
        }
        if let (1, [parallel, sequential]) = (identity.k, by_mode.as_slice()) {
            let gaps = parallel
                .iter()
                .filter_map(|(task, score)| Some((*score)? - (*sequential.get(task)?)?));
            self.noise_floor = mean(gaps).map(|gap| 100.0 * gap.abs());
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
    fn new(
        k: usize,
        mode: Mode,
        tasks: &[&Summary],
        scores: &[Option<f64>],
        against_base: Option<Comparison>,
    ) -> Self {
        let graded = scores.iter().flatten().count();
        let mut line = Self {
            k,
            mode,
            graded,
            ungraded: tasks.len() - graded,
            score: mean(scores.iter().flatten().copied()).map(|mean| 100.0 * mean),
            picks: Picks::default(),
            fell_back_stages: 0,
            harnesses: BTreeMap::new(),
            delivered_nothing: 0,
            timed_out: 0,
            against_base,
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

    fn warnings(&self, unjudged: usize, mixes_metrics: bool) -> Vec<String> {
        let picks = self.picks.finals + self.picks.candidates + self.picks.bases;
        let refined = self.harnesses.get(&Refinement::Refined).copied().unwrap_or(0);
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
            (
                mixes_metrics,
                "the score mixes pass-or-fail checks with ratings out of 100".to_owned(),
            ),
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

impl Comparison {
    /// Each pair is a task's base score and its refined one.
    fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        const TIE: f64 = 1e-9;
        let higher = pairs.iter().filter(|(base, refined)| refined - base > TIE).count();
        let lower = pairs.iter().filter(|(base, refined)| base - refined > TIE).count();
        Some(Self {
            tasks: pairs.len(),
            base: 100.0 * mean(pairs.iter().map(|pair| pair.0))?,
            refined: 100.0 * mean(pairs.iter().map(|pair| pair.1))?,
            higher,
            same: pairs.len() - higher - lower,
            lower,
        })
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0u32, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}
