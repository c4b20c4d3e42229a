//! `harness2 work`

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::exit::Status;
use super::session::WorkFlags;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::layout::Layout;
use crate::base::store::{FormatVersion, files};
use crate::base::{console, text};
use crate::report::progress;
use crate::rollout::Presentation;
use crate::runtime::Runtime;
use crate::substrate::Name;
use crate::work;
use crate::work::{Folder, Plan, PlanRunner, Source, StepResult};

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
    let (program, harness) =
        work::harness::load(args.harness.as_deref(), args.substrate, &folder, settings)?;
    let source = Source::open(&args.plan, settings)?;
    folder.holds_harness = args
        .harness
        .as_ref()
        .is_none_or(|dir| settings.expand(dir).canonicalize().is_ok_and(|dir| dir == folder.dir));
    source.files().iter().for_each(|file| folder.protect(file));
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

    let (worker, mut options) = args.work.prepare_for_plan(program, settings)?;
    let layout = Layout::for_plan(&settings.runs_dir(), &source.name(&folder.dir));
    Presentation::of(&layout)?.keep_network(&mut options.policy);
    let runtime = Runtime::open(&layout, settings, options).await?;
    let plan = match plan {
        Some(plan) => plan,
        None => {
            let yaml =
                work::draft(&runtime, &layout, &worker, (&folder, &harness), &source.text).await?;
            source.keep_draft(&yaml)?;
            console::talk(format!("The plan is in `{}`.", settings.show(&source.path)));
            source.plan(&harness)?
        }
    };
    if args.draft {
        drop(runtime);
        return Ok(list(&plan, json));
    }
    runtime.set_retries(
        args.work.scheduling.retries((plan.max_retries, plan.failure_mode), settings)?,
    );
    if let (None, Some(seconds)) = (runtime.caps().seconds, plan.max_seconds) {
        runtime.limit_time(Duration::from_secs_f64(seconds));
    }
    let listener = |step: &StepResult| console::say(json, progress::step_line(step));
    let steps = PlanRunner::new(&runtime, &layout, &worker, (&folder, &harness), &plan)
        .run(&listener)
        .await?;
    let (done, bill) = (steps.iter().filter(|step| step.is_done()).count(), runtime.bill());
    let stop = runtime.require_running().err().filter(|_| done < steps.len());
    drop(runtime);

    let record = json!({"format_version": FormatVersion, "steps": steps, "bill": bill});
    let path = layout.run_dir().join("result.json");
    files::write_json(&path, &record)?;
    if json {
        console::json(&record);
    } else {
        if let Some(review) = steps.last().filter(|review| review.is_done()) {
            console::data(format!("\nThe review says:\n{}\n", review.note));
        }
        console::data(format!(
            "{done} of {} steps done. Spent in all: {}. Record: {}",
            steps.len(),
            bill.total,
            settings.show(&path)
        ));
    }
    if stop.is_none() && done < steps.len() {
        console::talk(progress::plan_advice(&steps));
    }
    stop.map_or(Ok(Status::of(done == steps.len())), Err)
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
