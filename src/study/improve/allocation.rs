//! What `improve` has decided by prices and by its survey. It is stored, so that a resumed command does the same.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::split::Split;
use crate::base::error::Result;
use crate::base::store::hash::Key;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::gateway::budget::Amount;
use crate::rollout::Draw;
use crate::study::context::Study;

#[derive(Default, Serialize, Deserialize)]
pub struct Allocation {
    pub format_version: FormatVersion,
    /// The fingerprint of the tasks and the seed.
    pub basis: String,
    /// The fingerprint of the survey's conditions and checks. `None` in a record of release 0.1.0.
    pub conditions: Option<String>,
    /// The caps and the repeats.
    pub terms: String,
    pub test_tasks: usize,
    /// The price of one scored rollout.
    pub price: Amount,
    pub for_distiller: Amount,
    pub base_runs: usize,
    /// The tasks that leave room for a gain, the one with the most first.
    #[serde(rename = "needy")]
    pub improvable: Option<Vec<String>>,
    /// Whether faults kept tasks out of the survey, so that the next command does it again.
    #[serde(default)]
    pub is_survey_partial: bool,
    /// How many of the improvable tasks are refined.
    pub train_tasks: Option<usize>,
    pub is_learning_over: bool,
}

impl Allocation {
    /// An allocation with nothing decided, for these tasks under the present conditions.
    pub fn blank(study: &Study, split: &Split) -> Result<Self> {
        let mut conditions = Key::default();
        for task in &split.train {
            conditions = conditions
                .with(study.rollouts().conditions(task).fingerprint())
                .with(study.judge().fingerprint(task)?);
        }
        let basis = Key::of([&split.fingerprint, &study.setup.seed.tree.fingerprint()]).finish();
        Ok(Self { basis, conditions: Some(conditions.finish()), ..Self::default() })
    }

    /// The stored allocation, if it is for the same tasks and conditions as this one.
    pub fn stored(&self, study: &Study, split: &Split) -> Result<Option<Self>> {
        let stored = files::read_json::<Self>(&path(study.layout))?;
        let Some(stored) = stored.filter(|stored| stored.basis == self.basis) else {
            return Ok(None);
        };
        let is_current = match stored.conditions {
            Some(_) => stored.conditions == self.conditions,
            None => has_first_rollout(study, split)?,
        };
        Ok(is_current.then(|| Self { conditions: self.conditions.clone(), ..stored }))
    }

    pub fn store(&self, layout: &Layout) -> Result<()> {
        files::write_json(&path(layout), self)
    }
}

fn path(layout: &Layout) -> PathBuf {
    layout.run_dir().join("improve.json")
}

/// Whether a rollout of the survey is stored under the present conditions.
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
