//! Gathers what a study needs from the settings, with every problem at once. It calls no model.

use std::path::PathBuf;
use std::time::Duration;

use super::harness::{Harness, Origin};
use crate::base::error::{Error, Result};
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::base::store::layout::Identity;
use crate::base::store::scratch;
use crate::base::text;
use crate::formats::harness::validate;
use crate::gateway::budget::Caps;
use crate::gateway::model::{Model, Price, Tokens};
use crate::project::record;
use crate::runtime::container::Engine;
use crate::runtime::{Options, Worker, workers};
use crate::sandbox::Policy;
use crate::substrate::Name;
use crate::tasks::benchmark::BenchName;

use crate::tasks::{Bench, Task, harbor, wb};

/// The agents that a command will run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roles {
    Solver,
    SolverAndImprover,
}

pub struct Setup {
    pub name: BenchName,
    pub bench: Box<dyn Bench>,
    pub seed: Harness,
    pub solver: Worker,
    /// The solver of the rival arm, if that has another model.
    pub rival: Option<Worker>,
    /// `None` if only the solver was asked for.
    pub improver: Option<Worker>,
    pub judge: Option<Model>,
    pub python: Option<PathBuf>,
    pub engine: Option<Engine>,
}

impl Setup {
    /// Gives `None` if `findings` has gained a problem. `deadline` is the one that the user chose.
    pub fn prepare(
        name: BenchName,
        program: Name,
        roles: Roles,
        deadline: Option<Duration>,
        settings: &Settings,
        findings: &mut Findings,
    ) -> Option<Self> {
        let engine = name.has_containers().then(|| engine(name, settings, findings)).flatten();
        let seed_dir = settings.path("HARNESS2_CUSTOM_SEED").filter(|_| name.is_own());
        let ancestry =
            seed_dir.and_then(|dir| findings.keep(record::ancestry_of(&dir))).unwrap_or_default();
        let lack = findings.keep(name.require_python(settings));
        findings.warnings.extend(lack.flatten());
        let bench = findings.keep_with_warnings(name.open(settings));
        let seed = bench
            .as_ref()
            .and_then(|bench| findings.keep_with_warnings(bench.base_tree(program.surface())));
        for problem in seed.iter().flat_map(validate::problems) {
            findings.problems.push(Error::fatal(problem).about("the seed is not valid"));
        }
        findings.keep(scratch::check_root(&settings.scratch_dir()));

        let limits = bench.as_ref().map(|bench| bench.limits(program)).unwrap_or_default();
        let solver = workers::solver(program, deadline, limits.deadline, settings, findings);
        let improver = match roles {
            Roles::Solver => None,
            Roles::SolverAndImprover => workers::improver(program, settings, findings),
        };
        let judge = findings.keep(Model::judge(settings));

        let setup = Self {
            name,
            bench: bench?,
            seed: Harness { tree: seed?, origin: Origin::Seed, ancestry },
            solver: solver?,
            rival: None,
            improver,
            judge: judge?,
            python: python(settings),
            engine,
        };
        findings.warnings.extend(setup.warnings(settings));
        findings.problems.is_empty().then_some(setup)
    }

    /// The same with a project's own harness as the seed, if there is one.
    pub fn with_seed(self, seed: Option<Harness>) -> Self {
        Self { seed: seed.unwrap_or(self.seed), ..self }
    }

    /// The solvers of the arm under test and of its rival.
    pub fn solvers(&self) -> [&Worker; 2] {
        [&self.solver, self.rival.as_ref().unwrap_or(&self.solver)]
    }

    /// Runs the rival arm on `model`, unless that is the solver's own.
    pub fn add_rival(
        &mut self,
        model: &str,
        options: &Options,
        settings: &Settings,
        findings: &mut Findings,
    ) {
        let rival = workers::rival(&self.solver, model, settings, findings);
        self.rival = rival.filter(|rival| rival.route.name() != self.solver.route.name());
        let Some(rival) = &self.rival else { return };
        workers::check_limits(rival, &options.policy, &options.caps, settings, findings);
        if rival.route.model().is_none() && self.name.has_containers() {
            findings.problems.push(login_in_container());
        } else if rival.route.model().is_none() && self.has_offline_tasks() {
            workers::check_offline(rival, &options.policy, findings);
        }
    }

    fn has_offline_tasks(&self) -> bool {
        self.bench.tasks().iter().any(|task| task.is_offline)
    }

    /// What a rollout of the rival arm is likely to cost, in rollouts of the solver. It is never below 1.
    pub fn rivals_price(&self, settings: &Settings) -> f64 {
        let [ours, theirs] = self.solvers().map(|solver| guessed_price(solver, settings));
        ours.zip(theirs)
            .map(|(ours, theirs)| theirs / ours)
            .filter(|it| it.is_finite())
            .unwrap_or(1.0)
            .max(1.0)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        [&self.solver].into_iter().chain(&self.improver)
    }

    /// The identity of a plain run on this benchmark and agent program.
    pub fn identity(&self) -> Identity {
        Identity::plain(self.name.as_str(), self.solver.substrate.name().as_str())
    }

    /// The judge, if it grades with the rollouts.
    pub fn grader(&self) -> Option<&Model> {
        self.judge.as_ref().filter(|_| self.has_grading_model())
    }

    fn has_grading_model(&self) -> bool {
        self.bench.tasks().iter().filter_map(Task::container).any(|spec| spec.asks_a_model())
    }

    /// Finds what keeps the models or the containers from working within the policy and the caps.
    pub fn check_limits(
        &self,
        policy: &Policy,
        caps: &Caps,
        settings: &Settings,
        findings: &mut Findings,
    ) {
        self.workers()
            .for_each(|worker| workers::check_limits(worker, policy, caps, settings, findings));
        findings.warnings.dedup();
        if self.has_offline_tasks() {
            workers::check_offline(&self.solver, policy, findings);
        }
        if self.name.has_containers() {
            self.check_containers(policy, caps, findings);
        }
    }

    fn check_containers(&self, policy: &Policy, caps: &Caps, findings: &mut Findings) {
        findings.problems.extend(self.solver.route.model().is_none().then(login_in_container));
        let mut refuse =
            |message: &str, hint: &str| findings.problems.push(Error::fatal(message).hint(hint));
        if policy.network.has_proxy() {
            refuse(
                &format!("containers do not support --network {}", policy.network),
                "use open or model",
            );
        }
        if self.judge.is_none() && self.has_grading_model() {
            refuse(
                "these tasks' grader asks a model, and none is named",
                "set HARNESS2_JUDGE_MODEL before the run",
            );
        }
        for task in self.bench.tasks() {
            let Some(spec) = task.container() else { continue };
            let id = &task.id;
            if let Some(part) = harbor::missing_part(spec) {
                refuse(
                    &format!("task `{id}` has {part}"),
                    "add it, or move the task out of this folder",
                );
            }
            for name in spec.variables.iter().filter(|name| !policy.pass_env.contains(name)) {
                refuse(
                    &format!("task `{id}` wants your variable {name}"),
                    &format!("--pass-env {name} lets it into the container"),
                );
            }
        }
        if let Some(model) = self.grader() {
            findings.keep(caps.require_price(model));
        }
    }

    fn warnings(&self, settings: &Settings) -> Vec<String> {
        let mut warnings = Vec::new();
        let unchecked = self.bench.tasks().iter().filter(|task| task.needs_judge_model()).count();
        if unchecked > 0 && self.judge.is_none() {
            warnings.push(format!(
                "scoring {} will need HARNESS2_JUDGE_MODEL",
                text::count(unchecked, "task")
            ));
        }
        if self.python.is_none() {
            warnings.push("there is no python3 on the PATH, so no check.py can run and no harness can have a script".to_owned());
        }
        let models = Vec::from_iter(self.workers().map(|worker| worker.route.model()));
        if models.iter().any(Option::is_none) {
            warnings.extend(crate::substrate::login_warnings(settings));
        }
        warnings.dedup();
        warnings
    }
}

fn login_in_container() -> Error {
    Error::fatal("a saved login is not let into a container").hint("set the provider's key")
}

/// The tokens that an agent's call is guessed to take, until one has been measured.
pub const GUESSED_CALL: Tokens =
    Tokens { input: 20_000, cached: 17_000, cache_write: 0, output: 400, reasoning: 0 };

/// The dollars of such a call, if the worker's model has a price.
pub fn guessed_price(worker: &Worker, settings: &Settings) -> Option<f64> {
    Some(Price::find(settings, worker.route.name()).ok()??.of(&GUESSED_CALL))
}

pub fn python(settings: &Settings) -> Option<PathBuf> {
    settings.find_program("python3").or_else(|| settings.find_program("python"))
}

/// A cap in dollars needs the judge's price, if any task goes to the judge.
pub fn require_judges_price(judge: Option<&Model>, bench: &dyn Bench, caps: &Caps) -> Result<()> {
    let needed = judge.filter(|_| bench.tasks().iter().any(Task::needs_judge_model));
    needed.map_or(Ok(()), |model| caps.require_price(model))
}

fn engine(bench: BenchName, settings: &Settings, findings: &mut Findings) -> Option<Engine> {
    let mut own_copies = settings.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
    if bench != BenchName::Harbor
        && !wb::Pins::get().runtime_package().is_installed(settings)
        && !own_copies.any(|dir| dir.join("workbuddy_bench").is_dir())
    {
        findings.problems.push(
            Error::fatal("WorkBuddy's grader is not installed").hint("run `harness2 setup wb`"),
        );
    }
    Engine::find(settings).map_err(|problems| findings.problems.extend(problems)).ok()
}
