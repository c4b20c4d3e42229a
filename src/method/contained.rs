//! A rollout inside a task's container, which is graded before it is gone.

use super::task::Case;
use crate::bench::deliverables::{self, Delivery, OUTPUT};
use crate::bench::harbor::handover;
use crate::container::{Grading, Handover, Spec, Trial};
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::queue::{Attempt, Order, Run};
use crate::store::{blocking, files};

pub async fn work(
    case: &Case<'_>,
    attempt: &Attempt<'_>,
    spec: &Spec,
    tree: &Tree,
) -> Result<(Run, Delivery)> {
    let lab = case.lab;
    let engine = lab.engine.ok_or_else(|| Error::fatal("there is no container engine"))?;
    let judge = lab
        .grader
        .filter(|_| spec.asks_a_model())
        .map(|model| attempt.lease_for_judge(model))
        .transpose()?;
    let (task, place) = ((spec, &*case.inputs.venue), (attempt.sandbox(), &attempt.work));
    let trial = Trial::stage(
        engine,
        task,
        place,
        &lab.layout.containers_dir(),
        judge.as_ref().map(|lease| &lease.endpoint),
    )
    .await?;
    tree.write(&trial.work.workspace())?;
    let order = Order {
        prompt: &case.task.text,
        harness: Some(tree),
        trial: Some(&trial),
        deadline: spec.deadline,
        ..Order::default()
    };
    let run = lab.solver.run(attempt, order).await;
    judge.iter().for_each(|lease| attempt.charge(lease.spend()));
    let (run, mut grading) = (run?, trial.grading());
    match judge.as_ref().and_then(|lease| lease.fault()) {
        // With the container gone it could never be graded, so the resumed run does it again.
        Some(fault) if fault.ends_run() => return Err(fault),
        Some(fault) => grading.problem = Some(format!("its judge failed: {fault}")),
        None => {}
    }
    files::write_json(&attempt.dir().join(Grading::FILE), &grading)?;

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
