//! One editing stage: a call, validation, one chance to mend the tree, and otherwise a fall back.

use super::evidence::Evidence;
use super::improver::{self, Answer, Call, Request};
use super::leaks::Source;
use super::prompts::{Facts, Role};
use super::trial::{Candidate, Trial};
use super::{leaks, replies, vet};
use crate::error::Result;
use crate::harness::{Tree, validate};
use crate::model::Spend;
use crate::text;

const MAX_ERROR: usize = 400;

pub struct Brief<'a> {
    pub label: &'a str,
    pub role: Role,
    pub facts: Facts,
    pub start: &'a Tree,
    /// The tasks that the evidence is from.
    pub sources: &'a [Source<'a>],
    pub steps_left: usize,
}

pub struct Stage {
    pub tree: Tree,
    /// The editor's own, or the error.
    pub notes: String,
    /// Why the stage fell back to its starting tree.
    pub error: Option<String>,
    /// It fell back because the improver never brought a proposal to an end.
    pub call_failed: bool,
    /// The editor chose to change nothing.
    pub kept_base: bool,
    pub calls: Vec<Call>,
}

impl Stage {
    pub fn usage(&self) -> Spend {
        self.calls.iter().map(|call| call.usage).sum()
    }

    fn fallen_back(start: &Tree, error: &str, call_failed: bool, calls: Vec<Call>) -> Self {
        let error = text::head(error, MAX_ERROR).to_owned();
        Self {
            tree: start.clone(),
            notes: error.clone(),
            error: Some(error),
            call_failed,
            kept_base: false,
            calls,
        }
    }
}

enum Review {
    Accepted(Tree),
    /// The folder was no proposal at all, so the next attempt starts over.
    Unusable(String),
    Invalid(Tree, Vec<String>),
}

pub fn size(tree: &Tree) -> usize {
    tree.files().map(|(_, text)| text::length(text)).sum()
}

/// A stage of the loop, on one task's evidence.
pub async fn run(trial: &Trial<'_>, brief: Brief<'_>, pool: &[Candidate]) -> Result<Stage> {
    let mut evidence = trial.evidence(brief.start, pool)?;
    evidence.show_library(&trial.view.shown);
    if let Err(leak) = trial.case.guard.check_evidence(&evidence) {
        return Ok(Stage::fallen_back(brief.start, &leak, false, Vec::new()));
    }
    edit(trial, brief, &evidence).await
}

pub async fn edit(trial: &Trial<'_>, brief: Brief<'_>, evidence: &Evidence) -> Result<Stage> {
    let Brief { label, role, start, steps_left, .. } = brief;
    let mut facts = brief.facts.clone();
    evidence.with_working_copy(start).store(&trial.dir().join("context").join(label))?;

    let (mut draft, mut calls) = (start.clone(), Vec::new());
    for attempt in 1..=2 {
        facts.always_on_length = text::length(&draft.always_on());
        let request = Request {
            label: format!("{label}.a{attempt}"),
            role,
            facts: facts.clone(),
            evidence: &evidence.with_working_copy(&draft),
            editing: Some(&draft),
            steps_left,
            expected: attempt == 1,
        };
        let answer =
            match improver::consult(trial, request, &mut calls, async |answer| Ok(Ok(answer)))
                .await?
            {
                Ok(answer) => answer,
                Err(failure) => {
                    return Ok(Stage::fallen_back(start, &failure, attempt == 1, calls));
                }
            };
        (draft, facts.problems, facts.restarted) = match review(trial, &brief, &answer).await? {
            Review::Accepted(tree) => {
                let notes = replies::notes(&answer.reply);
                return Ok(Stage {
                    kept_base: tree == *start,
                    tree,
                    notes,
                    error: None,
                    call_failed: false,
                    calls,
                });
            }
            Review::Unusable(problem) => (start.clone(), vec![problem], true),
            Review::Invalid(tree, problems) => (tree, problems, false),
        };
    }
    Ok(Stage::fallen_back(
        start,
        &format!("rejected twice: {}", facts.problems.join(" ")),
        false,
        calls,
    ))
}

async fn review(trial: &Trial<'_>, brief: &Brief<'_>, answer: &Answer) -> Result<Review> {
    let Brief { label, start, sources, steps_left, .. } = *brief;
    let Some(edited) = &answer.tree else {
        return Ok(Review::Unusable(
            "`context/harness/` was gone, or held no file of a harness. Edit it in place."
                .to_owned(),
        ));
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
    let tree = validate::announce_skills(edited, Some(trial.case.lab.base));
    let mut problems = validate::problems_of_proposal(&tree, start, |path| {
        let mut repositories = sources.iter().filter_map(|source| source.case.task.repository());
        repositories.any(|repository| repository.has(path.as_ref()))
    });
    let place = vet::Place {
        mode: trial.mode,
        task: &trial.case.task.id,
        label,
        priority: trial.case.priority(steps_left),
    };
    problems = vet::with_programs(trial.case.lab, &place, &tree, problems).await?;
    if problems.is_empty() {
        // A marker is honest if any of the tasks has it.
        let findings: Option<Vec<_>> =
            sources.iter().map(|source| source.case.guard.check_tree(&tree).err()).collect();
        problems.extend(findings.into_iter().flatten().next());
    }
    // The editor has one more chance, so it must hear of every problem at once.
    if brief.facts.guarded {
        problems.extend(leaks::problems_of(sources, trial.case.lab.base, &tree).await?);
    }
    if let Some(limit) = brief.facts.size_limit.filter(|limit| size(&tree) > *limit) {
        problems.push(format!("Its files have {} characters, and may have {limit}.", size(&tree)));
    }
    Ok(if problems.is_empty() { Review::Accepted(tree) } else { Review::Invalid(tree, problems) })
}
