//! Tries the seed, the tasks' checks and the models, in a runs folder that is thrown away.

use std::time::Duration;

use genai::chat::ChatRequest;

use super::context::Study;
use super::setup::Setup;
use crate::base::error::{At, Error, Kind, Result};
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::{console, text};
use crate::gateway::budget::Role;
use crate::gateway::model::client::Client;
use crate::gateway::model::{Effort, Model, Question};
use crate::judge::Proof;
use crate::rollout::many;
use crate::runtime::{Options, Runtime};
use crate::tasks::benchmark::BenchName;

const LIVE_TIMEOUT: Duration = Duration::from_secs(180);

/// Adds to `findings`, and fails only if it is interrupted. With `is_live`, each model gets one small call.
/// Gives the number of checks that a solution has proved.
pub async fn check(
    setup: &Setup,
    is_live: bool,
    settings: &Settings,
    options: Options,
    findings: &mut Findings,
) -> Result<usize> {
    let Some(runs) = findings.keep(tempfile::tempdir().at(std::env::temp_dir())) else {
        return Ok(0);
    };
    let layout = Layout::new(runs.path(), setup.identity());
    let options = Options { provider_retries: Some(1), ..options };
    let Some(study) = findings.keep(Study::open(setup, &layout, settings, options).await) else {
        return Ok(0);
    };
    findings.keep(study.rollouts().require_valid(&setup.seed.tree, "the seed").await);
    let proved =
        if setup.name == BenchName::Custom { try_checks(&study, findings).await } else { 0 };
    match study.runtime.require_running() {
        Err(stop) if stop.kind == Kind::Interrupted => return Err(stop),
        running => findings.keep(running),
    };
    if is_live {
        call_models(&study, findings).await;
    }
    Ok(proved)
}

async fn try_checks(study: &Study<'_>, findings: &mut Findings) -> usize {
    let (tasks, judge) = (study.setup.bench.tasks(), study.judge());
    let (mut proved, mut passing, mut unchecked) = (0, Vec::new(), Vec::new());
    let proofs = many::side_by_side(&study.runtime, tasks, async |task| judge.prove(task).await);
    for (task, proof) in tasks.iter().zip(proofs.await) {
        let about = |error: Error| error.about(format!("task `{}`", task.id));
        match findings.keep(proof.map_err(about)) {
            Some(Proof::Sound) => proved += 1,
            Some(Proof::PassesUntouched) => passing.push(&task.id),
            Some(Proof::NoCheck) if task.solution.is_some() => unchecked.push(&task.id),
            Some(Proof::Broken(why)) => findings.problems.push(about(Error::failed(why))),
            _ => {}
        }
    }
    if !unchecked.is_empty() {
        findings.warnings.push(format!(
            "there is a solution, but no check to try it with: {}",
            text::some_names(&unchecked)
        ));
    }
    if !passing.is_empty() {
        findings.warnings.push(format!(
            "the check passes before any work is done, so it cannot show a gain: {}",
            text::some_names(&passing)
        ));
    }
    proved
}

async fn call_models(study: &Study<'_>, findings: &mut Findings) {
    let setup = study.setup;
    if setup.workers().any(|worker| worker.route.model().is_none()) {
        findings.warnings.push("a saved login is not tried by --live".to_owned());
    }
    let agents =
        setup.workers().filter_map(|worker| Some((worker.route.model()?, Some(worker.effort))));
    let mut tried = Vec::new();
    for (model, effort) in agents.chain(setup.judge.iter().map(|judge| (judge, None))) {
        if !tried.contains(&&model.name) {
            tried.push(&model.name);
            findings.keep(call(&study.runtime, model, effort).await);
        }
    }
}

/// An agent's model is asked as agents ask, in a stream. The judge's, which has no effort, is not.
async fn call(runtime: &Runtime, model: &Model, effort: Option<Effort>) -> Result<()> {
    const QUESTION: &str = "Reply with the one word OK.";
    let lease = runtime.gateway().lease("check", Role::Solver, model)?;
    let client = Client::new(lease.endpoint.clone())?;
    let asking = async {
        match effort {
            Some(effort) => {
                client.stream(ChatRequest::from_user(QUESTION), effort, |_, _| {}).await.map(drop)
            }
            None => client
                .ask(&Question { text: QUESTION, output_tokens: 1024, ..Question::default() })
                .await
                .map(drop),
        }
    };
    let answer = tokio::select! {
        answer = asking => answer.map_err(|error| error.message),
        () = lease.over(LIVE_TIMEOUT) => Err("no answer in time".to_owned()),
    };
    lease.fault().map_or(Ok(()), Err)?;
    answer.map_err(|why| Error::fatal(why).about(format!("`{}`", model.name)))?;
    console::talk(format!("`{}` answers ({})", model.name, lease.spend()));
    Ok(())
}
