//! `harness2 check`

use serde_json::json;

use super::exit::Status;
use super::flags::{self, BenchFlags};
use super::safety::{self, BudgetFlags, SandboxFlags};
use super::session::{DEFAULT_JOBS, load_settings, runtime_options};
use crate::base::error::Result;
use crate::base::findings::Findings;
use crate::base::{console, text};
use crate::sandbox::kernel::Protection;
use crate::sandbox::{Kernel, Terms};
use crate::study::{Roles, Setup, check};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    bench: BenchFlags,
    /// Also try each model in its role, with a few small calls
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub async fn check(args: Args, json: bool) -> Result<Status> {
    let (bench, mut findings) = (args.bench.bench()?, Findings::default());
    let (mut setup, mut limits, mut proved) = (None, None, 0);
    if let Some(settings) = findings.keep(load_settings()) {
        let settings = &bench.for_jobs(settings);
        setup =
            findings.keep(bench.substrate(args.bench.substrate, settings)).and_then(|program| {
                let roles = Roles::SolverAndImprover;
                Setup::prepare(bench, program, roles, None, settings, &mut findings)
            });
        limits =
            safety::limits(&args.sandbox, &args.budget, bench.network(), settings, &mut findings);
        if let Some((setup, (policy, caps))) = setup.as_ref().zip(limits.as_ref()) {
            setup.check_limits(policy, caps, settings, &mut findings);
            let jobs = findings.keep(flags::count(None, settings, "HARNESS2_JOBS")).flatten();
            if findings.problems.is_empty() {
                let options =
                    runtime_options("check", jobs.unwrap_or(DEFAULT_JOBS), policy.clone())?;
                proved = check::check(setup, args.live, settings, options, &mut findings).await?;
            }
        }
    }
    let policy = limits.unwrap_or_default().0;
    let terms = findings.keep(Kernel::here()).map(|kernel| Terms { policy, kernel });
    let protections = terms.iter().flat_map(|terms| terms.kernel.protections()).collect::<Vec<_>>();
    let tasks = setup.as_ref().map(|setup| setup.bench.tasks().len());
    if json {
        let problems: Vec<_> = findings
            .problems
            .iter()
            .map(|error| json!({"message": error.message, "hint": error.hint}))
            .collect();
        console::json(
            &json!({"ready": problems.is_empty(), "tasks": tasks, "proved": proved, "problems": problems, "warnings": findings.warnings,
                "sandbox": terms, "protections": protections}),
        );
    } else {
        findings.warnings.iter().for_each(console::warn);
        if let Some(terms) = terms.filter(|terms| !terms.policy.lifted) {
            let network = terms.policy.network;
            console::data(format!("Sandbox: --network {network}. On this system it stops:"));
            for Protection { against, enforced, brokered, needs } in protections {
                console::data(match (enforced, brokered) {
                    (true, false) => format!("  yes  {against}"),
                    (true, true) => {
                        format!("  yes  {against} (by the broker; the kernel alone needs {needs})")
                    }
                    (false, _) => format!("  NO   {against} (needs {needs})"),
                });
            }
        }
        if proved > 0 {
            console::data(format!(
                "The check passes with the solution, and fails without, in {}.",
                text::count(proved, "task")
            ));
        }
        for problem in &findings.problems {
            console::data(format!("FAIL: {}", text::one_line(&problem.with_hint())));
        }
        if let Some(setup) = setup.filter(|_| findings.problems.is_empty()) {
            let models = ["solver", "improver"].into_iter().zip(setup.workers());
            let models = models.map(|(role, worker)| format!("{role} {}", worker.route.name()));
            let models = Vec::from_iter(models).join(", ");
            let tasks = text::count(setup.bench.tasks().len(), "task");
            let program = setup.solver.substrate.name().as_str();
            console::data(format!("Ready: {} on {program}, {tasks}; {models}", bench.as_str()));
        }
    }
    Ok(if findings.problems.is_empty() { Status::Success } else { Status::Failure })
}
