//! One task in one mode: the stage that makes each candidate, and the evidence that it is given.

use serde_json::json;

use super::call::StageLabel;
use super::candidate::{Candidate, Observed, Stage};
use super::context::RunContext;
use super::evidence::Evidence;
use super::leaks::Source;
use super::library::View;
use super::prompts::{Facts, Role};
use super::recipe::{Ablation, chain_length};
use super::stage;
use super::task_run::TaskRun;
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::layout::{Mode, TaskScope};
use crate::formats::harness::Tree;
use crate::rollout::{Draw, Label, LabelKind};

pub struct ModeRun<'a> {
    pub context: &'a RunContext<'a>,
    pub task_run: &'a TaskRun<'a>,
    pub mode: Mode,
    pub scope: TaskScope,
    pub bases: &'a [Observed],
    /// `None` under `--ablate library`.
    pub library: Option<&'a View>,
}

impl ModeRun<'_> {
    /// The mode and k, as in `agg2`.
    pub fn tag(&self) -> String {
        format!("{}{}", self.mode.tag(), self.context.k())
    }

    /// One editing stage, then one rollout of whatever tree it ends with. The editor sees `pool`.
    pub async fn edit_and_run(
        &self,
        label: Label,
        round: usize,
        start: &Tree,
        pool: &[Candidate],
    ) -> Result<Candidate> {
        let role = match label.kind {
            LabelKind::General => Role::General,
            LabelKind::Domain => Role::Domain,
            LabelKind::Sole => Role::Sole,
            _ => Role::Composer,
        };
        let steps_done = 4 * (round - 1) + if role == Role::Composer { 2 } else { 0 };
        let steps_left = chain_length(self.mode, self.context.k()) - steps_done;
        let mut evidence = self.evidence(start, pool)?;
        evidence.library = self.library.map(|view| view.shown.clone()).unwrap_or_default();
        let library = evidence.library.count();
        let sources = &[self.source(pool)];
        let spec = stage::Spec {
            scope: &self.scope,
            label: StageLabel::Candidate(label),
            role,
            task: Some(self.task_run.task),
            facts: Facts { number: label.number, round, library, ..self.facts(pool) },
            start,
            sources,
            library: self.library,
            urgency: self.task_run.urgency(steps_left),
        };
        let stage = match self.task_run.guard.check_evidence(&evidence) {
            Ok(()) => stage::edit(self.context, spec, &evidence).await?,
            Err(leak) => {
                Stage { leaked: true, ..Stage::fallen_back(start, &leak, false, Vec::new()) }
            }
        };
        if let Some(reason) = &stage.error {
            let folder = stage.calls.last().map(|call| self.context.layout.relative(&call.dir));
            let details = json!({"job": self.scope.run_id(label), "folder": folder});
            self.context.runtime.log_decision("fell_back", reason, details);
        }
        files::rebuild_dir(&self.scope.harness_dir(label), |dir| stage.tree.write(dir))?;

        let urgency = self.task_run.urgency(steps_left - 1);
        let draw = Draw { urgency, ..Draw::new(self.scope.clone(), label) };
        let rollout = match self.earlier_rollout(&stage.tree, pool) {
            Some(rollout) if self.context.is_guarded() => rollout.clone(),
            _ => self.task_run.run(self.mode, &stage.tree, draw).await?,
        };
        Ok(Candidate { label, stage, rollout })
    }

    /// What the leak guard compares an edit with: the task, and its rollouts so far.
    pub fn source(&self, pool: &[Candidate]) -> Source<'_> {
        let TaskRun { task, guard, .. } = self.task_run;
        Source { task, guard, rollouts: self.rollouts(pool).cloned().collect() }
    }

    /// The base rollouts, and those that were run for the candidates of `pool`.
    pub fn rollouts<'r>(&'r self, pool: &'r [Candidate]) -> impl Iterator<Item = &'r Observed> {
        let probed = pool.iter().filter(|candidate| candidate.has_own_rollout());
        self.bases.iter().chain(probed.map(|candidate| &candidate.rollout))
    }

    /// The rollout of the seed or of a checkpoint, if `tree` is one of them.
    fn earlier_rollout<'r>(&'r self, tree: &Tree, pool: &'r [Candidate]) -> Option<&'r Observed> {
        if tree == self.context.seed {
            return self.bases.first();
        }
        let mut checkpoints = pool.iter().filter(|candidate| candidate.is_composed());
        checkpoints.find(|checkpoint| checkpoint.stage.tree == *tree).map(|found| &found.rollout)
    }

    /// The candidates that may become the answer.
    pub fn finals<'c>(&self, candidates: &'c [Candidate]) -> impl Iterator<Item = &'c Candidate> {
        let has_composer = self.context.recipe.has(Ablation::Compose);
        candidates.iter().filter(move |candidate| candidate.is_composed() || !has_composer)
    }

    pub fn facts(&self, pool: &[Candidate]) -> Facts {
        let pool = pool.iter().map(|candidate| candidate.label.to_string()).collect();
        Facts { pool, ..self.task_run.facts(self.mode, self.bases) }
    }

    /// The task, the base rollouts, and the pool with its differences from `start`.
    pub fn evidence(&self, start: &Tree, pool: &[Candidate]) -> Result<Evidence> {
        let (task, limits) = (self.task_run.task, self.context.rollouts.limits());
        let mut evidence = Evidence::of_task(task, task.inputs.clone());
        self.context
            .improver
            .bench
            .corrections()
            .iter()
            .for_each(|text| evidence.add("corrections.md", text));
        self.bases.iter().try_for_each(|base| evidence.add_base(base, &limits))?;
        pool.iter().try_for_each(|candidate| evidence.add_candidate(candidate, start, &limits))?;
        self.rollouts(pool).for_each(|rollout| evidence.add_check(rollout.label(), rollout));
        Ok(evidence)
    }
}
