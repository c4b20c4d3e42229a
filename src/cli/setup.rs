//! `harness2 setup`

use std::process::{Command, Stdio};

use serde_json::json;

use super::flags::{BenchName, Subset};
use super::{Status, containers, preflight};
use crate::bench::data::Origin;
use crate::bench::fetch::{self, Download};
use crate::bench::python::TaskPython;
use crate::bench::wb;
use crate::container;
use crate::error::{Error, Kind, Result};
use crate::settings::Settings;
use crate::store::layout::bench_flags;
use crate::substrate::install::{self, Step};
use crate::substrate::{Name, Part};
use crate::{console, text};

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

impl Args {
    fn origin(&self, pinned: Origin) -> Origin {
        let (host, revision) = (
            self.mirror.clone().unwrap_or(pinned.host),
            self.revision.clone().unwrap_or(pinned.revision),
        );
        Origin { host, revision, ..pinned }
    }
}

fn commit(text: &str) -> Result<String, &'static str> {
    let is_hash = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| text.to_lowercase()).ok_or("give all 40 digits of the commit's hash")
}

pub async fn setup(mut args: Args, settings: &Settings, json: bool) -> Result<Status> {
    args.bench = args.subset.narrow(args.bench)?;
    let args = &args;
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    let subsets = match args.bench {
        BenchName::AnyWb => wb::Subset::ALL.to_vec(),
        BenchName::Wb(subset) => vec![subset],
        _ => Vec::new(),
    };
    let substrate = args.bench.substrate(args.substrate, settings)?;
    // A download can take an hour, in which a missing key can be fetched.
    for problem in preflight::unreachable_models(substrate, settings) {
        console::warn(problem.with_hint());
    }
    let tasks = match subsets.is_empty() {
        true => fetch_tasks(args, settings, say).await?,
        false => fetch_workbuddy(args, &subsets, settings, say).await?,
    };

    let mut programs = vec![substrate];
    programs.extend(preflight::improver_channel(settings)?.filter(|channel| *channel != substrate));
    let mut steps: Vec<_> =
        programs.iter().flat_map(|name| install::steps(*name, settings)).collect();
    let (python, is_custom) = (TaskPython::of(settings), args.bench == BenchName::Custom);
    let (wants_python, pins) = (args.python || args.bench.data().is_some(), wb::Pins::get());
    if args.bench.has_containers() {
        let packages = [container::HARBOR]
            .into_iter()
            .chain(subsets.first().map(|_| containers::runtime(&pins)));
        steps.extend(container::steps(&Vec::from_iter(packages), settings));
    }
    steps.extend(python.steps().into_iter().filter(|_| wants_python));
    for step in &steps {
        say(step.words.iter().map(|word| text::shell_word(word)).collect::<Vec<_>>().join(" "));
        if !args.dry_run {
            take(step)?;
        }
    }
    if wants_python && !args.dry_run {
        python.finish(is_custom)?;
    }
    for name in programs.iter().filter(|name| !args.dry_run && **name != Name::Cmd) {
        name.open(Part::Solver, settings)?;
    }
    if is_custom && !wants_python && !python.serves_custom() {
        say("If your tasks need pandas, python-docx, openpyxl or the like, add --python."
            .to_owned());
    }
    if (steps.is_empty() && is_custom) || !args.dry_run {
        let state = match tasks {
            Some(tasks) => format!("Ready, with {}", text::count(tasks, "task")),
            None if steps.is_empty() => "Nothing to install".to_owned(),
            None => "Installed".to_owned(),
        };
        say(format!(
            "{state}. Next: harness2 check {} --substrate {}",
            bench_flags(subsets.first().map_or(args.bench.as_str(), |subset| subset.bench_name())),
            substrate.as_str()
        ));
    }
    if json {
        let steps: Vec<_> = steps.iter().map(|step| &step.words).collect();
        console::json(&json!({"steps": steps, "tasks": tasks, "dry_run": args.dry_run}));
    }
    Ok(Status::Success)
}

/// Gives the number of tasks that are there afterwards.
async fn fetch_tasks(
    args: &Args,
    settings: &Settings,
    say: impl Fn(String),
) -> Result<Option<usize>> {
    let only_domains: Vec<_> =
        args.only_domains.iter().filter(|name| !name.trim().is_empty()).cloned().collect();
    let Some(data) = args.bench.data() else {
        return match only_domains.is_empty() && args.mirror.is_none() && args.revision.is_none() {
            true => Ok(None),
            false => Err(Error::new(Kind::Usage, "this benchmark has no tasks to fetch")
                .hint("leave out --only-domains, --mirror and --revision")),
        };
    };
    let (pinned, root) = (data.origin(), settings.show(&data.root(settings)));
    let origin = args.origin(pinned);
    if settings.get(data.setting).is_some() {
        say(format!("The tasks are those in {root}, since {} is set", data.setting));
    } else {
        say(format!("Fetching {} at {:.12} into {root}", origin.repository, origin.revision));
        if !args.dry_run {
            let download = Download::begin(data, origin, only_domains, settings)?;
            if args.bench == BenchName::Jb {
                fetch::jb(download).await
            } else {
                fetch::lab(download)
            }?;
        }
    }
    if args.dry_run {
        return Ok(None);
    }
    let (bench, warnings) = args.bench.open(settings)?;
    warnings.iter().for_each(console::warn);
    Ok(Some(bench.tasks().len()))
}

async fn fetch_workbuddy(
    args: &Args,
    subsets: &[wb::Subset],
    settings: &Settings,
    say: impl Fn(String),
) -> Result<Option<usize>> {
    if !args.only_domains.is_empty() {
        return Err(Error::new(Kind::Usage, "`wb` is fetched by --subset, not by domain"));
    }
    let wb::Pins { data, licence, checksums, .. } = wb::Pins::get();
    say(format!(
        "WorkBuddy-Bench's tasks and grader are under Tencent's own licence. It is like Apache-2.0, but says that\n\
         the work is not intended for use in the European Union. Read it at\n{licence}"
    ));
    if args.dry_run {
        return Ok(None);
    }
    if !console::confirm("Do you accept these terms?") {
        return Err(Error::fatal("the terms were not accepted, so nothing was fetched"));
    }
    let (origin, mut tasks) = (args.origin(data), 0);
    for &subset in subsets {
        if settings.get(wb::SETTING).is_none() {
            say(format!(
                "Fetching {} at {:.12} into {}",
                origin.repository,
                origin.revision,
                settings.show(&subset.dir(settings))
            ));
            fetch::wb(
                subset,
                &origin,
                args.revision.is_none().then(|| &*checksums[&subset]),
                settings,
            )
            .await?;
        }
        let (bench, warnings) = BenchName::Wb(subset).open(settings)?;
        warnings.iter().for_each(console::warn);
        tasks += bench.tasks().len();
    }
    Ok(Some(tasks))
}

fn take(Step { words: step, needs }: &Step) -> Result<()> {
    let program = &step[0];
    let status = Command::new(program)
        .args(&step[1..])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::fatal(format!("`{program}` failed ({status})"))
            .hint("its messages are above; setup can be repeated")),
        Err(error) => Err(Error::fatal(format!("cannot run `{program}`: {error}"))
            .hint(format!("install {needs}"))),
    }
}
