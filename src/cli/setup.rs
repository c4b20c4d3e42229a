//! `harness2 setup`

use serde_json::json;

use super::exit::Status;
use super::flags::Subset;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::bench_flags;
use crate::base::{console, text};
use crate::runtime::workers;
use crate::substrate::Name;
use crate::tasks::benchmark::BenchName;
use crate::tasks::python::TaskPython;
use crate::tasks::setup::{Needs, Setup, count_tasks};
use crate::tasks::wb;

#[derive(clap::Args)]
pub struct Args {
    /// The tasks
    #[arg(ignore_case = true)]
    bench: BenchName,
    #[command(flatten)]
    subset: Subset,
    /// The agent program [default: native on custom and harbor, else oc]
    #[arg(long, ignore_case = true)]
    substrate: Option<Name>,
    /// Fetch only these domains, with commas between; a later setup can add more
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only_domains: Vec<String>,
    /// On custom: give your tasks the benchmarks' Python libraries, such as pandas and python-docx
    #[arg(long)]
    python: bool,
    /// Fetch the tasks from here, in place of https://huggingface.co or https://github.com
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// Fetch this commit of the tasks, in place of the pinned one
    #[arg(long, value_name = "COMMIT", value_parser = commit)]
    revision: Option<String>,
    /// Show the steps, and take none
    #[arg(long)]
    dry_run: bool,
}

fn commit(text: &str) -> Result<String, &'static str> {
    let is_hash = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| text.to_lowercase()).ok_or("give all 40 digits of the commit's hash")
}

pub async fn setup(args: Args, settings: &Settings, json: bool) -> Result<Status> {
    let Args { only_domains, mirror, revision, dry_run, .. } = args;
    let bench = args.subset.narrow(args.bench)?;
    let say = |line: String| console::say(json, line);
    let subsets = match bench {
        BenchName::AnyWb => wb::Subset::ALL.to_vec(),
        BenchName::Wb(subset) => vec![subset],
        _ => Vec::new(),
    };
    let substrate = bench.substrate(args.substrate, settings)?;
    // A download can take an hour, in which a missing key can be fetched.
    for problem in workers::unreachable_models(substrate, settings) {
        console::warn(problem.with_hint());
    }
    let setup = Setup { settings, only_domains, mirror, revision, dry_run, say: &say };
    let tasks = if subsets.is_empty() {
        setup.fetch(bench.data()).await?;
        let opened = bench.data().filter(|_| !dry_run).map(|_| bench.open(settings)).transpose()?;
        opened.map(|(bench, warnings)| count_tasks(bench.as_ref(), &warnings))
    } else {
        setup.fetch_workbuddy(&subsets).await?
    };

    let improver = workers::improver_channel(settings)?.filter(|channel| *channel != substrate);
    let is_custom = bench == BenchName::Custom;
    let needs = Needs {
        programs: [substrate].into_iter().chain(improver).collect(),
        harbor: bench.has_containers(),
        workbuddy: !subsets.is_empty(),
        python: args.python || bench.data().is_some(),
        is_custom,
    };
    let steps = setup.install(&needs)?;
    if is_custom && !needs.python && !TaskPython::of(settings).serves_custom() {
        say("If your tasks need pandas, python-docx, openpyxl or the like, add --python."
            .to_owned());
    }
    if (steps.is_empty() && is_custom) || !dry_run {
        let state = match tasks {
            Some(tasks) => format!("Ready, with {}", text::count(tasks, "task")),
            None if steps.is_empty() => "Nothing to install".to_owned(),
            None => "Installed".to_owned(),
        };
        let flags = bench_flags(subsets.first().map_or(bench.as_str(), |first| first.bench_name()));
        say(format!("{state}. Next: harness2 check {flags} --substrate {}", substrate.as_str()));
    }
    if json {
        let steps: Vec<_> = steps.iter().map(|step| &step.words).collect();
        console::json(&json!({"steps": steps, "tasks": tasks, "dry_run": dry_run}));
    }
    Ok(Status::Success)
}
