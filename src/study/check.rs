//! Tries the seed, the tasks' checks and the models, in a runs folder that is thrown away.

use super::context::Study;
use super::live;
use super::setup::Setup;
use crate::base::error::{At, Error, Kind, Result};
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::text;

use crate::judge::Proof;
use crate::rollout::many;
use crate::runtime::Options;
use crate::tasks::benchmark::BenchName;

/// Adds to `findings`, and fails only if it is interrupted. With `is_live`, each model is tried in its role.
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
        live::try_models(&study, findings).await;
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
