//! `summary.json` and its parts. The field names are those of the Python reference.

use std::collections::BTreeMap;
use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::store::layout::{Layout, Mode};
use crate::base::store::{FormatVersion, files};
use crate::formats::harness::export::Learned;
use crate::formats::harness::{Surface, Tree};
use crate::formats::trajectory::Outcome;
use crate::gateway::model::Spend;
use crate::rollout::{Label, Rollout};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Ok,
    #[default]
    Partial,
    BaseFailed,
    /// The task was finished by an earlier command.
    Skipped,
    /// The run ended before the task did.
    Stopped,
}

/// What became of the harness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Refinement {
    #[display("refined")]
    Refined,
    /// Edits were tried, and the base was judged better.
    #[display("base preferred to the edits")]
    BasePreferred,
    #[display("no edit proposed")]
    NoEdits,
    /// The base stayed because a stage brought no valid tree.
    #[display("fell back to the base")]
    FellBack,
    #[display("improver failed")]
    ImproverFailed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summary {
    pub format_version: FormatVersion,
    pub task_id: String,
    pub domain: String,
    pub k: usize,
    pub seed: Option<i64>,
    pub status: Status,
    /// The fingerprint of the task's text and source files.
    pub task_fingerprint: String,
    /// What the task has in common with its copies and its group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kin: Vec<String>,
    pub base_fingerprint: String,
    pub base: Vec<RolloutRecord>,
    pub modes: BTreeMap<Mode, ModeRecord>,
    pub selections: BTreeMap<Mode, Selection>,
    pub errors: Vec<String>,
    /// Whether the improver and the selector saw the results of the task's check.
    #[serde(default)]
    pub used_check: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control_error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Control {
    /// All that the selector chose among, the run's own base rollouts first.
    pub rollouts: Vec<RolloutRecord>,
    pub selection: Selection,
}

impl Control {
    pub fn chosen(&self) -> Option<&RolloutRecord> {
        self.rollouts.iter().find(|rollout| rollout.label == self.selection.chosen_label)
    }
}

impl Summary {
    /// Every task's summary in a run, by task id.
    pub fn all(layout: &Layout) -> Result<Vec<Self>> {
        if !layout.run_dir().exists() {
            return Ok(Vec::new());
        }
        let dirs = files::list(&layout.run_dir())?.into_iter().filter(|dir| dir.is_dir());
        let found = dirs.filter_map(|dir| files::read_json(&dir.join("summary.json")).transpose());
        let mut summaries: Vec<Self> = found.collect::<Result<_>>()?;
        summaries.sort_by(|a, b| a.task_id.cmp(&b.task_id));
        Ok(summaries)
    }

    /// The record of having learned from these tasks.
    pub fn learned<'a>(summaries: impl IntoIterator<Item = &'a Self>) -> Learned {
        let mut learned = Learned::default();
        for summary in summaries {
            learned.tasks.insert(summary.task_fingerprint.clone(), summary.task_id.clone());
            learned.kin.extend(summary.kin.iter().cloned());
        }
        learned
    }

    /// The selection of a mode that came to its end.
    pub fn answer(&self, mode: Mode) -> Option<&Selection> {
        self.selections.get(&mode).filter(|selection| selection.ok)
    }

    /// The folders of the base rollouts and of the answers.
    pub fn compared_dirs(&self) -> impl Iterator<Item = &PathBuf> {
        let bases = self.base.iter().map(|base| &base.run_dir);
        bases.chain(self.selections.values().map(|answer| &answer.chosen_run_dir))
    }

    /// The answer of the first of these modes that has one.
    pub fn first_answer(&self, modes: &[Mode]) -> Option<&Selection> {
        modes.iter().find_map(|mode| self.answer(*mode))
    }

    /// The base rollouts, and the rollouts of these modes.
    pub fn rollouts<'a>(&'a self, modes: &'a [Mode]) -> impl Iterator<Item = &'a RolloutRecord> {
        let records = modes.iter().filter_map(|mode| self.modes.get(mode));
        self.base.iter().chain(records.flat_map(ModeRecord::rollouts))
    }

    pub fn improver_usage(&self, modes: &[Mode]) -> Spend {
        let ledgers = modes.iter().filter_map(|mode| self.modes.get(mode)?.ledger.as_ref());
        let stages = ledgers.map(|ledger| ledger.session_usage);
        let closing = modes.iter().filter_map(|mode| Some(self.selections.get(mode)?.usage));
        stages.chain(closing).sum()
    }

    pub fn cost(&self, modes: &[Mode]) -> Spend {
        self.improver_usage(modes) + self.rollouts(modes).map(|rollout| rollout.usage).sum()
    }

    /// Why a mode has no answer.
    pub fn problem(&self, mode: Mode) -> Option<&String> {
        let selection = self.selections.get(&mode).and_then(|selection| selection.error.as_ref());
        selection.or(self.modes.get(&mode)?.error.as_ref())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutRecord {
    pub label: Label,
    pub run_id: String,
    pub run_dir: PathBuf,
    pub outcome: Outcome,
    pub delivered: bool,
    #[serde(default)]
    pub confined: bool,
    pub usage: Spend,
}

impl RolloutRecord {
    pub fn of(rollout: &Rollout, layout: &Layout) -> Self {
        Self {
            label: rollout.label(),
            run_id: rollout.run_id.clone(),
            run_dir: layout.relative(&rollout.dir),
            outcome: rollout.result.run.outcome,
            delivered: rollout.delivered(),
            confined: rollout.confined,
            usage: rollout.usage,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ModeRecord {
    pub mode: Mode,
    pub task_id: String,
    pub k: usize,
    pub ok: bool,
    pub refinement: Option<Refinement>,
    pub finals: Vec<Label>,
    pub fell_back: Vec<Label>,
    pub kept_base: Vec<Label>,
    pub stages: Vec<StageRecord>,
    pub similarity: Option<Similarity>,
    pub ledger: Option<Counts>,
    pub error: Option<String>,
    pub errors: Vec<String>,
}

impl ModeRecord {
    /// The mode's rollouts, without those that a stage reused because it changed nothing.
    pub fn rollouts(&self) -> impl Iterator<Item = &RolloutRecord> {
        let own = self.stages.iter().filter(|stage| stage.rollout.label == stage.label);
        own.map(|stage| &stage.rollout)
    }

    pub fn new(mode: Mode, task_id: &str, k: usize) -> Self {
        Self {
            mode,
            task_id: task_id.to_owned(),
            k,
            ok: false,
            refinement: None,
            finals: Vec::new(),
            fell_back: Vec::new(),
            kept_base: Vec::new(),
            stages: Vec::new(),
            similarity: None,
            ledger: None,
            error: None,
            errors: Vec::new(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StageRecord {
    pub label: Label,
    pub dim: String,
    pub fell_back: bool,
    pub kept_base: bool,
    /// Whether the leak guard sent an edit back, and no other took its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaked: bool,
    pub attempts: usize,
    pub usd: Option<f64>,
    pub cached: bool,
    pub notes: String,
    pub error: Option<String>,
    pub rollout: RolloutRecord,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Similarity {
    pub n: usize,
    pub n_distinct: usize,
    pub mean_line_jaccard: f64,
}

/// The jobs of one mode, beside the numbers that the paper expects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Counts {
    pub mode: Mode,
    pub task_id: String,
    pub k: usize,
    #[serde(rename = "R")]
    pub rollout_count: usize,
    #[serde(rename = "expected_R")]
    pub expected_rollouts: usize,
    #[serde(rename = "P")]
    pub stage_count: usize,
    #[serde(rename = "expected_P")]
    pub expected_stages: usize,
    pub session_attempts: usize,
    pub usd: Option<f64>,
    pub rollout_usd: Option<f64>,
    pub session_usd: Option<f64>,
    pub session_usage: Spend,
    pub rollouts: Vec<Label>,
    pub sessions: Vec<Label>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    pub task_id: String,
    pub mode: Mode,
    pub k: usize,
    pub chosen_id: Option<String>,
    pub chosen_label: Label,
    pub chosen_run_id: String,
    pub chosen_run_dir: PathBuf,
    pub chosen_is_base: bool,
    pub chosen_tree_is_base: bool,
    pub harness_fingerprint: String,
    pub outcome: Outcome,
    pub delivered: bool,
    pub why: String,
    pub id_map: BTreeMap<String, Label>,
    pub dropped: Vec<Label>,
    pub n_candidates: usize,
    pub evidence: String,
    pub ok: bool,
    pub fallback: bool,
    pub error: Option<String>,
    pub trivial: bool,
    /// The selector's pick in each order, where it saw two.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<Label>,
    /// The cost of the selector and the reflector.
    pub usd: Option<f64>,
    pub usage: Spend,
    pub experience: Option<Experience>,
    pub reflection_error: Option<String>,
    pub library_entry: Option<String>,
}

impl Selection {
    /// The folder of the adopted harness.
    pub fn harness_dir(&self, layout: &Layout) -> PathBuf {
        let scope = layout.scope_in(self.mode, &self.task_id);
        if self.chosen_is_base { scope.seed_dir() } else { scope.harness_dir(self.chosen_label) }
    }

    /// Reads the seed that the task was refined from.
    pub fn seed(&self, layout: &Layout, surface: &'static Surface) -> Result<Tree> {
        Ok(Tree::load(&layout.scope_in(self.mode, &self.task_id).seed_dir(), surface)?.tree)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Experience {
    pub cue: String,
    pub lesson: String,
    pub evidence: String,
    pub confidence: String,
    pub edits: String,
}
