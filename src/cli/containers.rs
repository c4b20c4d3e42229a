//! What container tasks need of this machine, found before anything is spent.

use super::flags::BenchName;
use super::preflight::{Findings, Ready};
use crate::bench::wb::Pins;
use crate::bench::{Bench, Task, harbor};
use crate::budget::Caps;
use crate::container::{Engine, Package};
use crate::error::Error;
use crate::sandbox::{Network, Policy};
use crate::settings::Settings;

pub fn runtime(pins: &Pins) -> Package<'_> {
    Package { record: &pins.runtime_record, requirement: &pins.runtime }
}

pub fn engine(bench: BenchName, settings: &Settings, findings: &mut Findings) -> Option<Engine> {
    if !bench.has_containers() {
        return None;
    }
    let mut own_copies = settings.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
    if bench != BenchName::Harbor
        && !runtime(&Pins::get()).is_installed(settings)
        && !own_copies.any(|dir| dir.join("workbuddy_bench").is_dir())
    {
        findings.problems.push(
            Error::fatal("WorkBuddy's grader is not installed").hint("run `harness2 setup wb`"),
        );
    }
    Engine::find(settings).map_err(|problems| findings.problems.extend(problems)).ok()
}

pub fn asks_a_model(bench: &dyn Bench) -> bool {
    bench.tasks().iter().filter_map(Task::container).any(|spec| spec.asks_a_model())
}

pub fn vet(ready: &Ready, (policy, caps): (&Policy, &Caps), findings: &mut Findings) {
    let mut refuse =
        |message: String, hint: &str| findings.problems.push(Error::fatal(message).hint(hint));
    if policy.network == Network::Filtered {
        refuse("containers do not support --network filtered".to_owned(), "use open or model");
    }
    if ready.solver.route.model().is_none() {
        refuse("a saved login is not let into a container".to_owned(), "set the provider's key");
    }
    if ready.judge.is_none() && asks_a_model(ready.bench.as_ref()) {
        refuse(
            "these tasks' grader asks a model, and none is named".to_owned(),
            "set HARNESS2_JUDGE_MODEL before the run",
        );
    }
    for (id, spec) in
        ready.bench.tasks().iter().filter_map(|task| Some((&task.id, task.container()?)))
    {
        if let Some(part) = harbor::missing_part(spec) {
            refuse(
                format!("task `{id}` has {part}"),
                "add it, or move the task out of this folder",
            );
        }
        for name in spec.variables.iter().filter(|name| !policy.pass_env.contains(name)) {
            refuse(
                format!("task `{id}` wants your variable {name}"),
                &format!("--pass-env {name} lets it into the container"),
            );
        }
    }
    if let Some(model) = ready.grader() {
        findings.keep(caps.require_price(model));
    }
}
