//! Calls to the improver: an agent that works on a folder of evidence and replies.

use std::path::Path;

use super::call::{Call, CallLabel, CallResult};
use super::evidence::{Evidence, WORKING_COPY};
use super::guard::Guard;
use super::library::View;
use super::prompts::{Facts, Role};
use super::recipe::{Ablation, Recipe};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::layout::{Layout, Protocol, TaskScope};
use crate::formats::document::reader;
use crate::formats::harness::Tree;
use crate::formats::trajectory::Outcome;
use crate::gateway::budget;
use crate::rollout::FrozenTask;
use crate::runtime::{AgentRequest, Attempt, Job, JobKind, Runtime, Urgency, Worker};
use crate::tasks::{Bench, Task, deliverables};

const CONTEXT: &str = "context";
const READER: &str = "print_document.py";
const MISSION: &str = "MISSION.md";

#[derive(Clone, Copy)]
pub struct Improver<'a> {
    pub runtime: &'a Runtime,
    pub layout: &'a Layout,
    pub bench: &'a dyn Bench,
    pub worker: &'a Worker,
    pub seed: &'a Tree,
    pub recipe: &'a Recipe,
}

pub struct Request<'a> {
    pub scope: &'a TaskScope,
    pub label: CallLabel,
    pub role: Role,
    /// The task that the call is about. The distiller's is about many, and has none.
    pub task: Option<&'a Task>,
    pub facts: Facts,
    pub evidence: &'a Evidence,
    /// The tree that the evidence holds a working copy of.
    pub editing: Option<&'a Tree>,
    /// The library that the evidence shows. It is recorded once the call is paid for.
    pub library: Option<&'a View>,
    pub urgency: Urgency,
}

pub struct Answer {
    pub reply: String,
    pub tree: Option<Tree>,
    pub strays: Vec<String>,
}

impl Improver<'_> {
    /// The facts that hold for every call of the run.
    pub(super) fn facts(&self) -> Facts {
        Facts {
            k: self.layout.identity.k,
            guarded: self.layout.identity.protocol == Protocol::Guarded,
            guidance: self.recipe.guidance.clone(),
            lacks_composer: !self.recipe.has(Ablation::Compose),
            locked: self.seed.locked_names(),
            has_corrections: self.bench.corrections().is_some(),
            always_on_cap: self.seed.always_on_cap(),
            always_on: self
                .seed
                .surface
                .always_on
                .iter()
                .copied()
                .filter(|path| self.seed.is_for_improver(path))
                .collect(),
            ..Facts::default()
        }
    }

    /// The facts that hold for every call about one task.
    pub(super) fn facts_about(&self, task: &FrozenTask) -> Facts {
        Facts {
            has_checks: self.recipe.shows_check(task),
            has_repository: task.repository().is_some(),
            has_source: task.inputs.dir.is_some(),
            has_documents: task.inputs.has_documents,
            ..self.facts()
        }
    }

    pub(super) fn guard<'g>(&'g self, task: &'g FrozenTask) -> Guard<'g> {
        Guard::new(task, &task.inputs, self.seed, self.bench.answer_keys())
    }

    /// Sets calls aside that brought nothing, so that the next run asks again.
    pub(super) fn forget<'c>(
        &self,
        calls: impl IntoIterator<Item = &'c Call>,
        reason: &str,
    ) -> Result<()> {
        calls.into_iter().try_for_each(|call| self.runtime.set_aside(&call.dir, reason))
    }

    fn prompt(&self, request: &Request) -> Result<String> {
        // A call without a task gets the benchmark's default profile, and no domain's advice.
        let usual = Task::default();
        let task = request.task.unwrap_or(&usual);
        let profile = self.bench.profile(task);
        self.recipe.prompts.render(request.role, profile, task, self.seed.surface, &request.facts)
    }

    /// Asks until `read` accepts an answer. The outer error is a fault. The inner one is the
    /// improver's own failure, after its last chance. Every call is added to `calls`.
    pub(super) async fn consult<T>(
        &self,
        mut request: Request<'_>,
        calls: &mut Vec<Call>,
        read: impl AsyncFn(Answer) -> Result<Result<T, String>>,
    ) -> Result<Result<T, String>> {
        let chances = if request.role == Role::Selector { 3 } else { 2 };
        let mut failure = String::new();
        for chance in 1..=chances {
            let call = self.call(&request, chance).await?;
            let (outcome, answer) = (call.result.run.outcome, answer_of(&call, request.editing)?);
            calls.push(call);
            let has_edited = answer.tree.as_ref() != request.editing;
            let is_whole =
                outcome == Outcome::Finished || (outcome == Outcome::NoReply && has_edited);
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

    async fn call(&self, request: &Request<'_>, chance: usize) -> Result<Call> {
        let mut prompt = self.prompt(request)?;
        let renamed = self.renamed_folder(request);
        if let Some((real, shown)) = &renamed {
            prompt += &format!(
                "\nIn `{CONTEXT}/{WORKING_COPY}/`, the folder `{real}/` goes by the name `{shown}/`, so edit it \
                 there. The agent will have it as `{real}/`, so use that name within the files.\n"
            );
        }
        let label = match chance {
            1 => request.label.to_string(),
            _ => format!("{}.r{chance}", request.label),
        };
        let key = self.worker.key().with(&prompt).with(request.evidence.fingerprint());
        let job = Job {
            role: Some(match request.role {
                Role::General | Role::Domain | Role::Sole | Role::RoundProposer { .. } => {
                    budget::Role::Proposer
                }
                Role::Composer
                | Role::Distiller
                | Role::RoundComposer
                | Role::Shortener
                | Role::CostCutter => budget::Role::Composer,
                Role::Selector => budget::Role::Selector,
                Role::Reflector | Role::Diagnoser => budget::Role::Reflector,
            }),
            urgency: request.urgency,
            // Retries and the calls of rounds are not in the count of jobs that the progress display expects.
            expected: chance == 1
                && !request.role.is_of_rounds()
                && !matches!(request.label, CallLabel::Edit { attempt: 2.., .. }),
            ..Job::new(request.scope, JobKind::Improver, label, key)
        };
        let job = self
            .runtime
            .conditions
            .impose(self.worker.conditions(&self.runtime.conditions, None), job);
        let work = async |attempt: &Attempt| {
            let workspace = attempt.work.workspace();
            let context = workspace.join(CONTEXT);
            let copy = context.join(WORKING_COPY);
            let views = request.evidence.write_for_job(attempt.sandbox(), context.clone()).await?;
            if let Some((real, shown)) = &renamed {
                std::fs::rename(copy.join(real), copy.join(shown)).at(&copy)?;
            }
            files::write(&attempt.dir().join(MISSION), &prompt)?;
            let stop_at_cutoff = request.editing.is_some();
            let mut shown = request.evidence.linked_dirs();
            if let Some(repository) = request.task.and_then(Task::repository) {
                let snapshot = repository.snapshot(attempt).await?;
                files::link(&snapshot.files(), &context.join("repository"))?;
                shown.extend([snapshot.files(), snapshot.history.clone()]);
            }
            if request.facts.has_documents {
                shown.push(reader::install(&workspace.join(READER))?);
            }
            let usual = AgentRequest::default();
            let asked = AgentRequest { prompt: &prompt, stop_at_cutoff, shown, views, ..usual };
            let mut run = self.worker.run(attempt, asked).await?;
            run.reply = written_answer(&workspace).unwrap_or(run.reply);
            let mut result = CallResult { run, left_tree: false, strays: Vec::new() };
            let edited = deliverables::inside(&copy, &workspace);
            if let (Some(start), Some(edited)) = (request.editing, edited) {
                if let Some((real, shown)) = &renamed {
                    // If this fails, the editor is told that the folder is not allowed.
                    std::fs::rename(edited.join(shown), edited.join(real)).ok();
                }
                let reading = start.read_edited(&edited)?;
                reading.tree.write(&attempt.dir().join(WORKING_COPY))?;
                (result.left_tree, result.strays) = (!reading.found.is_empty(), reading.strays);
            }
            Ok(result)
        };
        let call = self.runtime.run(&job, work).await?;
        request.library.map_or(Ok(()), View::pin)?;
        Ok(call)
    }

    /// A harness folder that the improver's program refuses to edit, and its name during the call.
    fn renamed_folder(&self, request: &Request) -> Option<(&'static str, String)> {
        let reserved = self.worker.substrate.reserved_folder()?;
        let tree = request.editing?;
        let folders = tree.surface.folders();
        let mut paths =
            folders.iter().map(|(dir, _)| *dir).chain(tree.files().map(|(path, _)| path));
        let is_in_tree = paths.any(|path| path.split('/').next() == Some(reserved));
        is_in_tree.then(|| (reserved, reserved.replace('.', "dot-")))
    }
}

/// Reads the reply that the improver left as a file, if it did.
fn written_answer(workspace: &Path) -> Option<String> {
    let path = deliverables::inside(&workspace.join("output/answer.md"), workspace)?;
    files::read_text(&path).ok().filter(|answer| !answer.trim().is_empty())
}

fn answer_of(call: &Call, editing: Option<&Tree>) -> Result<Answer> {
    let CallResult { run, left_tree, strays } = &call.result;
    let start = editing.filter(|_| *left_tree);
    let reading = start.map(|start| start.read_edited(&call.dir.join(WORKING_COPY))).transpose()?;
    let tree = reading.map(|reading| reading.tree);
    Ok(Answer { reply: run.reply.clone(), tree, strays: strays.clone() })
}
