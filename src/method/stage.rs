//! One editing stage: a call, validation, one chance to mend the tree, and otherwise a fall back.

use super::call::{CallLabel, StageLabel};
use super::candidate::Stage;
use super::context::RunContext;
use super::evidence::Evidence;
use super::improver::{Answer, Request};
use super::leaks::{self, Source};
use super::library::View;
use super::prompts::{Facts, Role};
use super::replies;
use crate::base::error::Result;
use crate::base::store::layout::TaskScope;
use crate::base::text;
use crate::formats::harness::{Tree, validate};
use crate::runtime::Urgency;
use crate::tasks::Task;

/// What one editing stage is asked to do.
pub struct Spec<'a> {
    pub scope: &'a TaskScope,
    pub label: StageLabel,
    pub role: Role,
    /// The task that is being refined. The distiller works on many, and has none.
    pub task: Option<&'a Task>,
    pub facts: Facts,
    pub start: &'a Tree,
    /// The tasks that the evidence is from.
    pub sources: &'a [Source<'a>],
    pub library: Option<&'a View>,
    pub urgency: Urgency,
}

enum Review {
    Accepted(Tree),
    /// The folder was no proposal at all, so the next attempt starts over.
    Unusable(String),
    /// The tree has these problems, which the next attempt may mend.
    Invalid {
        tree: Tree,
        problems: Vec<String>,
        has_leak: bool,
    },
}

pub fn size(tree: &Tree) -> usize {
    tree.files().map(|(_, text)| text::length(text)).sum()
}

pub async fn edit(context: &RunContext<'_>, spec: Spec<'_>, evidence: &Evidence) -> Result<Stage> {
    let Spec { scope, label, start, .. } = spec;
    let mut facts = spec.facts.clone();
    let dir = scope.records.join("context").join(label.to_string());
    evidence.with_working_copy(start).store(&dir)?;

    let (mut draft, mut calls, mut leaked) = (start.clone(), Vec::new(), false);
    for attempt in 1..=2 {
        facts.always_on_length = text::length(&draft.always_on());
        let request = Request {
            scope,
            label: CallLabel::Edit { stage: label, attempt },
            role: spec.role,
            task: spec.task,
            facts: facts.clone(),
            evidence: &evidence.with_working_copy(&draft),
            editing: Some(&draft),
            library: spec.library,
            urgency: spec.urgency,
        };
        let accept_any = async |answer: Answer| Ok(Ok(answer));
        let answer = match context.improver.consult(request, &mut calls, accept_any).await? {
            Ok(answer) => answer,
            Err(failure) => {
                return Ok(Stage {
                    leaked,
                    ..Stage::fallen_back(start, &failure, attempt == 1, calls)
                });
            }
        };
        (draft, facts.problems, facts.restarted) = match review(context, &spec, &answer).await? {
            Review::Accepted(tree) => {
                let stage = Stage::accepted(start, tree, replies::notes(&answer.reply), calls);
                return Ok(Stage { leaked: leaked && stage.kept_base, ..stage });
            }
            Review::Unusable(problem) => (start.clone(), vec![problem], true),
            Review::Invalid { tree, problems, has_leak } => {
                leaked = has_leak;
                (tree, problems, false)
            }
        };
    }
    let error = format!("rejected twice: {}", facts.problems.join(" "));
    Ok(Stage { leaked, ..Stage::fallen_back(start, &error, false, calls) })
}

async fn review(context: &RunContext<'_>, spec: &Spec<'_>, answer: &Answer) -> Result<Review> {
    let Spec { scope, label, start, sources, .. } = *spec;
    let Some(edited) = &answer.tree else {
        let problem =
            "`context/harness/` was gone, or held no file of a harness. Edit it in place.";
        return Ok(Review::Unusable(problem.to_owned()));
    };
    if !answer.strays.is_empty() {
        let strays = text::some_names(&answer.strays);
        return Ok(Review::Unusable(format!(
            "These cannot be part of a harness: {strays}. Use only the paths listed above."
        )));
    }
    if edited == start {
        return Ok(Review::Accepted(start.clone()));
    }
    let tree = validate::announce_skills(edited, Some(context.seed));
    let mut problems = validate::problems_of_proposal(&tree, start, |path| {
        let mut repositories = sources.iter().filter_map(|source| source.task.repository());
        repositories.any(|repository| repository.has(path.as_ref()))
    });
    problems.extend(context.rollouts.validate(scope, label, &tree, problems.is_empty()).await?);
    if tree.surface.imported.is_some() && !problems.is_empty() {
        let inherited = context.rollouts.problems_of_seed(context.seed).await?;
        problems.retain(|problem| !inherited.contains(problem));
    }
    let flaws = problems.len();
    if problems.is_empty() {
        // A marker of a judge's verdict is allowed if any of the tasks uses it itself.
        let findings: Option<Vec<_>> =
            sources.iter().map(|source| source.guard.check_tree(&tree).err()).collect();
        problems.extend(findings.into_iter().flatten().next());
    }
    // The editor has one more chance, so it must hear of every problem at once.
    if spec.facts.guarded {
        problems.extend(leaks::problems_of(context, sources, &tree).await?);
    }
    let has_leak = problems.len() > flaws;
    if let Some(limit) = spec.facts.size_limit.filter(|limit| size(&tree) > *limit) {
        problems.push(format!("Its files have {} characters, and may have {limit}.", size(&tree)));
    }
    Ok(if problems.is_empty() {
        Review::Accepted(tree)
    } else {
        Review::Invalid { tree, problems, has_leak }
    })
}
