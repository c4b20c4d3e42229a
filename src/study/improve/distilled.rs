//! The harness of a run that an earlier release has finished learning, by distilling. Its sealed tasks have
//! been looked at, so the run keeps that harness and does not climb.

use serde::Deserialize;

use super::record::Record;
use super::split::Split;
use crate::base::error::Result;
use crate::base::store::files;
use crate::formats::harness::Tree;
use crate::formats::harness::export::Manifest;
use crate::rollout::Draw;
use crate::study::context::Study;
use crate::study::harness::{Harness, Origin};

#[derive(Deserialize)]
struct Allocation {
    basis: String,
    /// `None` in a record of release 0.1.0.
    conditions: Option<String>,
    test_tasks: usize,
    is_learning_over: bool,
}

/// The harness and the number of its sealed tasks, if it was made for the tasks and conditions of `now`.
pub fn find(study: &Study, split: &Split, now: &Record) -> Result<Option<(Harness, usize)>> {
    let run_dir = study.layout.run_dir();
    let stored = files::read_json::<Allocation>(&run_dir.join("improve.json"))?;
    let Some(stored) = stored.filter(|it| it.is_learning_over && it.basis == now.basis) else {
        return Ok(None);
    };
    let is_current = match stored.conditions {
        Some(conditions) => conditions == now.conditions,
        None => has_first_rollout(study, split)?,
    };
    let mut manifests = Vec::new();
    for dir in files::folders(&run_dir.join("distilled")).unwrap_or_default() {
        manifests.push((Manifest::load(&dir)?, dir));
    }
    let latest = manifests.into_iter().max_by(|a, b| a.0.exported_at.cmp(&b.0.exported_at));
    let Some((manifest, dir)) = latest.filter(|_| is_current) else { return Ok(None) };
    let tree = Tree::load(&dir, study.setup.seed.tree.surface)?.tree;
    Ok(Some((
        Harness { tree, origin: Origin::Folder(dir), ancestry: manifest.ancestry },
        stored.test_tasks,
    )))
}

/// Whether a rollout of the seed is stored under the present conditions.
fn has_first_rollout(study: &Study, split: &Split) -> Result<bool> {
    let rollouts = study.rollouts();
    for task in &split.train {
        let draw = Draw::base(study.layout, &task.id, 1);
        if rollouts.job(&rollouts.freeze(task)?, &study.setup.seed.tree, &draw).dir.exists() {
            return Ok(true);
        }
    }
    Ok(false)
}
