//! The record that one task's candidates add up to, in one mode.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::candidate::Candidate;
use super::mode_run::ModeRun;
use super::records::{Counts, ModeRecord, Refinement, RolloutRecord, Similarity, StageRecord};
use super::select::Entrant;
use crate::base::error::{Error, Result};
use crate::base::stats;
use crate::base::store::layout::Mode;
use crate::formats::harness::Tree;
use crate::gateway::model::Spend;
use crate::rollout::LabelKind;

impl ModeRun<'_> {
    pub fn refinement(&self, candidates: &[Candidate], chosen: Entrant) -> Refinement {
        let seed = self.context.seed;
        let decides = |c: &&Candidate| chosen.rollout.is_base() || c.label == chosen.label();
        let mut deciding = self.finals(candidates).filter(decides);
        if chosen.tree != seed {
            Refinement::Refined
        } else if deciding.all(|candidate| candidate.stage.error.is_some()) {
            Refinement::FellBack
        } else if candidates.iter().any(|candidate| candidate.stage.tree != *seed) {
            Refinement::BasePreferred
        } else if candidates.iter().any(|candidate| candidate.stage.error.is_some()) {
            Refinement::FellBack
        } else {
            Refinement::NoEdits
        }
    }

    pub fn record(&self, candidates: &[Candidate], refinement: Refinement) -> Result<ModeRecord> {
        let labels = |keep: fn(&Candidate) -> bool| {
            candidates.iter().filter(|c| keep(c)).map(|c| c.label).collect()
        };
        let finals: Vec<_> =
            candidates.iter().filter(|c| c.is_composed()).map(|c| &c.stage.tree).collect();
        let error = (refinement == Refinement::ImproverFailed).then(|| {
            let reason = candidates.iter().find_map(|candidate| candidate.stage.error.as_deref());
            format!("the improver failed at every stage ({})", reason.unwrap_or_default())
        });
        Ok(ModeRecord {
            ok: error.is_none(),
            refinement: Some(refinement),
            finals: labels(Candidate::is_composed),
            fell_back: labels(|candidate| candidate.stage.error.is_some()),
            kept_base: labels(|candidate| candidate.stage.kept_base),
            stages: candidates.iter().map(|candidate| self.stage_record(candidate)).collect(),
            similarity: (self.mode == Mode::Parallel).then(|| similarity(&finals)),
            ledger: Some(self.counts(candidates)?),
            errors: error.iter().cloned().collect(),
            error,
            ..ModeRecord::new(self.mode, &self.scope.task, self.context.k())
        })
    }

    fn stage_record(&self, candidate: &Candidate) -> StageRecord {
        let stage = &candidate.stage;
        let dim = match candidate.label.kind {
            LabelKind::General => "INV",
            LabelKind::Domain => "DOM",
            LabelKind::Sole => "ANY",
            LabelKind::Composition => "AGG",
            _ => "COMPOSE",
        };
        StageRecord {
            label: candidate.label,
            dim: dim.to_owned(),
            fell_back: stage.error.is_some(),
            kept_base: stage.kept_base,
            leaked: stage.leaked,
            attempts: stage.calls.len(),
            usd: stage.usage().usd(),
            cached: !stage.calls.is_empty() && stage.calls.iter().all(|call| call.cached),
            notes: stage.notes.clone(),
            error: stage.error.clone(),
            rollout: RolloutRecord::of(&candidate.rollout, self.context.layout),
        }
    }

    fn counts(&self, candidates: &[Candidate]) -> Result<Counts> {
        let labels: Vec<_> = self.rollouts(candidates).map(|rollout| rollout.label()).collect();
        let (k, stages) = (self.context.k(), self.context.recipe.stages(self.context.k()));
        let expected_rollouts = if self.context.is_guarded() { labels.len() } else { k + stages };
        let distinct = labels.iter().collect::<BTreeSet<_>>().len();
        if distinct != expected_rollouts || candidates.len() != stages {
            let labels = labels.iter().join(", ");
            return Err(Error::failed(format!("at k={k} the loop made the rollouts {labels}")));
        }
        let rollout_usage: Spend = self.rollouts(candidates).map(|rollout| rollout.usage).sum();
        let session_usage: Spend = candidates.iter().map(|candidate| candidate.stage.usage()).sum();
        Ok(Counts {
            mode: self.mode,
            task_id: self.scope.task.clone(),
            k,
            rollout_count: labels.len(),
            expected_rollouts,
            stage_count: candidates.len(),
            expected_stages: stages,
            session_attempts: candidates.iter().map(|candidate| candidate.stage.calls.len()).sum(),
            usd: (rollout_usage + session_usage).usd(),
            rollout_usd: rollout_usage.usd(),
            session_usd: session_usage.usd(),
            session_usage,
            rollouts: labels,
            sessions: candidates.iter().map(|candidate| candidate.label).collect(),
        })
    }
}

fn similarity(finals: &[&Tree]) -> Similarity {
    let pairs = finals.iter().array_combinations::<2>().map(|[a, b]| a.similarity(b));
    let mean = stats::mean(pairs).unwrap_or(1.0);
    Similarity {
        n: finals.len(),
        n_distinct: finals.iter().map(|tree| tree.fingerprint()).collect::<BTreeSet<_>>().len(),
        mean_line_jaccard: (mean * 1e4).round() / 1e4,
    }
}
