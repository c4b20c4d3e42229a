//! The flags of the commands that pay for jobs, and what those commands set up first.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::exit::{catch_interrupts, command_line};
use super::flags;
use super::safety::{self, BudgetFlags, SandboxFlags};
use super::scheduling::SchedulingFlags;
use crate::base::console;
use crate::base::error::{Error, Kind, Result};
use crate::base::findings::Findings;
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::store::scratch;
use crate::gateway::budget::Caps;
use crate::rollout::Presentation;
use crate::runtime::{CommandConditions, Options, Retries, Worker, workers};
use crate::sandbox::{Network, Policy};
use crate::study::{Roles, Setup};
use crate::substrate::Name;
use crate::tasks::benchmark::BenchName;
use crate::tasks::choice::TaskFilter;
use crate::tasks::split::{Part, SplitFile};
use crate::tasks::{Bench, Limits};

pub const DEFAULT_JOBS: usize = 4;

pub fn load_settings() -> Result<Settings> {
    let settings = Settings::load()?;
    settings.notices().iter().for_each(console::warn);
    Ok(settings)
}

/// The options of a runtime with no caps, on this machine.
pub fn runtime_options(command: &'static str, slots: usize, policy: Policy) -> Result<Options> {
    Ok(Options {
        command,
        command_line: command_line(),
        slots,
        verbose: false,
        interrupt: catch_interrupts()?,
        policy,
        caps: Caps::default(),
        slurm: None,
        retries: Retries::default(),
        provider_retries: None,
    })
}

#[derive(clap::Args)]
pub struct WorkFlags {
    /// Jobs at once [default: 4]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Time for one rollout [default: 2400; 3600 on lab, and on jb with cx; a container task's own]
    #[arg(long, value_name = "SECONDS")]
    deadline: Option<NonZeroUsize>,
    #[command(flatten)]
    pub budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    pub scheduling: SchedulingFlags,
}

impl WorkFlags {
    pub fn jobs(&self, settings: &Settings) -> Result<usize> {
        Ok(flags::count(self.jobs, settings, "HARNESS2_JOBS")?.unwrap_or(DEFAULT_JOBS))
    }

    /// Reports every problem that would stop the work, and not only the first.
    pub fn prepare(
        &self,
        command: &'static str,
        (bench, program): (BenchName, Name),
        roles: Roles,
        settings: &Settings,
    ) -> Result<(Setup, Options)> {
        let mut findings = Findings::default();
        let deadline = self.deadline(settings)?;
        let setup = Setup::prepare(bench, program, roles, deadline, settings, &mut findings);
        let limits =
            safety::limits(&self.sandbox, &self.budget, bench.network(), settings, &mut findings);
        if let Some((setup, (policy, caps))) = setup.as_ref().zip(limits.as_ref()) {
            setup.check_limits(policy, caps, settings, &mut findings);
        }
        let (setup, limits) = conclude(findings, setup.zip(limits))?;
        let options = self.options(command, limits, bench.has_containers(), settings)?;
        Ok((setup, Options { verbose: true, ..options }))
    }

    /// Like [`Self::prepare`], for two arms. The rival's runs on `rival`, if that names a model.
    pub fn prepare_with_rival(
        &self,
        command: &'static str,
        names: (BenchName, Name),
        rival: Option<&str>,
        settings: &Settings,
    ) -> Result<(Setup, Options)> {
        let (mut setup, options) =
            self.prepare(command, names, Roles::SolverAndImprover, settings)?;
        let mut findings = Findings::default();
        rival.inspect(|model| setup.add_rival(model.trim(), &options, settings, &mut findings));
        conclude(findings, Some((setup, options)))
    }

    /// Like [`Self::prepare`], for a work plan, which has one agent and no tasks.
    pub fn prepare_for_plan(
        &self,
        program: Name,
        settings: &Settings,
    ) -> Result<(Worker, Options)> {
        let (mut findings, usual) = (Findings::default(), Limits::default().deadline);
        let worker =
            workers::solver(program, self.deadline(settings)?, usual, settings, &mut findings);
        let limits =
            safety::limits(&self.sandbox, &self.budget, Network::Public, settings, &mut findings);
        if let Some((worker, (policy, caps))) = worker.as_ref().zip(limits.as_ref()) {
            workers::check_limits(worker, policy, caps, settings, &mut findings);
        }
        let (worker, limits) = conclude(findings, worker.zip(limits))?;
        Ok((worker, self.options("work", limits, false, settings)?))
    }

    /// Like [`Self::prepare`], for mining. Its one agent, if it `needs_model`, is the improver of the solver's
    /// `program`. If the command `will_solve` the tasks too, what would keep it from that is found now.
    pub fn prepare_for_mining(
        &self,
        program: Name,
        (needs_model, will_solve): (bool, bool),
        settings: &Settings,
    ) -> Result<(Option<Worker>, Options)> {
        let mut findings = Findings::default();
        let solver = will_solve
            .then(|| workers::solver(program, None, Duration::ZERO, settings, &mut findings))
            .flatten();
        let has_model = needs_model && findings.problems.is_empty();
        let writer = has_model.then(|| workers::writer(program, settings, &mut findings)).flatten();
        findings.keep(scratch::check_root(&settings.scratch_dir()));
        let limits =
            safety::limits(&self.sandbox, &self.budget, Network::Public, settings, &mut findings);
        if let Some((policy, caps)) = &limits {
            for worker in writer.iter().chain(&solver) {
                workers::check_limits(worker, policy, caps, settings, &mut findings);
            }
            solver.iter().for_each(|solver| workers::check_offline(solver, policy, &mut findings));
        }
        findings.problems.dedup_by(|a, b| a.message == b.message);
        Ok((writer, self.options("mine", conclude(findings, limits)?, false, settings)?))
    }

    /// The solver and its conditions, for a dry run, which goes on without them if a setting is missing.
    pub fn solver_if_known(
        &self,
        (name, bench): (BenchName, &dyn Bench),
        program: Name,
        layout: &Layout,
        settings: &Settings,
    ) -> Option<(Worker, CommandConditions)> {
        let (fixed, usual) = (self.deadline(settings).ok()?, bench.limits(program).deadline);
        let solver = workers::solver(program, fixed, usual, settings, &mut Findings::default())?;
        let (mut policy, _) = self.sandbox.policy(settings, name.network(), None).ok()?;
        Presentation::read(layout).ok()?.keep_network(&mut policy);
        Some((solver, CommandConditions::of(&policy, settings).ok()?))
    }

    fn deadline(&self, settings: &Settings) -> Result<Option<Duration>> {
        let seconds = flags::count(self.deadline, settings, "HARNESS2_DEADLINE")?;
        Ok(seconds.map(|seconds| Duration::from_secs(seconds as u64)))
    }

    fn options(
        &self,
        command: &'static str,
        (policy, caps): (Policy, Caps),
        has_containers: bool,
        settings: &Settings,
    ) -> Result<Options> {
        let options = Options { caps, ..runtime_options(command, self.jobs(settings)?, policy)? };
        self.scheduling.apply(options, has_containers, settings)
    }
}

/// Prints the findings. The last problem is returned instead, to end the command.
fn conclude<T>(mut findings: Findings, prepared: Option<T>) -> Result<T> {
    findings.warnings.iter().for_each(console::warn);
    let last = findings.problems.pop();
    findings.problems.iter().for_each(console::error);
    match last {
        Some(problem) => Err(Error { kind: Kind::Fatal, ..problem }),
        None => Ok(prepared.expect("a part is missing only where there is a problem")),
    }
}

#[derive(clap::Args)]
pub struct TaskFlags {
    /// A file made by `harness2 split`
    #[arg(long, value_name = "FILE")]
    split_file: Option<PathBuf>,
    /// Take only these domains, with commas between
    #[arg(long, value_name = "NAMES")]
    only_domains: Vec<String>,
    /// Take only the first N tasks of each domain; where `improve` mines, it stops at N [default there: 100]
    #[arg(long, value_name = "N")]
    pub max_tasks: Option<NonZeroUsize>,
}

impl TaskFlags {
    pub fn filter(&self, name: BenchName, bench: &dyn Bench, part: Part) -> Result<TaskFilter> {
        let load = |path: &Path| SplitFile::load(path, name.as_str(), bench.tasks());
        Ok(TaskFilter {
            split: self.split_file.as_deref().map(load).transpose()?,
            part,
            only_domains: self.only_domains.clone(),
            max_tasks: self.max_tasks.map(Into::into),
        })
    }
}
