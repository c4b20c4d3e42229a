//! `judged.json` and `base_judged.json`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::store::layout::{Layout, Mode};
use crate::base::store::{FormatVersion, files};
use crate::judge::{Raw, Score};
use crate::method::records::{RolloutRecord, Summary};
use crate::rollout::Label;

/// The score of one task's answer in one mode.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    format_version: FormatVersion,
    pub task_id: String,
    pub mode: Mode,
    k: usize,
    pub label: Option<Label>,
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
    pub label: Label,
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

    pub(super) fn new(summary: &Summary, mode: Mode, score: Result<Score>) -> Self {
        let (selection, error) =
            (summary.selections.get(&mode), score.as_ref().err().map(ToString::to_string));
        let score = score.ok();
        Self {
            format_version: FormatVersion,
            task_id: summary.task_id.clone(),
            mode,
            k: summary.k,
            label: selection.map(|selection| selection.chosen_label),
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
    pub(super) fn new(task: &str, base: &RolloutRecord, score: Result<Score>) -> Self {
        Self {
            format_version: FormatVersion,
            task: task.to_owned(),
            label: base.label,
            run_id: base.run_id.clone(),
            run_dir: base.run_dir.clone(),
            error: score.as_ref().err().map(ToString::to_string),
            score: score.ok(),
        }
    }

    pub fn path(layout: &Layout) -> PathBuf {
        layout.run_dir().join("base_judged.json")
    }

    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        Ok(files::read_json(&Self::path(layout))?.unwrap_or_default())
    }
}

/// Whether a judge model has rated anything in this run.
pub fn has_ratings(layout: &Layout) -> Result<bool> {
    let answers = Row::all(layout)?.into_iter().filter_map(|row| row.raw);
    let bases = BaseRow::all(layout)?.into_iter().filter_map(|row| Some(row.score?.raw));
    Ok(answers.chain(bases).any(|raw| raw.judge.is_some()))
}
