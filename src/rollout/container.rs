//! A rollout inside a task's container, which is graded before it is gone.

use super::runner::{FrozenTask, Runner};
use crate::base::error::{Error, Result};
use crate::base::store::{blocking, files};
use crate::formats::harness::Tree;
use crate::runtime::container::{Handover, Spec, Trial, VerifierResult};
use crate::runtime::{AgentRequest, Attempt, Run};
use crate::tasks::deliverables::{self, Delivery, OUTPUT};
use crate::tasks::harbor::handover;

pub async fn work(
    runner: &Runner<'_>,
    attempt: &Attempt<'_>,
    task: &FrozenTask<'_>,
    spec: &Spec,
    harness: &Tree,
) -> Result<(Run, Delivery)> {
    let engine = runner.engine.ok_or_else(|| Error::fatal("there is no container engine"))?;
    let judge = runner
        .grader
        .filter(|_| spec.asks_a_model())
        .map(|model| attempt.lease_for_judge(model))
        .transpose()?;

    let trial = Trial::stage(
        engine,
        (spec, &task.inputs.environment),
        (attempt.sandbox(), &attempt.work),
        &runner.layout.containers_dir(),
        judge.as_ref().map(|lease| &lease.endpoint),
    )
    .await?;
    harness.install(&trial.work.workspace())?;
    let request = AgentRequest {
        prompt: &task.text,
        harness: Some(harness),
        trial: Some(&trial),
        deadline: spec.deadline,
        ..AgentRequest::default()
    };
    let run = runner.solver.run(attempt, request).await;
    judge.iter().for_each(|lease| attempt.record(lease));
    let (run, mut grading) = (run?, trial.verifier_result());
    match judge.as_ref().and_then(|lease| lease.fault()) {
        // With the container gone it could never be graded, so the resumed run does it again.
        Some(fault) if fault.ends_run() => return Err(fault),
        Some(fault) => grading.problem = Some(format!("its judge failed: {fault}")),
        None => {}
    }
    files::write_json(&attempt.dir().join(VerifierResult::FILE), &grading)?;

    let (kind, verifier, output) =
        (spec.handover, trial.verifier_dir(), attempt.dir().join(OUTPUT));
    let from = if kind == Handover::Changes { trial.changes() } else { attempt.work.workspace() };
    let delivery = blocking(move || {
        if kind != Handover::Changes {
            handover::gather(kind, &verifier, &from)?;
        }
        deliverables::collect(&from, &output, false)
    });
    Ok((run, delivery.await?))
}
