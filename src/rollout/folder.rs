//! A rollout in a folder of this machine: a new one, or a copy of the task's repository.

use super::runner::{FrozenTask, Runner};
use crate::base::error::Result;
use crate::base::store::{blocking, files};
use crate::formats::document::reader;
use crate::formats::harness::Tree;
use crate::project::revision::at_revision;
use crate::runtime::{AgentRequest, Attempt, Run};
use crate::sandbox::Offline;
use crate::tasks::deliverables::{self, Delivery, OUTPUT};

pub async fn work(
    runner: &Runner<'_>,
    attempt: &Attempt<'_>,
    task: &FrozenTask<'_>,
    harness: &Tree,
) -> Result<(Run, Delivery)> {
    let (workspace, places) = (attempt.work.workspace(), runner.bench.places());
    // A repository's own folder of that name stays as it is.
    let is_free = |alias: &&str| {
        task.repository()
            .is_none_or(|repository| task.source.is_some() && !repository.has(alias.as_ref()))
    };
    let alias = runner.source_alias().filter(is_free);
    let (mut shown, mut harness) = (Vec::new(), harness.clone());
    let copy = match task.repository() {
        Some(repository) => {
            let snapshot = repository.snapshot(attempt).await?;
            let added = Vec::from_iter(places.source.split('/').take(1).chain(alias));
            shown.push(snapshot.history.clone());
            harness = at_revision(&harness, repository, &snapshot.files());
            Some((snapshot, snapshot.prepare_workspace(attempt, &harness, &added).await?))
        }
        None => {
            harness.install(&workspace)?;
            files::create_dir(&workspace.join(OUTPUT))?;
            None
        }
    };
    if let Some(brief) = places.brief {
        files::write(&workspace.join(brief), &task.text)?;
    }
    if let Some(alias) = alias.map(|alias| workspace.join(alias)).filter(|alias| !alias.exists()) {
        files::link(places.source.as_ref(), &alias)?;
    }
    if places.has_reader {
        shown.push(reader::install(&workspace.join(reader::SCRIPT))?);
    }
    let view = task.inputs.place(attempt.sandbox(), workspace.join(places.source)).await?;
    let hidden_packages =
        copy.iter().flat_map(|(snapshot, _)| snapshot.python_packages()).collect();
    let request = AgentRequest {
        offline: task.is_offline.then_some(Offline { hidden_packages }),
        prompt: &runner.assignment(task, &workspace),
        harness: Some(&harness),
        shown,
        views: Vec::from_iter(view),
        agent_limits: runner.limits().agent_limits,
        ..AgentRequest::default()
    };
    let run = runner.solver.run(attempt, request).await?;

    let (from, oversized) = match &copy {
        Some((snapshot, additions)) => snapshot.take_diff(attempt, additions).await?,
        None => (workspace, Vec::new()),
    };
    let output = attempt.dir().join(OUTPUT);
    let delivery = blocking(move || deliverables::collect(&from, &output, places.drops_dot_files));
    let mut delivery = delivery.await?;
    delivery.refused.extend(oversized);
    Ok((run, delivery))
}
