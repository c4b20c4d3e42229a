//! `harness2 work`

use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::session::WorkFlags;
use crate::bench::seed;
use crate::error::{Error, Result};
use crate::harness::export::Manifest;
use crate::harness::{Component, NATIVE, Tree, validate};
use crate::queue::{self, Queue};
use crate::settings::Settings;
use crate::store::layout::Layout;
use crate::store::{FormatVersion, files};
use crate::substrate::Name;
use crate::work::{self, Crew, Folder, Plan, Report, Source, State};
use crate::{console, text};

const PLAIN_HARNESS: &str = "Do the task with care, and check your work before you finish.\n";

#[derive(clap::Args)]
pub struct Args {
    /// A plan in YAML, or requirements in Markdown for the model to draft one from
    plan: PathBuf,
    /// The harness, whose subagents are the roles [default: the workspace's own]
    #[arg(long, value_name = "DIR")]
    harness: Option<PathBuf>,
    /// The folder to work in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// The agent program [default: the one that the harness was exported from, else native]
    #[arg(long, ignore_case = true)]
    substrate: Option<Name>,
    /// Draft the plan and stop, so that you can read it first
    #[arg(long)]
    draft: bool,
    /// Check the plan and list its steps, and spend nothing
    #[arg(long, conflicts_with = "draft")]
    dry_run: bool,
    #[command(flatten)]
    work: WorkFlags,
}

pub async fn work(args: Args, settings: &Settings, json: bool) -> Result<Status> {
    let mut folder = Folder::open(&args.workspace, settings)?;
    let (program, harness) = harness(&args, &folder, settings)?;
    let source = Source::open(&args.plan, settings)?;
    folder.holds_harness = args
        .harness
        .as_ref()
        .is_none_or(|dir| settings.expand(dir).canonicalize().is_ok_and(|dir| dir == folder.dir));
    source.files().iter().for_each(|file| folder.fix(file));
    let linked = folder.packages_that_lead_back()?;
    if !linked.is_empty() {
        console::warn(format!(
            "these installed packages lead to the folder itself, not to a step's copy, so an agent or a gate that loads them will fail or see old files: {}",
            text::some_names(&linked)
        ));
    }
    let plan = source.path.exists().then(|| source.plan(&harness)).transpose()?;
    match &plan {
        Some(plan) if args.dry_run || args.draft => return Ok(list(plan, json)),
        None if args.dry_run => {
            return Err(Error::fatal("there is no plan to check yet")
                .hint("--draft has the model write one, and stops there"));
        }
        _ => {}
    }

    let Some((worker, options)) = args.work.prepare_for_plan(program, settings)? else {
        return Ok(Status::Failure);
    };
    let layout = Layout::for_plan(&settings.runs_dir(), &source.name(&folder.dir));
    let plan = match plan {
        Some(plan) => plan,
        None => {
            let queue = Queue::open(&layout, settings, options.clone()).await?;
            let yaml =
                work::draft(&queue, &layout, &worker, (&folder, &harness), &source.text).await?;
            source.keep_draft(&yaml)?;
            console::talk(format!("The plan is in `{}`.", settings.show(&source.path)));
            source.plan(&harness)?
        }
    };
    if args.draft {
        return Ok(list(&plan, json));
    }
    let mut options = queue::Options {
        retries: args.work.scheduling.retries((plan.max_retries, plan.failure_mode), settings)?,
        ..options
    };
    options.caps.seconds = options.caps.seconds.or(plan.max_seconds);
    let queue = Queue::open(&layout, settings, options).await?;
    let listener = |report: &Report| {
        if json { console::talk(line(report)) } else { console::data(line(report)) }
    };
    let reports =
        Crew::new(&queue, &layout, &worker, (&folder, &harness), &plan).run(&listener).await?;
    let (done, bill) = (reports.iter().filter(|report| report.is_done()).count(), queue.bill());
    let stop = queue.require_running().err().filter(|_| done < reports.len());
    drop(queue);

    let (record, path) = (
        json!({"format_version": FormatVersion, "steps": reports, "bill": bill}),
        layout.run_dir().join("result.json"),
    );
    files::write_json(&path, &record)?;
    if json {
        console::json(&record);
    } else {
        reports
            .last()
            .filter(|review| review.is_done())
            .iter()
            .for_each(|review| console::data(format!("\nThe review says:\n{}\n", review.note)));
        console::data(format!(
            "{done} of {} steps done. Spent in all: {}. Record: {}",
            reports.len(),
            bill.total,
            settings.show(&path)
        ));
    }
    if stop.is_none() && done < reports.len() {
        console::talk(advice(&reports));
    }
    stop.map_or(Ok(if done == reports.len() { Status::Success } else { Status::Incomplete }), Err)
}

fn advice(reports: &[Report]) -> &'static str {
    if reports.iter().any(|report| report.state == State::Failed) {
        "The same command takes up the failed steps again."
    } else if reports.iter().any(|report| report.is_in_conflict) {
        "Reword a step whose edits conflict, or have it depend on the other one. --max-retries gives it no more tries."
    } else {
        "The same command runs the failed gates again. For more tries, raise --max-retries or reword the step."
    }
}

fn harness(args: &Args, folder: &Folder, settings: &Settings) -> Result<(Name, Tree)> {
    let dir = args.harness.as_ref().map_or_else(|| folder.dir.clone(), |dir| settings.expand(dir));
    let chosen = settings.unless(args.substrate, "HARNESS2_SUBSTRATE")?;
    let is_for_another = args.harness.is_some()
        && (Manifest::load(&dir)?.substrate.is_some() || Tree::load(&dir, &NATIVE).is_err());
    let program = chosen.map_or_else(
        || if is_for_another { seed::substrate_of(&dir) } else { Ok(Name::Native) },
        Ok,
    )?;
    let tree = match seed::read(&dir, "the harness", program.surface()) {
        Ok((tree, _)) if args.harness.is_none() => tree,
        Err(_) if args.harness.is_none() => {
            let (surface, found) =
                (program.surface(), Tree::load_parts(&dir, program.surface())?.tree);
            // Without standing instructions, a `scripts/` is the project's and no harness's.
            let parts =
                found.components().filter(|(component, ..)| *component != Component::Script);
            let parts = parts.map(|(_, path, text)| (path, text));
            Tree::new(surface, parts.chain([(surface.always_on[0], PLAIN_HARNESS)]))
        }
        read => read.map(|(tree, warnings)| {
            warnings.iter().for_each(console::warn);
            tree
        })?,
    };
    match validate::problems(&tree).as_slice() {
        [] => Ok((program, tree)),
        problems => Err(Error::fatal(format!("the harness is not valid: {}", problems.join(" ")))),
    }
}

fn list(plan: &Plan, json: bool) -> Status {
    let steps = plan.steps.iter().chain([&plan.review]);
    let needs = |step: &work::Step| {
        step.needs.iter().map(|need| plan.steps[*need].id.clone()).collect::<Vec<_>>()
    };
    if json {
        console::json(&Vec::from_iter(steps.map(|step| json!({"id": step.id, "role": step.role, "depends_on": needs(step), "gate": step.gate}))));
        return Status::Success;
    }
    for step in steps {
        let after = Some(needs(step).join(", ")).filter(|needs| !needs.is_empty());
        let facts = [("as", &step.role), ("after", &after), ("gate:", &step.gate)];
        let facts = facts.into_iter().filter_map(|(word, value)| {
            Some(format!("  {word} {}", text::one_line(value.as_ref()?)))
        });
        console::data(format!("{}{}", step.id, facts.collect::<String>()));
    }
    Status::Success
}

fn line(report: &Report) -> String {
    let (state, detail) = match report.state {
        State::Done => (
            "done",
            format!(
                "{} changed, at try {}",
                text::count(report.files.len(), "file"),
                report.tries.unwrap_or(1)
            ),
        ),
        State::Blocked => ("blocked", report.note.clone()),
        State::Failed => ("failed", report.note.clone()),
        State::Pending => ("pending", report.note.clone()),
    };
    format!("{state:<8} {}: {}", report.id, text::one_line(&detail))
}
