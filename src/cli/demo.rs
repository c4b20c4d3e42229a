//! `harness2 demo`

use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

use super::flags::{self, Modes};
use super::preflight::{IMPROVER_DEADLINE, Ready};
use super::report::leave_page;
use super::{Status, demo_held_out, demo_model, init, queue_options, run, session};
use crate::bench::custom::{self, Custom};
use crate::bench::order::Domain;
use crate::bench::{Bench, split};
use crate::error::{Error, Result};
use crate::harness::{NATIVE, Tree};
use crate::judge::{Judge, Raw};
use crate::method::records::Summary;
use crate::method::sweep::{self, TaskRecord};
use crate::model::{Effort, Model, scripted};
use crate::queue::{JobKind, Queue, Route, Worker};
use crate::report::page::{self, Page};
use crate::report::{Report, Run};
use crate::sandbox::Policy;
use crate::settings::Settings;
use crate::store::layout::{Identity, Layout, Protocol};
use crate::store::{FormatVersion, files};
use crate::substrate::{Name, Part};
use crate::{console, text};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/benchmarks/demo");
const DOMAIN: &str = "accounting";
const REFINED: [&str; 2] = ["ledger-1", "ledger-2"];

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
    let mut settings = Settings::from_environment()?;
    settings.see_through_shims();
    let identity = Identity {
        bench: "demo".into(),
        substrate: NATIVE.name.into(),
        k: args.k,
        seed: None,
        protocol: Protocol::Paper,
        variant: None,
    };
    let (layout, modes) =
        (Layout::for_demo(&settings.absolute(&args.output), identity), &args.mode.0);
    let queue = Queue::open(
        &layout,
        &settings,
        queue_options("run", session::DEFAULT_JOBS, false, Policy::default())?,
    )
    .await?;
    queue.terms().kernel.vet(&Policy::default())?.iter().for_each(console::warn);
    let ready = prepare(&layout, &settings).await?;
    let say = |line: String| if json { console::talk(line) } else { console::data(line) };
    say("Two ledgers need a total, and the harness's script has a flaw. The queue, the agent and Python\n\
         are real; the model is scripted, so this shows how the method works and not how well.\n"
        .to_owned());

    let domain =
        Domain { name: DOMAIN.to_owned(), tasks: ready.bench.tasks()[..REFINED.len()].to_vec() };
    let listener = |domain: &Domain, position: usize, record: &TaskRecord, summary: &Summary| {
        say(run::task_line(domain, position, record, summary, modes));
    };
    let lab = ready.lab(&queue, &layout, modes);
    let (flags, tasks) = (session::TaskFlags::default(), domain.tasks.iter().collect());
    let chosen = run::Chosen { flags: &flags, split: split::Part::All, tasks };
    run::record_config(&chosen, &layout, &ready, &lab.recipe, queue.terms())?;
    let record = sweep::sweep(&lab, &[domain], 1, &listener).await?.remove(0);
    queue.require_running()?;
    let (rollouts, calls) = (queue.executed(JobKind::Rollout), queue.executed(JobKind::Improver));
    let mut result = json!(record);
    (result["format_version"], result["execution_count"], result["editor_calls"]) =
        (json!(FormatVersion), json!(rollouts), json!(calls));
    if record.failed == 0 {
        say(comparison(&Judge::within(&lab, None), &args.mode, &ready.base).await?);
    }
    say(format!(
        "{} completed, {} failed, with {rollouts} new rollouts and {calls} new improver calls.",
        record.done, record.failed
    ));
    if record.failed == 0 {
        let finding = demo_held_out::verdict(&ready, &lab).await?;
        let more = [
            queue.executed(JobKind::Rollout) - rollouts,
            queue.executed(JobKind::Improver) - calls,
        ];
        say(format!(
            "\n{finding}\nCounted apart, that took {} and {}.\n",
            text::count(more[0], "new rollout"),
            text::count(more[1], "new improver call")
        ));
        result["evaluation"] = json!(finding);
        (result["evaluation"]["execution_count"], result["evaluation"]["editor_calls"]) =
            (json!(more[0]), json!(more[1]));
    }
    let path = layout.root.join("demo.json");
    files::write_json(&path, &result)?;
    drop(lab);
    drop(queue);
    let page = page_of(&layout, &args.mode, &result["evaluation"], &settings);
    leave_page(page, &layout.root.join(page::FILE), &settings);
    say(format!(
        "Record: {}\nNext, with a real model: harness2 init my-project",
        settings.show(&path)
    ));
    if json {
        console::json(&result);
    }
    Ok(if record.failed == 0 { Status::Success } else { Status::Failure })
}

fn page_of(
    layout: &Layout,
    Modes(modes): &Modes,
    evaluation: &Value,
    settings: &Settings,
) -> Result<Page> {
    let runs = Vec::from_iter(Run::load(layout.clone())?.map(|run| (run, None)));
    let mut report = Report::default();
    report.add(&runs, modes, settings)?;
    let page =
        Page::new(&layout.root, report, runs.into_iter().map(|(run, _)| run).collect(), modes)?;
    Ok(if evaluation.is_null() {
        page
    } else {
        page.with_evaluation(evaluation.clone(), layout.root.clone())
    })
}

async fn prepare(layout: &Layout, settings: &Settings) -> Result<Ready> {
    let python = settings.find_program("python3");
    let python = python.ok_or_else(|| {
        Error::fatal("the demo runs Python scripts")
            .hint("install Python 3, so that python3 is on the PATH")
    })?;
    init::copy_out(&FILES, &layout.root, true)?;
    let sources = layout.root.join("sources");
    let ids = REFINED.map(str::to_owned).into_iter().chain(demo_held_out::write_tasks(&sources)?);
    let tasks = ids.map(|id| custom::read_task(&sources.join(&id), &id, DOMAIN).transpose());
    let bench =
        Custom::new(tasks.flatten().collect::<Result<_>>()?, Some(layout.root.join("base")))?;

    let mut model_settings = Settings::default();
    model_settings.add_defaults([(
        "SCRIPTED_BASE_URL".to_owned(),
        scripted::serve(demo_model::reply).await?,
    )]);
    let route = Route::Gateway(Box::new(Model::resolve("scripted/demo", &model_settings)?));
    let worker = || -> Result<_> {
        Ok(Worker {
            substrate: Name::Native.open(Part::Solver, settings)?,
            route: route.clone(),
            effort: Effort::Off,
            deadline: IMPROVER_DEADLINE,
            is_deadline_fixed: false,
        })
    };
    let base = bench.base_tree(&NATIVE)?.0;
    Ok(Ready {
        bench: Box::new(bench),
        base,
        solver: worker()?,
        improver: worker()?,
        judge: None,
        engine: None,
        ancestry: Default::default(),
        python: Some(python),
    })
}

/// The scores before and after, and the edit between them.
async fn comparison(judge: &Judge<'_>, Modes(modes): &Modes, base: &Tree) -> Result<String> {
    let summaries = Summary::all(judge.panel.layout)?;
    let (before, after) = (judge.bases(&summaries).await?, judge.answers(&summaries, modes).await?);
    let cell = |raw: Option<&Raw>, score: Option<f64>| match raw.zip(score) {
        Some((raw, score)) => {
            format!("{} ({})", raw.reason, if score == 1.0 { "pass" } else { "FAIL" })
        }
        None => "unscored".to_owned(),
    };
    let mut text = format!("\n{:<10}{:<12}{:<22}{}\n", "task", "mode", "before", "after");
    for row in &after {
        let first = before
            .iter()
            .find(|base| base.task == row.task_id)
            .and_then(|base| base.score.as_ref());
        let was = cell(first.map(|score| &score.raw), first.map(|score| score.fraction()));
        text += &format!(
            "{:<10}{:<12}{was:<22}{}\n",
            row.task_id,
            row.mode,
            cell(row.raw.as_ref(), row.frac)
        );
    }
    let percent = |scores: Vec<f64>| {
        format!("{:.2}", 100.0 * scores.iter().sum::<f64>() / scores.len() as f64)
    };
    let before =
        percent(before.iter().filter_map(|row| Some(row.score.as_ref()?.fraction())).collect());
    text += &format!(
        "{:<22}{before:<22}{}\n",
        "score",
        percent(after.iter().filter_map(|row| row.frac).collect())
    );

    if let Some(answer) = summaries.first().and_then(|summary| summary.answer(modes[0])) {
        let adopted = Tree::load(&answer.harness_dir(judge.panel.layout), base.surface)?;
        text += &format!(
            "\nThe edit that made the difference:\n\n{}",
            base.diff("base", &adopted.tree, "adopted")
        );
        text.extend(
            answer
                .experience
                .as_ref()
                .map(|lesson| format!("\nThe lesson for the next task: {}.\n", lesson.lesson)),
        );
    }
    Ok(text)
}
