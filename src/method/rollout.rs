//! A rollout: one run of a task under one harness.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::records::RolloutRecord;
use super::task::Case;
use crate::bench::deliverables::{self, Delivery, OUTPUT};
use crate::budget::Role;
use crate::error::Result;
use crate::harness::Tree;
use crate::queue::{Attempt, Done, Job, JobKind, Order, Run};
use crate::store::layout::Mode;
use crate::store::{blocking, files};

#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutResult {
    pub label: String,
    #[serde(flatten)]
    pub run: Run,
    #[serde(flatten)]
    pub delivery: Delivery,
    harness_fingerprint: String,
}

pub type Rollout = Done<RolloutResult>;

impl Rollout {
    pub fn output(&self) -> PathBuf {
        self.dir.join(OUTPUT)
    }

    pub fn delivered(&self) -> bool {
        !self.result.delivery.deliverables.is_empty()
    }
}

impl Case<'_> {
    pub async fn roll_out(
        &self,
        mode: Mode,
        label: &str,
        tree: &Tree,
        steps_left: usize,
    ) -> Result<Rollout> {
        let lab = self.lab;
        let key = lab.solver.key().with(&self.inputs.fingerprint).with(tree.fingerprint());
        let key = key.with(lab.bench.assignment(self.task, ".".as_ref()));
        let job = Job::new(lab.layout, JobKind::Rollout, mode, &self.task.id, label, key);
        let work = async |attempt: &Attempt| {
            let (workspace, (brief, source)) = (attempt.work.workspace(), lab.bench.places());
            tree.write(&workspace)?;
            files::write(&workspace.join(brief), &self.task.text)?;
            files::create_dir(&workspace.join(OUTPUT))?;
            let (from, to) = (self.inputs.dir.clone(), workspace.join(source));
            blocking(move || {
                from.map_or_else(|| files::create_dir(&to), |from| files::copy_dir(&from, &to))
            })
            .await?;

            let prompt = &lab.bench.assignment(self.task, &workspace);
            let order =
                Order { prompt, harness: Some(tree), stop_at_cutoff: false, shown: Vec::new() };
            let run = lab.solver.run(attempt, order).await?;
            let output = attempt.dir().join(OUTPUT);
            let delivery = blocking(move || deliverables::collect(&workspace, &output)).await?;
            Ok(RolloutResult {
                label: label.to_owned(),
                run,
                delivery,
                harness_fingerprint: tree.fingerprint(),
            })
        };
        let job = Job {
            role: Some(Role::Solver),
            priority: self.priority(steps_left),
            steps_left,
            ..job
        };
        lab.queue.run(&job, work).await
    }

    pub fn record_of(&self, rollout: &Rollout) -> RolloutRecord {
        RolloutRecord {
            label: rollout.result.label.clone(),
            run_id: rollout.run_id.clone(),
            run_dir: self.lab.layout.relative(&rollout.dir),
            outcome: rollout.result.run.outcome,
            delivered: rollout.delivered(),
            confined: rollout.confined,
            usage: rollout.usage,
        }
    }
}
