//! Gathers what a run needs from the settings, with every problem at once. It calls no model.

use std::path::PathBuf;
use std::time::Duration;

use super::containers;
use super::flags::BenchName;
use super::safety::{BudgetFlags, SandboxFlags};
use crate::bench::{Bench, Limits};
use crate::budget::Caps;
use crate::container::Engine;
use crate::error::{Error, Result};
use crate::harness::export::{Ancestry, Manifest};
use crate::harness::{Tree, validate};
use crate::judge::Checker;
use crate::method::Lab;
use crate::method::recipe::Recipe;
use crate::model::{Credential, Effort, Model, Price, key_variables};
use crate::queue::{Queue, Route, Worker};
use crate::sandbox::{Network, Policy};
use crate::settings::Settings;
use crate::store::layout::{Layout, Mode};
use crate::store::scratch;
use crate::substrate::{Name, Part};

pub const IMPROVER_DEADLINE: Duration = Duration::from_secs(3600);

pub struct Ready {
    pub bench: Box<dyn Bench>,
    pub base: Tree,
    pub solver: Worker,
    pub improver: Worker,
    pub judge: Option<Model>,
    pub python: Option<PathBuf>,
    pub engine: Option<Engine>,
    pub ancestry: Ancestry,
}

impl Ready {
    /// The judge, if it grades with the rollouts.
    pub fn grader(&self) -> Option<&Model> {
        self.judge.as_ref().filter(|_| containers::asks_a_model(self.bench.as_ref()))
    }

    pub fn lab<'a>(&'a self, queue: &'a Queue, layout: &'a Layout, modes: &'a [Mode]) -> Lab<'a> {
        let Self { bench, base, solver, improver, python, .. } = self;
        Lab {
            queue,
            bench: bench.as_ref(),
            layout,
            modes,
            base,
            solver,
            improver,
            python: python.clone(),
            engine: self.engine.as_ref(),
            grader: self.grader(),
            recipe: Recipe::default(),
            checks: &Checker,
            has_control: false,
        }
    }
}

#[derive(Default)]
pub struct Findings {
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        let is_new =
            |error: &Error| self.problems.iter().all(|known| known.message != error.message);
        match result {
            Ok(value) => return Some(value),
            Err(error) if is_new(&error) => self.problems.push(error),
            Err(_) => {}
        }
        None
    }

    fn keep_with_warnings<T>(&mut self, result: Result<(T, Vec<String>)>) -> Option<T> {
        let (value, warnings) = self.keep(result)?;
        self.warnings.extend(warnings);
        Some(value)
    }
}

pub fn python(settings: &Settings) -> Option<PathBuf> {
    settings.find_program("python3").or_else(|| settings.find_program("python"))
}

/// `None` if `findings` has gained a problem. `deadline` is in seconds.
pub fn prepare(
    bench: BenchName,
    substrate: Name,
    deadline: Option<usize>,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Ready> {
    let engine = containers::engine(bench, settings, findings);
    let seed = settings.path("HARNESS2_CUSTOM_SEED").filter(|_| bench.is_own());
    let ancestry =
        seed.and_then(|dir| findings.keep(Manifest::load(&dir))).unwrap_or_default().ancestry;
    let is_deadline_fixed = deadline.is_some();
    let lack = findings.keep(bench.require_python(settings));
    findings.warnings.extend(lack.flatten());
    let bench = findings.keep_with_warnings(bench.open(settings));
    let base = bench
        .as_ref()
        .and_then(|bench| findings.keep_with_warnings(bench.base_tree(substrate.surface())));
    for problem in base.iter().flat_map(validate::problems) {
        findings.problems.push(Error::fatal(problem).about("the seed is not valid"));
    }
    findings.keep(scratch::check_root(&settings.scratch_dir()));

    let deadline = deadline
        .map(|seconds| Duration::from_secs(seconds as u64))
        .or(bench.as_ref().map(|bench| bench.limits(substrate).deadline));
    let names = findings.keep(model_names(substrate, settings).ok_or_else(no_model));
    let (solver_model, improver_model) = names.unzip();
    let solver = worker(
        substrate,
        solver_model,
        Part::Solver,
        deadline.unwrap_or_default(),
        settings,
        findings,
    );
    let channel = findings.keep(improver_channel(settings)).map(|channel| {
        // The built-in agent, unless only the solver's own program can reach the model.
        let reaches =
            |program| improver_model.is_some_and(|model| route(program, model, settings).is_ok());
        let uses_login = improver_model.is_some_and(|model| {
            matches!(route(substrate, model, settings), Ok(Route::SavedLogin(_)))
        });
        let fallback = [substrate, Name::Pi].into_iter().find(|program| reaches(*program));
        channel
            .or(fallback.filter(|_| uses_login || !reaches(Name::Native)))
            .unwrap_or(Name::Native)
    });
    let improver = channel.and_then(|channel| {
        worker(channel, improver_model, Part::Improver, IMPROVER_DEADLINE, settings, findings)
    });
    let judge = findings.keep(Model::judge(settings));

    let ready = Ready {
        bench: bench?,
        base: base?,
        solver: Worker { is_deadline_fixed, ..solver? },
        engine,
        ancestry,
        improver: improver?,
        judge: judge?,
        python: python(settings),
    };
    findings.warnings.extend(warnings(&ready, settings));
    findings.problems.is_empty().then_some(ready)
}

fn no_model() -> Error {
    Error::fatal("no model is named")
        .hint("set HARNESS2_SOLVER_MODEL to provider/model, in `.env` or in the environment")
}

/// The solver alone. `deadline` is in seconds.
pub fn lone_worker(
    program: Name,
    deadline: Option<usize>,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Worker> {
    let model = findings
        .keep(model_names(program, settings).ok_or_else(no_model))
        .map(|(solver, _)| solver);
    let time =
        deadline.map_or(Limits::default().deadline, |seconds| Duration::from_secs(seconds as u64));
    Some(Worker {
        is_deadline_fixed: deadline.is_some(),
        ..worker(program, model, Part::Solver, time, settings, findings)?
    })
}

/// The solver's model and the improver's.
pub fn model_names(substrate: Name, settings: &Settings) -> Option<(&str, &str)> {
    let common = settings.get("HARNESS2_SOLVER_MODEL");
    let solver = substrate.model_setting().and_then(|name| settings.get(name)).or(common)?;
    Some((solver, settings.get("HARNESS2_IMPROVER_MODEL").or(common).unwrap_or(solver)))
}

/// Why the named models cannot be reached, as far as the settings tell.
pub fn unreachable_models(substrate: Name, settings: &Settings) -> Vec<Error> {
    let mut findings = Findings::default();
    for name in model_names(substrate, settings).into_iter().flat_map(<[&str; 2]>::from) {
        findings.keep(route(substrate, name, settings));
    }
    findings.keep(Model::judge(settings));
    findings.problems
}

/// What jobs may touch and spend, if the models of `ready` can work within that.
pub fn limits(
    bench: BenchName,
    ready: Option<&Ready>,
    flags: (&SandboxFlags, &BudgetFlags),
    settings: &Settings,
    findings: &mut Findings,
) -> Option<(Policy, Caps)> {
    let routes: Vec<_> =
        ready.iter().flat_map(|ready| [&ready.solver.route, &ready.improver.route]).collect();
    let (policy, caps) = limits_for(&routes, bench.network(), flags, settings, findings)?;
    ready
        .iter()
        .filter(|_| bench.has_containers())
        .for_each(|ready| containers::vet(ready, (&policy, &caps), findings));
    findings.warnings.dedup();
    findings.problems.is_empty().then_some((policy, caps))
}

/// `usual` is the network if the user names none.
pub fn limits_for(
    routes: &[&Route],
    usual: Network,
    (sandbox, budget): (&SandboxFlags, &BudgetFlags),
    settings: &Settings,
    findings: &mut Findings,
) -> Option<(Policy, Caps)> {
    let (policy, caps) = (
        findings.keep_with_warnings(sandbox.policy(settings, usual, None)),
        findings.keep(budget.caps(settings)),
    );
    let (policy, caps) = policy.zip(caps)?;
    for route in routes {
        let name = route.name();
        let price = route
            .model()
            .map_or_else(|| Price::find(settings, name, name), |model| Ok(model.price.clone()));
        findings.keep(
            price.and_then(|price| price.map_or_else(|| caps.allow_unpriced(name), |_| Ok(()))),
        );
        if route.model().is_none() && policy.network == Network::Model {
            findings.keep::<()>(Err(Error::fatal(format!(
                "`{name}` is reached with a saved login, which --network model shuts out"
            ))
            .hint("use --network filtered, or set the provider's key")));
        }
        if route.model().is_none() && caps.limits_spend() {
            findings.warnings.push(format!("`{name}` is reached with a saved login, so the cap is checked between jobs, and running ones can pass it"));
        }
    }
    Some((policy, caps))
}

pub fn improver_channel(settings: &Settings) -> Result<Option<Name>> {
    let channel = settings.get("HARNESS2_IMPROVER_CHANNEL").map(|name| {
        Name::parse(name).ok_or_else(|| {
            Error::fatal(format!(
                "HARNESS2_IMPROVER_CHANNEL is `{name}`, which this version cannot run"
            ))
            .hint("use native, pi, dsh, oc, cx, cc or cmd, or unset it")
        })
    });
    channel.transpose()
}

fn worker(
    program: Name,
    model: Option<&str>,
    part: Part,
    deadline: Duration,
    settings: &Settings,
    findings: &mut Findings,
) -> Option<Worker> {
    let substrate = findings.keep(program.open(part, settings));
    let effort =
        if part == Part::Solver { "HARNESS2_SOLVER_EFFORT" } else { "HARNESS2_IMPROVER_EFFORT" };
    let route = model.and_then(|model| findings.keep(route(program, model, settings)));
    let effort = findings.keep(settings.parse::<Effort>(effort));
    Some(Worker {
        substrate: substrate?,
        route: route?,
        effort: effort?.unwrap_or_default(),
        deadline,
        is_deadline_fixed: false,
    })
}

/// The gateway wherever we can reach the model ourselves.
fn route(program: Name, model: &str, settings: &Settings) -> Result<Route> {
    if program == Name::Cx && settings.get("HARNESS2_CODEX_BASE_URL").is_some() {
        return Ok(Route::Gateway(Box::new(Model::for_codex(model, settings)?)));
    }
    let name = match program.own_provider().filter(|_| !model.contains('/')) {
        Some(provider) => format!("{provider}/{model}"),
        None => model.to_owned(),
    };
    // Pi's login may be for any provider. The others' is for their maker, wherever that is served.
    let is_makers = program
        .own_provider()
        .is_some_and(|provider| name.to_lowercase().starts_with(&format!("{provider}/")));
    let has_login =
        program.has_login(settings) && (is_makers || (program == Name::Pi && name.contains('/')));
    let variables = key_variables(&name.split('/').next().unwrap_or_default().to_lowercase());
    let has_key = is_makers && variables.iter().any(|variable| settings.get(variable).is_some());
    match Model::resolve(&name, settings) {
        Ok(Model { credential: Credential::None, .. }) if has_login && is_makers => {
            Ok(Route::SavedLogin(name))
        }
        Ok(model) => Ok(Route::Gateway(Box::new(model))),
        Err(_) if has_login && !has_key => Ok(Route::SavedLogin(name)),
        Err(error) => Err(error),
    }
}

fn warnings(ready: &Ready, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    let unchecked = ready.bench.tasks().iter().filter(|task| task.needs_judge_model()).count();
    if unchecked > 0 && ready.judge.is_none() {
        warnings.push(format!(
            "scoring {} will need HARNESS2_JUDGE_MODEL",
            crate::text::count(unchecked, "task")
        ));
    }
    if ready.python.is_none() {
        warnings.push("there is no python3 on the PATH, so no check.py can run and no harness can have a script".to_owned());
    }
    let models = [&ready.solver, &ready.improver].map(|worker| worker.route.model());
    for model in models
        .iter()
        .flatten()
        .filter(|model| model.provider == "ollama" && model.context_tokens.is_none())
    {
        warnings.push(format!("Ollama cuts a long conversation in silence: set {}_CONTEXT_TOKENS to the model's context", model.prefix));
    }
    let own_prompt = settings.path("HARNESS2_PI_AGENT_DIR").map(|dir| dir.join("SYSTEM.md"));
    if let Some(path) =
        own_prompt.filter(|path| path.exists() && models.iter().any(Option::is_none))
    {
        warnings.push(format!("Pi will load `{}` beside every harness", path.display()));
    }
    warnings.dedup();
    warnings
}
