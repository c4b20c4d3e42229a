//! Chooses the programs and models of the solver and the improver, from the settings.

use std::time::Duration;

use super::worker::Worker;
use crate::base::error::{Error, Result};
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::gateway::budget::Caps;
use crate::gateway::model::{Effort, Model, Price};
use crate::sandbox::{Network, Policy};
use crate::substrate::{Name, Part, Route};

pub const IMPROVER_DEADLINE: Duration = Duration::from_secs(3600);

/// The solver's model and the improver's.
pub fn model_names(substrate: Name, settings: &Settings) -> Option<(&str, &str)> {
    let common = settings.get("HARNESS2_SOLVER_MODEL");
    let solver = substrate.model_setting().and_then(|name| settings.get(name)).or(common)?;
    Some((solver, settings.get("HARNESS2_IMPROVER_MODEL").or(common).unwrap_or(solver)))
}

/// `fixed` is the deadline that the user chose, and `usual` the one that holds otherwise.
pub fn solver(
    program: Name,
    fixed: Option<Duration>,
    usual: Duration,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Worker> {
    let names = model_names(program, settings).ok_or_else(|| {
        Error::fatal("no model is named")
            .hint("set HARNESS2_SOLVER_MODEL to provider/model, in `.env` or in the environment")
    });
    let model = findings.keep(names).map(|(solver, _)| solver);
    let worker = worker(program, model, Part::Solver, settings, findings)?;
    Some(Worker { deadline: fixed.unwrap_or(usual), is_deadline_fixed: fixed.is_some(), ..worker })
}

/// The same solver with another model.
pub fn rival(
    solver: &Worker,
    model: &str,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Worker> {
    let worker = worker(solver.substrate.name(), Some(model), Part::Solver, settings, findings)?;
    Some(Worker {
        deadline: solver.deadline,
        is_deadline_fixed: solver.is_deadline_fixed,
        ..worker
    })
}

/// The improver runs in the built-in agent, unless only the `solver` program can reach its model.
pub fn improver(solver: Name, settings: &Settings, findings: &mut Findings) -> Option<Worker> {
    let named = settings.get("HARNESS2_IMPROVER_MODEL");
    let model = named.or(model_names(solver, settings).map(|(_, improver)| improver));
    let route = |program: Name| program.route(model?, settings).ok();
    let needs_login =
        matches!(route(solver), Some(Route::SavedLogin(_))) || route(Name::Native).is_none();
    let with_login =
        [solver, Name::Pi].into_iter().find(|program| needs_login && route(*program).is_some());
    let program = findings.keep(improver_channel(settings))?.or(with_login).unwrap_or(Name::Native);
    worker(program, model, Part::Improver, settings, findings)
}

/// The improver, for a command that has no solver whose lack of a model would be reported.
pub fn writer(solver: Name, settings: &Settings, findings: &mut Findings) -> Option<Worker> {
    if settings.get("HARNESS2_IMPROVER_MODEL").is_none() && model_names(solver, settings).is_none()
    {
        findings.problems.push(
            Error::fatal("no model is named to write the briefs")
                .hint("set HARNESS2_SOLVER_MODEL to provider/model, or use --briefs commit"),
        );
    }
    improver(solver, settings, findings)
}

pub fn improver_channel(settings: &Settings) -> Result<Option<Name>> {
    let Some(name) = settings.get("HARNESS2_IMPROVER_CHANNEL") else { return Ok(None) };
    name.parse::<Name>().map(Some).map_err(|choices| {
        let what = format!("HARNESS2_IMPROVER_CHANNEL is `{name}`, which this version cannot run");
        Error::fatal(what).hint(format!("{choices}, or unset it"))
    })
}

fn worker(
    program: Name,
    model: Option<&str>,
    part: Part,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Worker> {
    let substrate = findings.keep(program.open(part, settings));
    let effort =
        if part == Part::Solver { "HARNESS2_SOLVER_EFFORT" } else { "HARNESS2_IMPROVER_EFFORT" };
    let route = model.and_then(|model| findings.keep(program.route(model, settings)));
    let effort = findings.keep(settings.parse::<Effort>(effort));
    Some(Worker {
        substrate: substrate?,
        route: route?,
        effort: effort?.unwrap_or_default(),
        deadline: IMPROVER_DEADLINE,
        is_deadline_fixed: false,
    })
}

/// Why the named models cannot be reached, as far as the settings tell.
pub fn unreachable_models(substrate: Name, settings: &Settings) -> Vec<Error> {
    let mut findings = Findings::default();
    for name in model_names(substrate, settings).into_iter().flat_map(<[&str; 2]>::from) {
        findings.keep(substrate.route(name, settings));
    }
    findings.keep(Model::judge(settings));
    findings.problems
}

/// Finds what keeps the worker's model from working within the policy and the caps.
pub fn check_limits(
    worker: &Worker,
    policy: &Policy,
    caps: &Caps,
    settings: &Settings,
    findings: &mut Findings,
) {
    let name = worker.route.name();
    if let Some(model) = worker.route.model() {
        findings.keep(caps.require_price(model));
        return;
    }
    if let Some(None) = findings.keep(Price::find(settings, name)) {
        findings.keep(caps.require_no_dollar_cap(name));
    }
    if policy.network == Network::Model {
        let message =
            format!("`{name}` is reached with a saved login, which --network model shuts out");
        let hint = "use --network filtered, or set the provider's key";
        findings.keep::<()>(Err(Error::fatal(message).hint(hint)));
    }
    if caps.limits_spend() {
        findings.warnings.push(format!("`{name}` is reached with a saved login, so the cap is checked between jobs, and running ones can pass it"));
    }
}

/// Finds what keeps the solver from working on tasks whose network is closed.
pub fn check_offline(solver: &Worker, policy: &Policy, findings: &mut Findings) {
    if policy.lifted {
        findings.warnings.push(
            "without the sandbox no task's network is closed, so an agent can look up the answer"
                .to_owned(),
        );
    } else if solver.route.model().is_none() {
        let message = format!(
            "`{}` is reached with a saved login, which the closed network of a mined task shuts out",
            solver.route.name()
        );
        findings.problems.push(Error::fatal(message).hint("set the provider's key"));
    }
}
