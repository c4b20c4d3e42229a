//! One task in one mode: what its steps share, and the record that they add up to.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use super::evidence::Evidence;
use super::improver::Call;
use super::leaks::Source;
use super::library::View;
use super::prompts::{Facts, Role};
use super::recipe::Ablation;
use super::records::{Ledger, ModeRecord, Refinement, Similarity, StageRecord};
use super::rollout::Rollout;
use super::select::Entrant;
use super::stage::{self, Stage};
use super::task::Case;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::model::Spend;
use crate::store::files;
use crate::store::layout::Mode;

pub struct Trial<'a> {
    pub case: &'a Case<'a>,
    pub mode: Mode,
    pub bases: &'a [Rollout],
    pub view: &'a View,
}

/// An edited harness and its one rollout.
pub struct Candidate {
    pub label: String,
    pub role: Role,
    pub stage: Stage,
    pub rollout: Rollout,
}

impl Candidate {
    /// If not, its harness had been rolled out already, and it has that rollout.
    pub fn has_own_rollout(&self) -> bool {
        self.rollout.result.label == self.label
    }
}

/// Selection and reflection follow the last rollout.
pub const CLOSING_STEPS: usize = 2;

/// The longest chain of jobs in one mode, after the base rollouts.
pub fn chain_length(mode: Mode, k: usize) -> usize {
    CLOSING_STEPS + if mode == Mode::Sequential { 4 * k } else { 4 }
}

impl Trial<'_> {
    pub fn k(&self) -> usize {
        self.case.lab.layout.identity.k
    }

    pub fn dir(&self) -> PathBuf {
        self.case.lab.layout.task_dir(self.mode, &self.case.task.id)
    }

    /// The mode and k, as in `agg2`.
    pub fn tag(&self) -> String {
        format!("{}{}", self.mode.tag(), self.k())
    }

    /// One stage, then one rollout of whatever tree it ends with.
    pub async fn edit_and_run(
        &self,
        role: Role,
        number: usize,
        start: &Tree,
        pool: &[Candidate],
    ) -> Result<Candidate> {
        let label = match (role, self.mode) {
            (Role::General, _) => format!("inv{number}"),
            (Role::Domain, _) => format!("dom{number}"),
            (Role::Sole, _) => format!("pro{number}"),
            (_, Mode::Parallel) => format!("agg{number}"),
            (_, Mode::Sequential) => format!("c{number}"),
        };
        let round = match (self.mode, role) {
            (Mode::Parallel, _) => 1,
            (Mode::Sequential, Role::Sole) => number.div_ceil(2),
            (Mode::Sequential, _) => number,
        };
        let steps_left = chain_length(self.mode, self.k())
            - 4 * (round - 1)
            - if role == Role::Composer { 2 } else { 0 };
        let facts = Facts { number, round, library: self.view.shown.count(), ..self.facts(pool) };
        let sources = &[self.source(pool)];
        let brief = stage::Brief { label: &label, role, facts, start, sources, steps_left };
        let stage = stage::run(self, brief, pool).await?;
        let (lab, task) = (self.case.lab, &self.case.task.id);
        if let Some(reason) = &stage.error {
            lab.queue.decide(
                "fell_back", reason,
json!({"job": lab.layout.run_id(self.mode, task, &label), "folder": stage.calls.last().map(|call| lab.layout.relative(&call.dir))}),
            );
        }
        files::rebuild_dir(&lab.layout.harness_dir(self.mode, task, &label), |dir| {
            stage.tree.write(dir)
        })?;
        let rollout = match self.earlier_rollout(&stage.tree, pool).filter(|_| lab.is_guarded()) {
            Some(rollout) => rollout.clone(),
            None => self.case.roll_out(self.mode, &label, &stage.tree, steps_left - 1).await?,
        };
        Ok(Candidate { label, role, stage, rollout })
    }

    /// The task with all that has been delivered for it.
    pub fn source(&self, pool: &[Candidate]) -> Source<'_> {
        let probes = pool.iter().filter(|candidate| candidate.has_own_rollout());
        let rollouts = self.bases.iter().chain(probes.map(|candidate| &candidate.rollout));
        Source { case: self.case, rollouts: rollouts.cloned().collect() }
    }

    /// Of the base or of a checkpoint, if the tree is one of them.
    fn earlier_rollout<'r>(&'r self, tree: &Tree, pool: &'r [Candidate]) -> Option<&'r Rollout> {
        if tree == self.case.lab.base {
            return self.bases.first();
        }
        let mut checkpoints = pool.iter().filter(|candidate| candidate.role == Role::Composer);
        checkpoints.find(|checkpoint| checkpoint.stage.tree == *tree).map(|found| &found.rollout)
    }

    /// The candidates that may become the answer.
    pub fn finals<'c>(&self, candidates: &'c [Candidate]) -> impl Iterator<Item = &'c Candidate> {
        let has_composer = self.case.lab.recipe.has(Ablation::Compose);
        candidates.iter().filter(move |candidate| candidate.role == Role::Composer || !has_composer)
    }

    pub fn facts(&self, pool: &[Candidate]) -> Facts {
        Facts {
            k: self.k(),
            sequential: self.mode == Mode::Sequential,
            guarded: self.case.lab.is_guarded(),
            guidance: self.case.lab.recipe.guidance.clone(),
            has_checks: self.case.uses_check(),
            lacks_composer: !self.case.lab.recipe.has(Ablation::Compose),
            has_repository: self.case.task.repository().is_some(),
            locked: self.case.lab.base.locked_names(),
            always_on_cap: self.case.lab.base.always_on_cap(),
            has_source: self.case.inputs.dir.is_some(),
            has_documents: self.case.inputs.has_documents,
            bases: self.bases.iter().map(|base| base.result.label.clone()).collect(),
            pool: pool.iter().map(|candidate| candidate.label.clone()).collect(),
            ..Facts::default()
        }
    }

    pub fn prompt(&self, role: Role, facts: &Facts) -> Result<String> {
        let lab = self.case.lab;
        lab.recipe.prompts.render(
            role,
            lab.bench.profile(self.case.task),
            self.case.task,
            lab.base.surface,
            facts,
        )
    }

    /// The task, the base rollouts, and the pool with its differences from `start`.
    pub fn evidence(&self, start: &Tree, pool: &[Candidate]) -> Result<Evidence> {
        let limits = self.case.lab.limits();
        let mut evidence = Evidence::of_task(self.case.task, self.case.inputs.clone());
        self.bases.iter().try_for_each(|base| evidence.add_base(base, &limits))?;
        pool.iter().try_for_each(|candidate| evidence.add_candidate(candidate, start, &limits))?;
        for rollout in self.bases.iter().chain(pool.iter().map(|candidate| &candidate.rollout)) {
            evidence.add_check(&rollout.result.label, self.case.check_of(rollout));
        }
        Ok(evidence)
    }

    /// Sets calls aside that brought nothing, so that the next run asks again.
    pub fn forget<'c>(
        &self,
        calls: impl IntoIterator<Item = &'c Call>,
        reason: &str,
    ) -> Result<()> {
        calls.into_iter().try_for_each(|call| self.case.lab.queue.set_aside(&call.dir, reason))
    }

    pub fn refinement(&self, candidates: &[Candidate], chosen: Entrant) -> Refinement {
        let base = self.case.lab.base;
        let mut deciding = self
            .finals(candidates)
            .filter(|candidate| chosen.rollout.is_base() || candidate.label == chosen.label());
        if chosen.tree != base {
            Refinement::Refined
        } else if deciding.all(|candidate| candidate.stage.error.is_some()) {
            Refinement::FellBack
        } else if candidates.iter().any(|candidate| candidate.stage.tree != *base) {
            Refinement::BasePreferred
        } else if candidates.iter().any(|candidate| candidate.stage.error.is_some()) {
            Refinement::FellBack
        } else {
            Refinement::NoEdits
        }
    }

    pub fn record(&self, candidates: &[Candidate], refinement: Refinement) -> Result<ModeRecord> {
        let labels = |keep: fn(&Candidate) -> bool| {
            candidates.iter().filter(|c| keep(c)).map(|c| c.label.clone()).collect()
        };
        let finals: Vec<_> =
            candidates.iter().filter(|c| c.role == Role::Composer).map(|c| &c.stage.tree).collect();
        let error = (refinement == Refinement::ImproverFailed).then(|| {
            let reason = candidates.iter().find_map(|candidate| candidate.stage.error.as_deref());
            format!("the improver failed at every stage ({})", reason.unwrap_or_default())
        });
        Ok(ModeRecord {
            ok: error.is_none(),
            refinement: Some(refinement),
            finals: labels(|candidate| candidate.role == Role::Composer),
            fell_back: labels(|candidate| candidate.stage.error.is_some()),
            kept_base: labels(|candidate| candidate.stage.kept_base),
            stages: candidates.iter().map(|candidate| self.stage_record(candidate)).collect(),
            similarity: (self.mode == Mode::Parallel).then(|| similarity(&finals)),
            ledger: Some(self.ledger(candidates)?),
            errors: error.iter().cloned().collect(),
            error,
            ..ModeRecord::new(self.mode, &self.case.task.id, self.k())
        })
    }

    fn stage_record(&self, candidate: &Candidate) -> StageRecord {
        let stage = &candidate.stage;
        let dim = match (candidate.role, self.mode) {
            (Role::General, _) => "INV",
            (Role::Domain, _) => "DOM",
            (Role::Sole, _) => "ANY",
            (_, Mode::Parallel) => "AGG",
            (_, Mode::Sequential) => "COMPOSE",
        };
        StageRecord {
            label: candidate.label.clone(),
            dim: dim.to_owned(),
            fell_back: stage.error.is_some(),
            kept_base: stage.kept_base,
            attempts: stage.calls.len(),
            usd: stage.usage().usd(),
            cached: !stage.calls.is_empty() && stage.calls.iter().all(|call| call.cached),
            notes: stage.notes.clone(),
            error: stage.error.clone(),
            rollout: self.case.record_of(&candidate.rollout),
        }
    }

    fn ledger(&self, candidates: &[Candidate]) -> Result<Ledger> {
        let lab = self.case.lab;
        let run = candidates.iter().filter(|candidate| candidate.has_own_rollout());
        let rollouts: Vec<_> =
            self.bases.iter().chain(run.map(|candidate| &candidate.rollout)).collect();
        let labels: Vec<_> = rollouts.iter().map(|rollout| rollout.result.label.clone()).collect();
        let (k, stages) = (self.k(), lab.recipe.stages(self.k()));
        let expected_rollouts = if lab.is_guarded() { labels.len() } else { k + stages };
        if (labels.iter().collect::<BTreeSet<_>>().len(), candidates.len())
            != (expected_rollouts, stages)
        {
            return Err(Error::failed(format!(
                "at k={k} the loop made the rollouts {}",
                labels.join(", ")
            )));
        }
        let rollout_usage: Spend = rollouts.iter().map(|rollout| rollout.usage).sum();
        let session_usage: Spend = candidates.iter().map(|candidate| candidate.stage.usage()).sum();
        Ok(Ledger {
            mode: self.mode,
            task_id: self.case.task.id.clone(),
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
            sessions: candidates.iter().map(|candidate| candidate.label.clone()).collect(),
        })
    }
}

fn similarity(finals: &[&Tree]) -> Similarity {
    let pairs = finals
        .iter()
        .enumerate()
        .flat_map(|(index, a)| finals[index + 1..].iter().map(|b| a.similarity(b)));
    let mean = crate::stats::mean(pairs).unwrap_or(1.0);
    Similarity {
        n: finals.len(),
        n_distinct: finals.iter().map(|tree| tree.fingerprint()).collect::<BTreeSet<_>>().len(),
        mean_line_jaccard: (mean * 1e4).round() / 1e4,
    }
}
