//! What the commands that pay for jobs set up first.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::flags::{self, BenchName};
use super::preflight::{self, Findings, Ready};
use super::queue_options;
use super::safety::{BudgetFlags, SandboxFlags};
use super::scheduling::SchedulingFlags;
use crate::bench::order::{self, Choice, Domain};
use crate::bench::split::{Part, Split};
use crate::bench::{Bench, Inputs, Task};
use crate::budget::Caps;
use crate::console;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::queue::{self, Worker};
use crate::sandbox::{Network, Policy};
use crate::settings::Settings;
use crate::store::layout::Layout;
use crate::substrate::Name;

pub const DEFAULT_JOBS: usize = 4;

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

    /// `None` if something would stop the work. It has then been reported.
    pub fn prepare(
        &self,
        command: &'static str,
        bench: BenchName,
        program: Name,
        settings: &Settings,
    ) -> Result<Option<(Ready, queue::Options)>> {
        let deadline = flags::count(self.deadline, settings, "HARNESS2_DEADLINE")?;
        let mut findings = Findings::default();
        let ready = preflight::prepare(bench, program, deadline, settings, &mut findings);
        let limits = preflight::limits(
            bench,
            ready.as_ref(),
            (&self.sandbox, &self.budget),
            settings,
            &mut findings,
        );
        let options = self.options(command, limits, bench.has_containers(), &findings, settings)?;
        Ok(ready.zip(options))
    }

    /// The same for a work plan, which has one agent and no tasks.
    pub fn prepare_for_plan(
        &self,
        program: Name,
        settings: &Settings,
    ) -> Result<Option<(Worker, queue::Options)>> {
        let (deadline, mut findings) =
            (flags::count(self.deadline, settings, "HARNESS2_DEADLINE")?, Findings::default());
        let worker = preflight::lone_worker(program, deadline, settings, &mut findings);
        let routes = Vec::from_iter(worker.iter().map(|worker| &worker.route));
        let limits = preflight::limits_for(
            &routes,
            Network::Open,
            (&self.sandbox, &self.budget),
            settings,
            &mut findings,
        );
        Ok(worker.zip(self.options("work", limits, false, &findings, settings)?))
    }

    fn options(
        &self,
        command: &'static str,
        limits: Option<(Policy, Caps)>,
        has_containers: bool,
        findings: &Findings,
        settings: &Settings,
    ) -> Result<Option<queue::Options>> {
        findings.warnings.iter().for_each(console::warn);
        findings.problems.iter().for_each(console::error);
        let Some((policy, caps)) = limits.filter(|_| findings.problems.is_empty()) else {
            return Ok(None);
        };
        let options = queue::Options {
            caps,
            verbose: command != "work",
            ..queue_options(command, self.jobs(settings)?, true, policy)?
        };
        self.scheduling.apply(options, has_containers, settings).map(Some)
    }
}

#[derive(Default, clap::Args)]
pub struct TaskFlags {
    /// A file made by `harness2 split`
    #[arg(long, value_name = "FILE")]
    split_file: Option<PathBuf>,
    /// Take only these domains, with commas between
    #[arg(long, value_name = "NAMES")]
    pub only_domains: Vec<String>,
    /// Take only the first N tasks of each domain
    #[arg(long, value_name = "N")]
    pub max_tasks: Option<NonZeroUsize>,
}

impl TaskFlags {
    pub fn split(&self, name: BenchName, bench: &dyn Bench) -> Result<Option<Split>> {
        let load = |path: &Path| Split::load(path, name.as_str(), bench.tasks());
        self.split_file.as_deref().map(load).transpose()
    }

    pub fn choose(
        &self,
        name: BenchName,
        bench: &dyn Bench,
        part: Part,
        seed: Option<i64>,
    ) -> Result<Vec<Domain>> {
        let mut tasks = bench.tasks().to_vec();
        match self.split(name, bench)? {
            Some(split) => {
                let ids: BTreeSet<_> = split.ids(part).collect();
                tasks.retain(|task| ids.contains(&task.id));
            }
            None if part != Part::All => {
                return Err(Error::fatal("--split needs --split-file")
                    .hint("`harness2 split --output split.json` makes one"));
            }
            None => {}
        }
        let choice = Choice {
            only_domains: domain_names(&self.only_domains, |name| {
                tasks.iter().any(|task| task.domain == name)
            }),
            seed,
            max_tasks: self.max_tasks.map(Into::into),
        };
        let domains = order::stream(tasks.clone(), &choice, bench.largest_domain_first())?;
        let is_cut = |domain: &Domain| {
            tasks.iter().filter(|task| task.domain == domain.name).count() > domain.tasks.len()
        };
        if seed.is_some() && domains.iter().any(is_cut) {
            console::warn(
                "with --max-tasks each --seed picks other tasks, so runs with different seeds do not compare; `harness2 split --test-size N` makes a fixed list",
            );
        }
        if domains.is_empty() {
            Err(Error::fatal("this part of the split holds no task"))
        } else {
            Ok(domains)
        }
    }
}

/// A cap in dollars needs it, if any task goes to the judge.
pub fn require_judges_price(judge: Option<&Model>, bench: &dyn Bench, caps: &Caps) -> Result<()> {
    let needed = judge.filter(|_| bench.tasks().iter().any(Task::needs_judge_model));
    needed.map_or(Ok(()), |model| caps.require_price(model))
}

/// Parts comma lists. A domain's own name may hold a comma.
pub fn domain_names(lists: &[String], exists: impl Fn(&str) -> bool) -> Vec<String> {
    let names = lists.iter().flat_map(|list| match exists(list) {
        true => vec![list.as_str()],
        false => list.split(',').filter(|name| !name.trim().is_empty()).collect(),
    });
    names.map(str::to_owned).collect()
}

pub fn with_fingerprints<'a>(
    domains: &'a [Domain],
    bench: &dyn Bench,
    layout: &Layout,
) -> Result<Vec<(&'a Task, String)>> {
    let tasks = domains.iter().flat_map(|domain| &domain.tasks).map(|task| {
        task.pin(&layout.root)?;
        Ok((task, Inputs::fingerprint_of(task, bench.answer_keys())?))
    });
    tasks.collect()
}
