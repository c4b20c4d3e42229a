//! The general harness of a run, with the record of what it came from.

use std::collections::BTreeSet;

use super::harness::{Harness, Origin};
use crate::base::error::{Error, Result};
use crate::base::store::layout::{Layout, Mode};
use crate::base::{console, text};
use crate::formats::harness::Tree;
use crate::formats::harness::export::{self, Ancestry, Learned};
use crate::method::distill::Distilled;
use crate::method::records::Summary;
use crate::method::{RunContext, distill};
use crate::tasks::{Inputs, Task, choice, order};

/// Asks for one harness, made from those of `summaries` that are still as they ran. `None` if no task
/// adopted an edit.
pub async fn distill(context: &RunContext<'_>, summaries: &[Summary]) -> Result<Option<Distilled>> {
    let (bench, mut refined, mut stale) = (context.rollouts.bench, Vec::new(), Vec::new());
    let as_it_ran = |summary: &Summary| -> Result<Option<&Task>> {
        let Some(task) = choice::find(bench.tasks(), &summary.task_id) else { return Ok(None) };
        task.pin(&context.layout.root)?;
        let is_same =
            Inputs::fingerprint_of(task, bench.answer_keys())? == summary.task_fingerprint;
        Ok((is_same && summary.base_fingerprint == context.seed.fingerprint()).then_some(task))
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
    distill::distill(context, &refined).await
}

/// Keeps a distilled tree in the run's folder. `ancestry` is the seed's, and `summaries` are of all
/// the tasks that may have taught it, if only through the library.
pub fn keep(
    context: &RunContext<'_>,
    tree: Tree,
    summaries: &[Summary],
    ancestry: &Ancestry,
) -> Result<Harness> {
    let seed =
        Harness { tree: context.seed.clone(), origin: Origin::Seed, ancestry: ancestry.clone() };
    export(context.layout, tree, &seed, Summary::learned(summaries))
}

/// Writes a harness that was made from `seed` into the run's folder, with the record of what it has `learned` from.
pub fn export(layout: &Layout, tree: Tree, seed: &Harness, learned: Learned) -> Result<Harness> {
    let (mut ancestry, run_dir) = (seed.ancestry.clone().through(&seed.tree), layout.run_dir());
    ancestry.learned.add(learned);
    let dir = run_dir.join("distilled").join(tree.fingerprint());
    // The same text may have come of other tasks before.
    ancestry.learned.add(export::Manifest::load(&dir)?.ancestry.learned);
    export::export(&tree, &run_dir, ancestry.clone(), &dir, true)?;
    Ok(Harness { tree, origin: Origin::Folder(dir), ancestry })
}

/// The summaries of a run's tasks in the named domains, or in all.
pub fn summaries(layout: &Layout, only_domains: &[String]) -> Result<Vec<Summary>> {
    let mut summaries = Summary::all(layout)?;
    let known: BTreeSet<_> = summaries.iter().map(|summary| summary.domain.clone()).collect();
    let wanted = choice::domain_names(only_domains, |name| known.contains(name));
    let wanted: Vec<_> =
        wanted.iter().map(|name| order::find_domain(name, known.iter())).collect::<Result<_>>()?;
    summaries.retain(|summary| wanted.is_empty() || wanted.contains(&summary.domain));
    Ok(summaries)
}

/// The seed that a run's edits were made to: the `present` one if any task had it, or else another.
pub fn seed_of_run(
    layout: &Layout,
    summaries: &[Summary],
    modes: &[Mode],
    present: &Tree,
) -> Result<Tree> {
    let fingerprint = present.fingerprint();
    let answered =
        summaries.iter().filter_map(|summary| Some((summary, summary.first_answer(modes)?)));
    let (_, answer) =
        answered.min_by_key(|(summary, _)| summary.base_fingerprint != fingerprint).ok_or_else(
            || Error::fatal("no task of this run has finished").hint("resume the run first"),
        )?;
    answer.seed(layout, present.surface)
}
