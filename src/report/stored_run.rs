//! A stored run, as the score and the cost of each way of answering each task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::store::layout::{Layout, Mode};
use crate::gateway::model::Spend;
use crate::judge::Score;
use crate::method::config::Config;
use crate::method::records::{RolloutRecord, Summary};
use crate::study::judging::rows::{BaseRow, Row};

pub struct Run {
    pub config: Config,
    pub layout: Layout,
    pub summaries: Vec<Summary>,
    /// Keyed by the rollout's folder, so that a score counts only while its rollout is still the task's.
    rows: BTreeMap<(Mode, Option<PathBuf>), Row>,
    /// `None` for a rollout that was judged and got no score.
    base_scores: BTreeMap<PathBuf, Option<Score>>,
}

/// The answers that one way of working gave to a task, each with its score and what it cost.
#[derive(Default)]
pub struct Arm {
    pub answers: Vec<(Score, Spend)>,
    /// Whether a fault or a broken check left it without an answer that it was to have.
    pub has_failed: bool,
}

/// The scores of one task in one run.
pub struct TaskScores<'a> {
    pub summary: &'a Summary,
    pub refined: Arm,
    pub base: Arm,
    pub control: Arm,
    /// The answer of the run that this one is compared with.
    pub rival: Arm,
    /// Whether a check's results were used in making the answer.
    pub saw_check: bool,
    pub is_unjudged: bool,
}

impl Run {
    pub fn load(layout: Layout) -> Result<Option<Self>> {
        let Some(config) = Config::load(&layout)? else { return Ok(None) };
        let rows = Row::all(&layout)?.into_iter().map(|row| ((row.mode, row.run_dir.clone()), row));
        let bases = BaseRow::all(&layout)?.into_iter().map(|row| (row.run_dir, row.score));
        Ok(Some(Self {
            config,
            summaries: Summary::all(&layout)?,
            rows: rows.collect(),
            base_scores: bases.collect(),
            layout,
        }))
    }

    pub fn is_judged(&self, mode: Mode) -> bool {
        self.rows.keys().any(|(judged, _)| *judged == mode)
    }

    /// The score of the rollout in `run_dir`, if it is a base, a control or this mode's answer.
    pub fn score_of(&self, mode: Mode, run_dir: &Path) -> Option<Score> {
        let answer = self.rows.get(&(mode, Some(run_dir.to_owned()))).and_then(Row::score);
        answer.or_else(|| self.base_scores.get(run_dir)?.clone())
    }

    /// The scores of every task that was tried in this mode.
    pub fn task_scores(
        &self,
        mode: Mode,
        rival: Option<&Self>,
    ) -> impl Iterator<Item = TaskScores<'_>> {
        let tasks = self.summaries.iter().filter(move |summary| summary.modes.contains_key(&mode));
        tasks.map(move |summary| {
            let control = summary.control.iter().filter_map(|control| {
                let rollouts = control.rollouts.iter().map(|rollout| rollout.usage);
                Some((control.chosen()?, control.selection.usage + rollouts.sum()))
            });
            let mut control = self.of_bases(control);
            control.has_failed |= summary.control_error.is_some();
            let rival = rival.and_then(|run| {
                Some((run, run.same_task(summary).filter(|same| !same.used_check)?))
            });
            TaskScores {
                summary,
                refined: self.answer(summary, mode),
                base: self.of_bases(summary.base.iter().map(|base| (base, base.usage))),
                control,
                rival: rival.map(|(run, same)| run.answer(same, mode)).unwrap_or_default(),
                saw_check: summary.used_check,
                is_unjudged: summary.answer(mode).is_some() && self.row(summary, mode).is_none(),
            }
        })
    }

    fn same_task(&self, other: &Summary) -> Option<&Summary> {
        let position = self.summaries.binary_search_by(|own| own.task_id.cmp(&other.task_id));
        Some(&self.summaries[position.ok()?])
            .filter(|same| same.task_fingerprint == other.task_fingerprint)
    }

    fn row(&self, summary: &Summary, mode: Mode) -> Option<&Row> {
        self.rows.get(&(mode, Some(summary.answer(mode)?.chosen_run_dir.clone())))
    }

    fn answer(&self, summary: &Summary, mode: Mode) -> Arm {
        let (row, cost) = (self.row(summary, mode), summary.cost(&[mode]));
        let has_failed = row.map_or(summary.problem(mode).is_some(), |row| row.score().is_none());
        Arm { answers: Vec::from_iter(row.and_then(Row::score).zip(Some(cost))), has_failed }
    }

    fn of_bases<'r>(&self, rollouts: impl Iterator<Item = (&'r RolloutRecord, Spend)>) -> Arm {
        let judged =
            Vec::from_iter(rollouts.filter_map(|(rollout, cost)| {
                Some((self.base_scores.get(&rollout.run_dir)?, cost))
            }));
        let answers = Vec::from_iter(
            judged.iter().filter_map(|(score, cost)| Some(((*score).clone()?, *cost))),
        );
        Arm { has_failed: answers.len() < judged.len(), answers }
    }
}
