//! Has the model turn a requirements document into a plan.

use super::folder::Folder;
use super::plan::Plan;
use super::prompts::{self, Rejected};
use crate::base::error::{Error, Result};
use crate::base::store::blocking;
use crate::base::store::layout::Layout;
use crate::base::text::{self, pattern};
use crate::formats::harness::Tree;
use crate::gateway::budget::Role;
use crate::runtime::{AgentRequest, Attempt, Job, JobKind, Runtime, Worker};

const MAX_TRIES: usize = 3;

pattern!(BLOCK, r"(?ims)^```[ \t]*ya?ml[ \t]*\n(.*?)^```");

/// Gives the YAML of a valid plan.
pub async fn draft(
    runtime: &Runtime,
    layout: &Layout,
    worker: &Worker,
    (folder, harness): (&Folder, &Tree),
    requirements: &str,
) -> Result<String> {
    let (mut rejected, mut calls) = (None, Vec::new());
    runtime.progress().expect(1);
    for number in 1..=MAX_TRIES {
        let prompt = prompts::draft(requirements, harness, rejected.as_ref())?;
        let key = worker.key().with(&prompt);
        let job =
            Job::new(&layout.scope("_plan"), JobKind::Improver, format!("draft{number}"), key);
        let job = Job { role: Some(Role::Solver), expected: number == 1, ..job };
        let job = runtime.conditions.impose(worker.conditions(&runtime.conditions, None), job);
        let work = async |attempt: &Attempt| {
            let (folder, copy) = (folder.clone(), attempt.work.workspace());
            let shown = blocking(move || folder.copy_to(&[copy])).await?;
            let request = AgentRequest { prompt: &prompt, shown, ..AgentRequest::default() };
            worker.run(attempt, request).await
        };
        let call = runtime.run(&job, work).await?;
        let reply = &call.result.reply;
        let yaml =
            BLOCK.captures_iter(reply).last().map_or(reply.clone(), |block| block[1].to_owned());
        match Plan::parse(&yaml, harness) {
            Ok(_) => return Ok(yaml),
            Err(problem) => rejected = Some(Rejected { plan: text::cut(&yaml, 20_000), problem }),
        }
        calls.push(call.dir);
    }
    let problem = rejected.map(|rejected| rejected.problem).unwrap_or_default();
    calls.iter().try_for_each(|dir| runtime.set_aside(dir, &problem))?;
    Err(Error::failed(format!("the model drafted no valid plan in {MAX_TRIES} tries: {problem}"))
        .hint("try again, use a stronger model, or write the plan yourself"))
}
