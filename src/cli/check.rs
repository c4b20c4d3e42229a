//! `harness2 check`

use genai::chat::ChatRequest;
use serde_json::json;

use super::flags::{self, BenchName, Subset};
use super::preflight::{self, Findings, Ready};
use super::safety::{BudgetFlags, SandboxFlags};
use super::session::DEFAULT_JOBS;
use super::{Status, load_settings, queue_options};
use crate::budget::{Budget, Caps, Role};
use crate::error::{At, Error, Kind, Result};
use crate::gateway::{self, Gateway};
use crate::model::client::Client;
use crate::model::{Effort, Model, Question};
use crate::queue::Queue;
use crate::sandbox::kernel::Protection;
use crate::sandbox::{Kernel, Policy, Terms};
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout};
use crate::{console, judge, method, substrate, text};

const LIVE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(180);

#[derive(clap::Args)]
pub struct Args {
    /// The tasks
    #[arg(long, ignore_case = true, default_value = "custom")]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: native on custom and harbor, else oc]
    #[arg(long, ignore_case = true)]
    substrate: Option<substrate::Name>,
    /// Also make one small call to each model
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

pub async fn check(mut args: Args, json: bool) -> Result<Status> {
    args.bench = args.subset.of(args.bench)?;
    let args = &args;
    let mut findings = Findings::default();
    let settings = findings.keep(load_settings()).map(|settings| args.bench.for_jobs(settings));
    let ready = settings.as_ref().and_then(|settings| {
        let substrate = findings.keep(args.bench.substrate(args.substrate, settings))?;
        preflight::prepare(args.bench, substrate, None, settings, &mut findings)
    });
    let flags = (&args.sandbox, &args.budget);
    let limits = settings.as_ref().and_then(|settings| {
        preflight::limits(args.bench, ready.as_ref(), flags, settings, &mut findings)
    });
    let terms = findings
        .keep(Kernel::here())
        .map(|kernel| Terms { policy: limits.clone().unwrap_or_default().0, kernel });
    if let (Some(ready), Some(settings), Some((policy, _))) = (&ready, &settings, limits) {
        let tried = try_seed_and_tasks(ready, args, settings, policy, &mut findings).await;
        if let Err(error @ Error { kind: Kind::Interrupted, .. }) = tried {
            return Err(error);
        }
        findings.keep(tried);
        if args.live {
            call_models(ready, settings, &mut findings).await;
        }
    }
    let protections = terms.iter().flat_map(|terms| terms.kernel.protections()).collect::<Vec<_>>();
    let tasks = ready.as_ref().map(|ready| ready.bench.tasks().len());
    if json {
        let problems: Vec<_> = findings
            .problems
            .iter()
            .map(|error| json!({"message": error.message, "hint": error.hint}))
            .collect();
        console::json(
            &json!({"ready": problems.is_empty(), "tasks": tasks, "problems": problems, "warnings": findings.warnings,
                "sandbox": terms, "protections": protections}),
        );
    } else {
        findings.warnings.iter().for_each(console::warn);
        if let Some(terms) = terms.filter(|terms| !terms.policy.lifted) {
            console::data(format!(
                "Sandbox: --network {}. This kernel stops:",
                terms.policy.network
            ));
            for Protection { against, enforced, needs } in protections {
                console::data(if enforced {
                    format!("  yes  {against}")
                } else {
                    format!("  NO   {against} (needs {needs})")
                });
            }
        }
        for problem in &findings.problems {
            console::data(format!("FAIL: {}", text::one_line(&problem.with_hint())));
        }
        if let Some(ready) = ready.filter(|_| findings.problems.is_empty()) {
            let (solver, improver) = (ready.solver.route.name(), ready.improver.route.name());
            let tasks = text::count(ready.bench.tasks().len(), "task");
            console::data(format!(
                "Ready: {} on {}, {tasks}; solver {solver}, improver {improver}",
                args.bench.as_str(),
                ready.solver.substrate.name().as_str()
            ));
        }
    }
    Ok(if findings.problems.is_empty() { Status::Success } else { Status::Failure })
}

/// Loads the seed as a run would and tries each check, in a runs folder that is thrown away.
async fn try_seed_and_tasks(
    ready: &Ready,
    args: &Args,
    settings: &Settings,
    policy: Policy,
    findings: &mut Findings,
) -> Result<()> {
    let runs = tempfile::tempdir().at(std::env::temp_dir())?;
    let (bench, substrate) =
        (args.bench.as_str().to_owned(), ready.solver.substrate.name().as_str().to_owned());
    let identity = Identity { bench, substrate, k: 1, ..Identity::default() };
    let layout = Layout::new(runs.path(), identity);
    let queue = Queue::open(
        &layout,
        settings,
        queue_options(
            "check",
            flags::count(None, settings, "HARNESS2_JOBS")?.unwrap_or(DEFAULT_JOBS),
            false,
            policy,
        )?,
    )
    .await?;
    findings.keep(method::vet_base(&ready.lab(&queue, &layout, &[]), "the seed").await);
    let tasks: Vec<_> =
        ready.bench.tasks().iter().filter(|_| args.bench == BenchName::Custom).collect();
    let trials = tasks
        .iter()
        .map(|task| judge::trial::untouched(&queue, &layout, task, ready.python.as_deref()));
    let mut passing = Vec::new();
    for (task, passes) in tasks.iter().zip(futures::future::join_all(trials).await) {
        if findings.keep(passes.map_err(|error| error.about(format!("task `{}`", task.id))))
            == Some(true)
        {
            passing.push(&task.id);
        }
    }
    if !passing.is_empty() {
        findings.warnings.push(format!(
            "the check passes before any work is done, so it cannot show a gain: {}",
            text::some_names(&passing)
        ));
    }
    queue.require_running()
}

async fn call_models(ready: &Ready, settings: &Settings, findings: &mut Findings) {
    let workers = [&ready.solver, &ready.improver];
    if workers.iter().any(|worker| worker.route.model().is_none()) {
        findings.warnings.push("a saved login is not tried by --live".to_owned());
    }
    let agents =
        workers.iter().filter_map(|worker| Some((worker.route.model()?, Some(worker.effort))));
    let mut tried = Vec::new();
    for (model, effort) in agents.chain(ready.judge.iter().map(|judge| (judge, None))) {
        if !tried.contains(&&model.name) {
            tried.push(&model.name);
            findings.keep(call(model, effort, settings).await);
        }
    }
}

/// An agent's model is asked as agents ask, in a stream. The judge's, which has no effort, is not.
async fn call(model: &Model, effort: Option<Effort>, settings: &Settings) -> Result<()> {
    const QUESTION: &str = "Reply with the one word OK.";
    let dir = tempfile::tempdir().at(std::env::temp_dir())?;
    let budget = Budget::open(&dir.path().join("spend.jsonl"), Caps::default(), settings)?;
    let options = gateway::Options { retries: 1, max_calls: 1, is_closed: false, search: None };
    let lease =
        Gateway::start(options, budget, |_, _| {}).await?.lease("check", Role::Solver, model)?;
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
