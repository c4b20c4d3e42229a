//! `judged.json` and `base_judged.json`, and the passes that fill them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Judge, Raw, Score};
use crate::console;
use crate::error::{Error, Result};
use crate::method::records::{Control, RolloutRecord, Summary};
use crate::store::layout::{Layout, Mode};
use crate::store::{FormatVersion, files};

/// The score of one task's answer in one mode.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    format_version: FormatVersion,
    pub task_id: String,
    pub mode: Mode,
    k: usize,
    pub label: Option<String>,
    run_id: Option<String>,
    /// Tells this rollout from a later one under the same id.
    pub run_dir: Option<PathBuf>,
    chosen_is_base: bool,
    n_passed: Option<f64>,
    n_criteria: f64,
    all_pass: Option<bool>,
    pub raw: Option<Raw>,
    pub error: Option<String>,
    pub frac: Option<f64>,
    pub graded: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BaseRow {
    format_version: FormatVersion,
    pub task: String,
    pub label: String,
    run_id: String,
    pub run_dir: PathBuf,
    pub score: Option<Score>,
    pub error: Option<String>,
}

impl Row {
    pub fn path(layout: &Layout) -> PathBuf {
        layout.run_dir().join("judged.json")
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        Ok(files::read_json(&Self::path(layout))?.unwrap_or_default())
    }

    pub fn score(&self) -> Option<Score> {
        let (n_passed, all_pass, raw) = (self.n_passed?, self.all_pass?, self.raw.clone()?);
        Some(Score { n_passed, n_criteria: self.n_criteria, all_pass, raw })
    }

    fn new(summary: &Summary, mode: Mode, score: Result<Score>) -> Self {
        let (selection, error) =
            (summary.selections.get(&mode), score.as_ref().err().map(ToString::to_string));
        let score = score.ok();
        Self {
            format_version: FormatVersion,
            task_id: summary.task_id.clone(),
            mode,
            k: summary.k,
            label: selection.map(|selection| selection.chosen_label.clone()),
            run_id: selection.map(|selection| selection.chosen_run_id.clone()),
            run_dir: summary.answer(mode).map(|answer| answer.chosen_run_dir.clone()),
            chosen_is_base: selection.is_some_and(|selection| selection.chosen_is_base),
            n_passed: score.as_ref().map(|score| score.n_passed),
            n_criteria: score.as_ref().map_or(0.0, |score| score.n_criteria),
            all_pass: score.as_ref().map(|score| score.all_pass),
            frac: score.as_ref().map(Score::fraction),
            graded: score.is_some(),
            raw: score.map(|score| score.raw),
            error,
        }
    }
}

impl BaseRow {
    pub fn path(layout: &Layout) -> PathBuf {
        layout.run_dir().join("base_judged.json")
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        Ok(files::read_json(&Self::path(layout))?.unwrap_or_default())
    }
}

/// A rollout to be scored: a base rollout, or else the answer of a mode.
pub struct Target<'a> {
    pub summary: &'a Summary,
    pub mode: Mode,
    base: Option<&'a RolloutRecord>,
}

impl<'a> Target<'a> {
    pub fn answers(summaries: &'a [Summary], modes: &[Mode]) -> Vec<Self> {
        let attempted = summaries.iter().flat_map(|summary| {
            summary.modes.keys().map(move |&mode| Self { summary, mode, base: None })
        });
        attempted.filter(|target| modes.contains(&target.mode)).collect()
    }

    /// With the control's pick.
    pub fn bases(summaries: &'a [Summary]) -> Vec<Self> {
        let of = |summary: &'a Summary| {
            let pick = summary.control.iter().filter_map(Control::chosen);
            let pick =
                pick.filter(|pick| summary.base.iter().all(|base| base.run_dir != pick.run_dir));
            summary.base.iter().chain(pick).map(move |base| Self {
                summary,
                mode: Mode::Parallel,
                base: Some(base),
            })
        };
        summaries.iter().flat_map(of).collect()
    }

    pub(super) fn run_dir(&self) -> Result<&Path> {
        let answer = self.summary.answer(self.mode).map(|answer| &*answer.chosen_run_dir);
        self.base.map(|base| &*base.run_dir).or(answer).ok_or_else(|| {
            Error::failed(
                self.summary.problem(self.mode).map_or("it has no answer", String::as_str),
            )
        })
    }
}

/// Whether a judge model has rated anything in this run.
pub fn has_ratings(layout: &Layout) -> Result<bool> {
    let answers = Row::all(layout)?.into_iter().filter_map(|row| row.raw);
    let bases = BaseRow::all(layout)?.into_iter().filter_map(|row| Some(row.score?.raw));
    Ok(answers.chain(bases).any(|raw| raw.judge.is_some()))
}

fn warn_of_kept_grade(subject: &str, why: &str) {
    console::warn(format!("{subject} keeps its earlier grade: {why}"));
}

impl Judge<'_> {
    /// In the order of `targets`. Only so many are open at once as can keep the slots full, since each holds its text.
    async fn scores<'t, 's>(
        &self,
        targets: &'t [Target<'s>],
    ) -> impl Iterator<Item = (&'t Target<'s>, Result<Score>)> + use<'t, 's> {
        let scoring = stream::iter(targets.iter().enumerate())
            .map(async |(at, target)| (at, self.score(target).await));
        let scores: BTreeMap<_, _> = scoring.buffer_unordered(self.queue.width()).collect().await;
        targets.iter().zip(scores.into_values())
    }

    /// Scores the answers in `modes`, merges them into `judged.json`, and gives their rows.
    pub async fn answers(&self, summaries: &[Summary], modes: &[Mode]) -> Result<Vec<Row>> {
        let (targets, layout) = (Target::answers(summaries, modes), self.panel.layout);
        let mut rows: Vec<_> = self
            .scores(&targets)
            .await
            .map(|(target, score)| Row::new(target.summary, target.mode, score))
            .collect();
        let key = |row: &Row| (row.task_id.clone(), row.mode);
        let mut merged: BTreeMap<_, _> =
            Row::all(layout)?.into_iter().map(|row| (key(&row), row)).collect();
        for row in &mut rows {
            let earlier = merged
                .get(&key(row))
                .filter(|earlier| earlier.graded && earlier.run_dir == row.run_dir);
            if let (Some(earlier), Some(error)) = (earlier, &row.error) {
                warn_of_kept_grade(&row.task_id, error);
                *row = earlier.clone();
            }
            merged.insert(key(row), row.clone());
        }
        files::write_json(&Row::path(layout), &merged.into_values().collect::<Vec<_>>())?;
        Ok(rows)
    }

    /// Scores every base rollout, and rewrites `base_judged.json`.
    pub async fn bases(&self, summaries: &[Summary]) -> Result<Vec<BaseRow>> {
        let targets = Target::bases(summaries);
        let rows = BaseRow::all(self.panel.layout)?.into_iter();
        let earlier: BTreeMap<_, _> =
            rows.filter_map(|row| Some((row.run_dir, row.score?))).collect();
        let rows = self.scores(&targets).await.filter_map(|(target, score)| {
            let base = target.base?;
            let score = score.or_else(|error| {
                let kept = earlier.get(&base.run_dir).cloned();
                kept.inspect(|_| warn_of_kept_grade(&base.run_id, &error.message)).ok_or(error)
            });
            Some(BaseRow {
                format_version: FormatVersion,
                task: target.summary.task_id.clone(),
                label: base.label.clone(),
                run_id: base.run_id.clone(),
                run_dir: base.run_dir.clone(),
                error: score.as_ref().err().map(ToString::to_string),
                score: score.ok(),
            })
        });
        let rows = rows.collect();
        // A pass that was stopped must not replace a whole one.
        self.queue.require_running()?;
        files::write_json(&BaseRow::path(self.panel.layout), &rows).map(|()| rows)
    }
}
