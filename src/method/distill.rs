//! One more editing stage, which composes a general harness from what a run's tasks adopted.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::Evidence;
use super::leaks::Source;
use super::library::{Entry, View};
use super::prompts::{Facts, Role};
use super::records::{Selection, Summary};
use super::rollout::Rollout;
use super::stage::{self, Brief};
use super::task::Case;
use super::trial::Trial;
use super::{Lab, sweep};
use crate::bench::{Inputs, Task};
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::store::files;
use crate::store::layout::{Mode, slug};
use crate::text;

const LABEL: &str = "distill";
/// Characters that the harness may add to the base, unless one task's harness is larger still.
const MAX_GROWTH: usize = 8_000;

pub struct Distilled {
    pub tree: Tree,
    pub notes: String,
}

/// `None` if no task adopted an edit. Each summary is of its task as it is now.
pub async fn distill(lab: &Lab<'_>, refined: &[(&Task, &Summary)]) -> Result<Option<Distilled>> {
    let answers =
        |summary| lab.modes.iter().filter_map(move |mode| Summary::answer(summary, *mode));
    let mut adopted = Vec::new();
    for (task, summary) in refined {
        for answer in answers(summary) {
            adopted.push((*task, answer, load(lab, answer)?));
        }
    }
    if adopted.iter().all(|(.., tree)| tree == lab.base) {
        return Ok(None);
    }
    let inputs: Vec<_> =
        refined.iter().map(|(task, _)| sweep::freeze(lab, task)).collect::<Result<_>>()?;
    let cases: Vec<_> = refined
        .iter()
        .zip(&inputs)
        .map(|((task, _), inputs)| Case::bare(lab, task, inputs))
        .collect();
    let sources = cases.iter().zip(refined).map(|(case, (_, summary))| {
        let dirs = summary.base.iter().map(|base| &base.run_dir);
        let dirs = dirs.chain(answers(summary).map(|answer| &answer.chosen_run_dir));
        let rollouts = dirs.filter_map(|dir| Rollout::load(&lab.layout.root.join(dir)).transpose());
        Ok(Source { case, rollouts: rollouts.collect::<Result<_>>()? })
    });
    let sources: Vec<_> = sources.collect::<Result<_>>()?;

    let (task, no_inputs) =
        (Task { id: format!("_{LABEL}"), ..Task::default() }, Inputs::default());
    let case = Case::bare(lab, &task, &no_inputs);
    let trial = Trial { case: &case, mode: Mode::Parallel, bases: &[], view: &View::none() };
    let sizes = adopted.iter().map(|(.., tree)| stage::size(tree));
    let size_limit = sizes.fold(stage::size(lab.base) + MAX_GROWTH, usize::max);
    let brief = Brief {
        label: LABEL,
        role: Role::Distiller,
        facts: Facts { guarded: true, size_limit: Some(size_limit), ..trial.facts(&[]) },
        start: lab.base,
        sources: &sources,
        steps_left: 1,
    };
    lab.queue.expect(1);
    let stage = stage::edit(&trial, brief, &evidence(lab, &adopted)?).await?;
    if let Some(error) = stage.error {
        trial.forget(&stage.calls, &error)?;
        return Err(Error::failed(format!("no general harness came of it: {error}"))
            .hint("the same command asks the improver again"));
    }
    Ok(Some(Distilled { tree: stage.tree, notes: stage.notes }))
}

fn load(lab: &Lab, answer: &Selection) -> Result<Tree> {
    let tree = Tree::load(&answer.harness_dir(lab.layout), lab.base.surface)?.tree;
    if tree.fingerprint() != answer.harness_fingerprint {
        return Err(Error::failed(format!(
            "the harness that {} adopted has changed",
            answer.task_id
        ))
        .hint("repeat the run's command, which restores it"));
    }
    Ok(tree)
}

fn evidence(lab: &Lab, adopted: &[(&Task, &Selection, Tree)]) -> Result<Evidence> {
    let (mut evidence, mut list) = (Evidence::default(), String::new());
    let mut changes = BTreeMap::<_, BTreeSet<_>>::new();
    for (task, answer, tree) in adopted {
        let dir = format!("adopted/{}.{}", slug(&task.id), answer.mode.tag());
        let entry =
            answer.library_entry.as_ref().map(|id| Entry::load(lab.layout, id)).transpose()?;
        if let Some(entry) = &entry {
            evidence.add(
                format!("{dir}/EXPERIENCE.md"),
                &files::read_text(&entry.dir.join("EXPERIENCE.md"))?,
            );
        }
        if tree != lab.base {
            evidence.add(format!("{dir}/task.md"), &task.text);
            evidence.add_tree(&format!("{dir}/harness"), tree);
            evidence.add(format!("{dir}/harness.diff"), &lab.base.diff("base", tree, "adopted"));
        }
        for (path, _) in tree.files().filter(|(path, text)| lab.base.get(path) != Some(text)) {
            changes.entry(path).or_default().insert(&task.id);
        }
        let outcome = if tree == lab.base { "kept the base" } else { "adopted an edit" };
        let place = (tree != lab.base || entry.is_some()).then(|| format!(": `{dir}/`"));
        list +=
            &format!("- {} ({}) {outcome}{}\n", task.id, task.domain, place.unwrap_or_default());
    }
    let changes: String = changes
        .iter()
        .map(|(path, tasks)| format!("- `{path}`: {}\n", text::count(tasks.len(), "task")))
        .collect();
    evidence.add("INDEX.md", &format!("# Tasks\n\n{list}\n# Changed files\n\n{changes}"));
    Ok(evidence)
}
