//! `harness2 demo`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, Modes};
use super::output::leave_page;
use super::session::{DEFAULT_JOBS, runtime_options};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::layout::{Identity, Layout};
use crate::base::store::{FormatVersion, files};
use crate::base::{console, text};
use crate::formats::harness::NATIVE;
use crate::method::recipe::Recipe;
use crate::method::records::Summary;
use crate::method::sweep::{self, TaskRecord};
use crate::report::{self, Statement, progress};
use crate::runtime::JobKind;
use crate::sandbox::{Kernel, Policy};
use crate::study::judging::{self, Target};
use crate::study::{Study, demo};
use crate::tasks::choice::TaskFilter;
use crate::tasks::order::Domain;

const OPENING: &str = "\
Two ledgers need a total, and the harness's script has a flaw. The queue, the agent and Python
are real; the model is scripted, so this shows how the method works and not how well.
";

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep its files
    #[arg(long, value_name = "DIR", default_value = "runs/demo")]
    output: PathBuf,
    /// Compositions for each task
    #[arg(long, default_value = "2", value_parser = flags::k)]
    k: usize,
    /// parallel, sequential or both
    #[arg(long, default_value = "both", value_parser = flags::modes)]
    mode: Modes,
}

pub async fn demo(args: Args, json: bool) -> Result<Status> {
    let say = |line: String| console::say(json, line);
    let mut settings = Settings::from_environment()?;
    settings.bypass_shims();
    let identity = Identity { k: args.k, ..Identity::plain(Layout::DEMO, NATIVE.name) };
    let (layout, modes) =
        (Layout::for_demo(&settings.absolute(&args.output), identity), &args.mode.0);
    let setup = demo::prepare(&layout, &settings).await?;
    // All that the demo runs is our own script, so it needs no sandbox where there can be none.
    let can_confine = Kernel::here()?.check(&Policy::default()).is_ok();
    let policy = if can_confine { Policy::default() } else { Policy::lifted() };
    let options = runtime_options("run", DEFAULT_JOBS, policy)?;
    let study = Study::open(&setup, &layout, &settings, options).await?;

    console::say(json, OPENING);

    let (domain, recipe) = (demo::domain(&setup), Recipe::default());
    let context = study.refining(&recipe, modes);
    study.begin_run(&context, TaskFilter::default().record(&domain.tasks)).await?;
    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        say(progress::task_line(domain, position, record, summary, modes));
    };
    let record = sweep::sweep(&context, &[domain], 1, &listener).await?.remove(0);
    study.runtime.require_running()?;
    let executed =
        || [JobKind::Rollout, JobKind::Improver].map(|kind| study.runtime.executed(kind));
    let [rollouts, calls] = executed();
    let mut result = json!(record);
    (result["format_version"], result["execution_count"], result["editor_calls"]) =
        (json!(FormatVersion), json!(rollouts), json!(calls));
    if record.failed == 0 {
        let (summaries, bench) = (Summary::all(&layout)?, setup.bench.as_ref());
        let before = judging::bases(study.judge(), bench, &Target::bases(&summaries)).await?;
        let after =
            judging::answers(study.judge(), bench, &Target::answers(&summaries, modes)).await?;
        let answer = summaries.first().and_then(|summary| summary.answer(modes[0]));
        say(report::demo::before_and_after(&before, &after, answer, context.seed, &layout)?);
    }
    say(format!(
        "{} completed, {} failed, with {rollouts} new rollouts and {calls} new improver calls.",
        record.done, record.failed
    ));
    if record.failed == 0 {
        let verdict = &demo::held_out::verdict(&study, &context, &settings).await?;
        let more = [executed()[0] - rollouts, executed()[1] - calls];
        say(format!(
            "\n{}\nCounted apart, that took {} and {}.\n",
            Statement::of(verdict),
            text::count(more[0], "new rollout"),
            text::count(more[1], "new improver call")
        ));
        result["evaluation"] = json!(verdict);
        (result["evaluation"]["execution_count"], result["evaluation"]["editor_calls"]) =
            (json!(more[0]), json!(more[1]));
    }
    let path = layout.root.join(report::demo::RECORD);
    files::write_json(&path, &result)?;
    drop(study);
    let page = report::demo::page(&layout, modes, &settings);
    leave_page(page, &layout.root.join(Layout::PAGE), &settings);
    say(format!(
        "Record: {}\nNext, with a real model: harness2 init my-project",
        settings.show(&path)
    ));
    if json {
        console::json(&result);
    }
    Ok(if record.failed == 0 { Status::Success } else { Status::Failure })
}
