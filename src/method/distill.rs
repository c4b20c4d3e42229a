//! One more editing stage, which composes a general harness from what a run's tasks adopted.

use std::collections::{BTreeMap, BTreeSet};

use super::call::StageLabel;
use super::candidate::Observed;
use super::context::RunContext;
use super::evidence::Evidence;
use super::leaks::Source;
use super::library::Entry;
use super::prompts::{Facts, Role};
use super::records::{Selection, Summary};
use super::stage;
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::layout::slug;
use crate::base::text;
use crate::formats::harness::Tree;
use crate::rollout::Rollout;
use crate::runtime::Urgency;
use crate::tasks::Task;

/// How many characters the harness may add to the seed, unless one task's harness is larger still.
const MAX_GROWTH: usize = 8_000;

pub struct Distilled {
    /// The seed, if the distiller kept nothing or was rejected.
    pub tree: Tree,
    pub notes: String,
    /// Why the distiller brought no valid tree. It is asked again by the next command.
    pub rejection: Option<String>,
}

/// Gives `None` if no task adopted an edit. Each summary must be of its task as it is now.
pub async fn distill(
    context: &RunContext<'_>,
    refined: &[(&Task, &Summary)],
) -> Result<Option<Distilled>> {
    let answers =
        |summary| context.modes.iter().filter_map(move |mode| Summary::answer(summary, *mode));
    let mut adopted = Vec::new();
    for (task, summary) in refined {
        for answer in answers(summary) {
            adopted.push((*task, answer, load(context, answer)?));
        }
    }
    if adopted.iter().all(|(.., tree)| tree == context.seed) {
        return Ok(None);
    }
    let tasks = refined.iter().map(|(task, _)| context.rollouts.freeze(task));
    let tasks: Vec<_> = tasks.collect::<Result<_>>()?;
    let guards: Vec<_> = tasks.iter().map(|task| context.improver.guard(task)).collect();
    let mut sources = Vec::new();
    for ((task, guard), (_, summary)) in tasks.iter().zip(&guards).zip(refined) {
        let dirs = summary.base.iter().map(|base| &base.run_dir);
        let mut rollouts = Vec::new();
        for dir in dirs.chain(answers(summary).map(|answer| &answer.chosen_run_dir)) {
            let stored = Rollout::load(&context.layout.root.join(dir))?;
            rollouts.extend(stored.map(|rollout| Observed { rollout, check: None }));
        }
        sources.push(Source { task, guard, rollouts });
    }

    let sizes = adopted.iter().map(|(.., tree)| stage::size(tree));
    let size_limit = sizes.fold(stage::size(context.seed) + MAX_GROWTH, usize::max);
    let spec = stage::Spec {
        scope: &context.layout.scope("_distill"),
        label: StageLabel::Distill,
        role: Role::Distiller,
        task: None,
        facts: Facts { guarded: true, size_limit: Some(size_limit), ..context.improver.facts() },
        start: context.seed,
        sources: &sources,
        library: None,
        urgency: Urgency::LAST_STEP,
    };
    context.runtime.progress().expect(1);
    let stage = stage::edit(context, spec, &evidence(context, &adopted)?).await?;
    if let Some(error) = &stage.error {
        context.improver.forget(&stage.calls, error)?;
    }
    Ok(Some(Distilled { tree: stage.tree, notes: stage.notes, rejection: stage.error }))
}

fn load(context: &RunContext, answer: &Selection) -> Result<Tree> {
    let tree = Tree::load(&answer.harness_dir(context.layout), context.seed.surface)?.tree;
    if tree.fingerprint() != answer.harness_fingerprint {
        let message = format!("the harness that {} adopted has changed", answer.task_id);
        return Err(Error::failed(message).hint("repeat the run's command, which restores it"));
    }
    Ok(tree)
}

fn evidence(context: &RunContext, adopted: &[(&Task, &Selection, Tree)]) -> Result<Evidence> {
    let (mut evidence, mut list) = (Evidence::default(), String::new());
    let mut changes = BTreeMap::<_, BTreeSet<_>>::new();
    for (task, answer, tree) in adopted {
        let dir = format!("adopted/{}.{}", slug(&task.id), answer.mode.tag());
        let entry =
            answer.library_entry.as_ref().map(|id| Entry::load(context.layout, id)).transpose()?;
        if let Some(entry) = &entry {
            let page = files::read_text(&entry.dir.join("EXPERIENCE.md"))?;
            evidence.add(format!("{dir}/EXPERIENCE.md"), &page);
        }
        if tree != context.seed {
            evidence.add(format!("{dir}/task.md"), &task.text);
            evidence.add_tree(&format!("{dir}/harness"), tree);
            evidence
                .add(format!("{dir}/harness.diff"), &context.seed.diff("base", tree, "adopted"));
        }
        for (path, _) in tree.files().filter(|(path, text)| context.seed.get(path) != Some(text)) {
            changes.entry(path).or_default().insert(&task.id);
        }
        let outcome = if tree == context.seed { "kept the base" } else { "adopted an edit" };
        let place = (tree != context.seed || entry.is_some()).then(|| format!(": `{dir}/`"));
        list +=
            &format!("- {} ({}) {outcome}{}\n", task.id, task.domain, place.unwrap_or_default());
    }
    list += "\n# Changed files\n\n";
    for (path, tasks) in changes {
        list += &format!("- `{path}`: {}\n", text::count(tasks.len(), "task"));
    }
    evidence.add("INDEX.md", &format!("# Tasks\n\n{list}"));
    Ok(evidence)
}
