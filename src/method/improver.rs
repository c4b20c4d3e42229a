//! Calls to the improver: an agent that works on a folder of evidence and replies.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, WORKING_COPY};
use super::prompts::{Facts, Role};
use super::trial::Trial;
use crate::bench::deliverables;
use crate::budget;
use crate::document::reader;
use crate::error::{At, Result};
use crate::harness::Tree;
use crate::queue::{Attempt, Done, Job, JobKind, Order, Run};
use crate::store::files;
use crate::trajectory::Outcome;

const CONTEXT: &str = "context";
const READER: &str = "print_document.py";
const MISSION: &str = "MISSION.md";

pub struct Request<'a> {
    pub label: String,
    pub role: Role,
    pub facts: Facts,
    pub evidence: &'a Evidence,
    /// The tree that the evidence holds a working copy of.
    pub editing: Option<&'a Tree>,
    pub steps_left: usize,
    /// Whether the run's plan counts this call.
    pub expected: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CallResult {
    #[serde(flatten)]
    run: Run,
    /// Whether the job's folder has the tree that the editor left.
    left_tree: bool,
    strays: Vec<String>,
}

pub type Call = Done<CallResult>;

pub struct Answer {
    pub reply: String,
    pub tree: Option<Tree>,
    pub strays: Vec<String>,
}

/// Asks until `read` accepts an answer. The outer error is a fault. The inner one is the
/// improver's own failure, after its last chance. Every call is added to `calls`.
pub async fn consult<T>(
    trial: &Trial<'_>,
    mut request: Request<'_>,
    calls: &mut Vec<Call>,
    read: impl AsyncFn(Answer) -> Result<Result<T, String>>,
) -> Result<Result<T, String>> {
    let chances = if request.role == Role::Selector { 3 } else { 2 };
    let mut failure = String::new();
    for chance in 1..=chances {
        let call = call(trial, &request, chance).await?;
        let (outcome, answer) = (call.result.run.outcome, answer_of(&call, request.editing)?);
        calls.push(call);
        let has_edited = answer.tree.as_ref() != request.editing;
        let is_whole = outcome == Outcome::Finished || (outcome == Outcome::NoReply && has_edited);
        failure = if !is_whole {
            format!("the improver {outcome}")
        } else if answer.reply.trim().is_empty() && !has_edited {
            format!("the improver {}", Outcome::NoReply)
        } else {
            match read(answer).await? {
                Ok(value) => return Ok(Ok(value)),
                Err(problem) => {
                    request.facts.problems = vec![problem.clone()];
                    problem
                }
            }
        };
        // The same request would hit the same limit, at the highest price that a call can have.
        if outcome == Outcome::OutputLimit && request.editing.is_some() {
            break;
        }
    }
    Ok(Err(failure))
}

async fn call(trial: &Trial<'_>, request: &Request<'_>, chance: usize) -> Result<Call> {
    let (lab, prompt) = (trial.case.lab, trial.prompt(request.role, &request.facts)?);
    let renamed = renamed_folder(trial, request);
    let prompt = renamed.iter().fold(prompt, |prompt, (real, shown)| {
        format!(
            "{prompt}
In `{CONTEXT}/{WORKING_COPY}/`, the folder `{real}/` goes by the name `{shown}/`, so edit it \
             there. The agent will have it as `{real}/`, so use that name within the files.
"
        )
    });
    let label =
        if chance == 1 { request.label.clone() } else { format!("{}.r{chance}", request.label) };
    let key = lab.improver.key().with(&prompt).with(request.evidence.fingerprint());
    let job = Job {
        role: Some(match request.role {
            Role::General | Role::Domain | Role::Sole => budget::Role::Proposer,
            Role::Composer | Role::Distiller => budget::Role::Composer,
            Role::Selector => budget::Role::Selector,
            Role::Reflector => budget::Role::Reflector,
        }),
        steps_left: request.steps_left,
        priority: trial.case.priority(request.steps_left),
        expected: request.expected && chance == 1,
        ..Job::new(lab.layout, JobKind::Improver, trial.mode, &trial.case.task.id, &label, key)
    };
    let work = async |attempt: &Attempt| {
        let workspace = attempt.work.workspace();
        let views = request.evidence.hand_over(attempt.sandbox(), workspace.join(CONTEXT)).await?;
        if let Some((real, shown)) = &renamed {
            let copy = workspace.join(CONTEXT).join(WORKING_COPY);
            std::fs::rename(copy.join(real), copy.join(shown)).at(copy)?;
        }
        files::write(&attempt.dir().join(MISSION), &prompt)?;
        let (stop_at_cutoff, mut shown) =
            (request.editing.is_some(), request.evidence.linked_dirs());
        if let Some(repository) = trial.case.task.repository() {
            let snapshot = repository.snapshot(attempt).await?;
            files::link(&snapshot.files(), &workspace.join(CONTEXT).join("repository"))?;
            shown.extend([snapshot.files(), snapshot.history.clone()]);
        }
        if request.facts.has_documents {
            shown.push(reader::install(&workspace.join(READER))?);
        }
        let mut run = lab
            .improver
            .run(
                attempt,
                Order { prompt: &prompt, stop_at_cutoff, shown, views, ..Order::default() },
            )
            .await?;
        run.reply = written_answer(&workspace).unwrap_or(run.reply);
        let mut result = CallResult { run, left_tree: false, strays: Vec::new() };
        let edited = deliverables::inside(&workspace.join(CONTEXT).join(WORKING_COPY), &workspace);
        if let (Some(start), Some(edited)) = (request.editing, edited) {
            if let Some((real, shown)) = &renamed {
                // If this fails, the folder is a stray and the editor is told so.
                std::fs::rename(edited.join(shown), edited.join(real)).ok();
            }
            let reading = start.read_edited(&edited)?;
            reading.tree.write(&attempt.dir().join(WORKING_COPY))?;
            (result.left_tree, result.strays) = (!reading.found.is_empty(), reading.strays);
        }
        Ok(result)
    };
    let call = lab.queue.run(&job, work).await?;
    trial.view.pin()?;
    Ok(call)
}

/// A folder of the working copy that the improver's program would not edit, and its name meanwhile.
fn renamed_folder(trial: &Trial, request: &Request) -> Option<(&'static str, String)> {
    let reserved = trial.case.lab.improver.substrate.reserved_folder()?;
    let is_in_tree = request
        .editing?
        .surface
        .folders()
        .iter()
        .any(|(dir, _)| dir.split('/').next() == Some(reserved));
    is_in_tree.then(|| (reserved, reserved.replace('.', "dot-")))
}

/// A reply may also be left as a file.
fn written_answer(workspace: &Path) -> Option<String> {
    let path = deliverables::inside(&workspace.join("output/answer.md"), workspace)?;
    files::read_text(&path).ok().filter(|answer| !answer.trim().is_empty())
}

fn answer_of(call: &Call, editing: Option<&Tree>) -> Result<Answer> {
    let reading = editing
        .filter(|_| call.result.left_tree)
        .map(|start| start.read_edited(&call.dir.join(WORKING_COPY)));
    Ok(Answer {
        reply: call.result.run.reply.clone(),
        tree: reading.transpose()?.map(|reading| reading.tree),
        strays: call.result.strays.clone(),
    })
}
