//! The general harness of a run, with the record of what it came from.

use super::Harness;
use crate::bench::{Inputs, Task};
use crate::error::Result;
use crate::harness::export::{self, Ancestry};
use crate::method::records::Summary;
use crate::method::{Lab, distill};
use crate::{console, text};

/// Gives the harness, which is kept in the run's folder, and the distiller's notes. `None` if no
/// task adopted an edit. `ancestry` is the seed's.
pub async fn distill(
    lab: &Lab<'_>,
    summaries: &[Summary],
    ancestry: &Ancestry,
) -> Result<Option<(Harness, String)>> {
    let (tasks, mut refined, mut stale) = (lab.bench.tasks(), Vec::new(), Vec::new());
    let as_it_ran = |summary: &Summary| -> Result<Option<&Task>> {
        let Ok(position) = tasks.binary_search_by(|task| task.id.cmp(&summary.task_id)) else {
            return Ok(None);
        };
        let task = &tasks[position];
        task.pin(&lab.layout.root)?;
        let is_same =
            Inputs::fingerprint_of(task, lab.bench.answer_keys())? == summary.task_fingerprint;
        Ok((is_same && summary.base_fingerprint == lab.base.fingerprint()).then_some(task))
    };
    for summary in summaries {
        match as_it_ran(summary)? {
            Some(task) => refined.push((task, summary)),
            None => stale.push(&summary.task_id),
        }
    }
    if !stale.is_empty() {
        console::warn(format!(
            "left out, as the task or the seed harness has changed since: {}",
            text::some_names(&stale)
        ));
    }
    let Some(distilled) = distill::distill(lab, &refined).await? else { return Ok(None) };

    // Through the library, a task that was left out may have taught the others.
    let mut ancestry = ancestry.clone().through(lab.base);
    ancestry.tasks.extend(
        summaries.iter().map(|summary| (summary.task_fingerprint.clone(), summary.task_id.clone())),
    );
    let (tree, run_dir) = (distilled.tree, lab.layout.run_dir());
    let dir = run_dir.join("distilled").join(tree.fingerprint());
    // The same text may have come of other tasks before.
    ancestry.tasks.extend(export::Manifest::load(&dir)?.ancestry.tasks);
    export::export(&tree, &run_dir, ancestry.clone(), &dir, true)?;
    Ok(Some((Harness { tree, dir: Some(dir), ancestry }, distilled.notes)))
}
