//! Has the model turn a requirements document into a plan.

use super::folder::Folder;
use super::plan::Plan;
use super::prompts::{self, Rejected};
use crate::budget::Role;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::queue::{Attempt, Job, JobKind, Order, Queue, Worker};
use crate::store::blocking;
use crate::store::layout::{Layout, Mode};
use crate::text::{self, pattern};

const CHANCES: usize = 3;

pattern!(BLOCK, r"(?ims)^```[ \t]*ya?ml[ \t]*\n(.*?)^```");

/// Gives the YAML of a valid plan.
pub async fn draft(
    queue: &Queue,
    layout: &Layout,
    worker: &Worker,
    (folder, harness): (&Folder, &Tree),
    requirements: &str,
) -> Result<String> {
    let (mut rejected, mut calls) = (None, Vec::new());
    queue.expect(1);
    for chance in 1..=CHANCES {
        let prompt = prompts::draft(requirements, harness, rejected.as_ref())?;
        let job = Job::new(
            layout,
            JobKind::Improver,
            Mode::Parallel,
            "_plan",
            &format!("draft{chance}"),
            worker.key().with(&prompt),
        );
        let work = async |attempt: &Attempt| {
            let (folder, copy) = (folder.clone(), attempt.work.workspace());
            let shown = blocking(move || folder.copy_to(&[copy])).await?;
            worker.run(attempt, Order { prompt: &prompt, shown, ..Order::default() }).await
        };
        let call = queue
            .run(&Job { role: Some(Role::Solver), expected: chance == 1, ..job }, work)
            .await?;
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
    calls.iter().try_for_each(|dir| queue.set_aside(dir, &problem))?;
    Err(Error::failed(format!("the model drafted no valid plan in {CHANCES} tries: {problem}"))
        .hint("try again, use a stronger model, or write the plan yourself"))
}
