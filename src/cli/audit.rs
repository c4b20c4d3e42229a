//! `harness2 audit`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, ProjectFlags};
use super::output;
use super::session::{TaskFlags, WorkFlags};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Identity, Layout, bench_flags};
use crate::base::{console, text};
use crate::formats::harness::export::Learned;
use crate::report::page::Page;
use crate::report::{Statement, audit as words};
use crate::study::audit::{Audit, Leaner, Measure};
use crate::study::{Claim, Destination, Harness, MadeFor, Roles};
use crate::tasks::split::Part;

#[derive(clap::Args)]
#[command(mut_arg("substrate", |arg| arg.help(flags::SUBSTRATE_OF_HARNESS)))]
#[command(mut_arg("project", |arg| arg.help("Audit what your agent loads in this project")))]
pub struct Args {
    /// The harness to audit [default: that of --project]
    #[arg(long, value_name = "DIR", required_unless_present = "project")]
    harness: Option<PathBuf>,
    #[command(flatten)]
    bench: ProjectFlags,
    /// Pay for rollouts that show which parts help and which harm
    #[arg(long)]
    measure: bool,
    /// Write the harness without what is harmful, unused or stale; with --measure it gets a verdict
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Write into a folder that is not empty; only harness files are replaced
    #[arg(long)]
    force: bool,
    /// The loss, in points, that the verdict is to rule out
    #[arg(long, value_name = "POINTS", default_value_t = Claim::USUAL_MARGIN, value_parser = flags::margin)]
    margin: f64,
    /// The most rollouts of the tests, without the verdict's [default: by the parts and tasks, up to 400]
    #[arg(long, value_name = "N", requires = "measure")]
    max_rollouts: Option<usize>,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Say what --measure would run, and spend nothing
    #[arg(long, requires = "measure")]
    dry_run: bool,
    #[command(flatten)]
    work: WorkFlags,
}

pub async fn audit(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, own) = &args.bench.resolve(args.harness.as_deref(), settings)?;
    let named =
        args.harness.as_ref().map(|dir| Harness::load("--harness", dir, *program, settings));
    let harness = named.transpose()?.or(own.clone()).expect("one of the two flags is required");
    let project = args.bench.project.as_ref().map(|dir| files::resolve(&settings.expand(dir)));
    let mut audit = Audit::free(&harness.tree, project.as_deref(), settings);
    let layout =
        Layout::new(&settings.runs_dir(), Identity::plain(name.as_str(), program.as_str()))
            .for_evaluations(None);
    let check = |to: &PathBuf| {
        Destination::check(to, args.force, (&layout, *program), settings)?.apart_from(&harness)
    };
    let destination = args.to.as_ref().map(check).transpose()?;

    let mut closing = Vec::new();
    if args.measure {
        let (setup, options) =
            args.work.prepare("audit", (*name, *program), Roles::SolverAndImprover, settings)?;
        let setup = setup.with_seed(Some(harness));
        let filter = args.tasks.filter(*name, setup.bench.as_ref(), Part::All)?;
        let measure = Measure::new(&setup, &audit, &filter, args.max_rollouts, settings)?;
        let rollouts = measure.rollouts
            + destination.as_ref().map_or(0, |_| 2 * measure.verdict_tasks().len());
        if args.dry_run {
            let (parts, split) = (measure.tested.len(), &measure.split);
            let record = json!({"rollouts": rollouts, "parts": parts, "tasks": split.train.len(), "held_out": split.test.len()});
            console::result(json, &record, words::plan(&measure, rollouts));
            return Ok(Status::Success);
        }
        console::talk(words::plan(&measure, rollouts));
        let leaner = destination.map(|destination| Leaner {
            destination,
            margin: args.margin,
            made_for: MadeFor {
                source: args.harness.as_ref().map(|dir| dir.display().to_string()),
                ..args.bench.made_for(*name)
            },
        });
        measure.run(&mut audit, leaner, settings, options).await?;
        let record = measure.layout.audit();
        files::write_json(&record, &audit)?;
        closing.extend(audit.measured.as_ref().map(|it| {
            format!("Spent in all: {}. Record: {}", it.bill.total, settings.show(&record))
        }));
        if let Some(verdict) = &audit.verdict {
            output::word_verdict(verdict, &measure.layout)?;
            let statement = Statement::of(verdict);
            closing.insert(0, statement.to_string());
            closing.extend(statement.advice.map(|advice| advice.to_string()));
        }
        output::leave_page(
            Page::of_audit(&audit, &layout.root),
            &measure.layout.verdict_page(),
            settings,
        );
    } else if let Some(destination) = &destination {
        audit.write_leaner(&harness, Learned::default(), destination, &layout)?;
    }
    closing.extend(args.about_leaner(&audit, name.as_str()));
    let diff = audit.diff.iter().filter(|diff| !diff.is_empty()).cloned();
    let parts = [words::table(&audit), String::new()].into_iter().chain(diff).chain(closing);
    console::result(json, &audit, Vec::from_iter(parts).join("\n").trim_end());
    let status = audit.verdict.map_or(Ok(Status::Success), output::status_of);
    match audit.measured {
        Some(tested) if tested.cap.is_some() || !tested.unscored.is_empty() => {
            tested.cap.map_or(Ok(Status::Incomplete), Err)
        }
        _ => status,
    }
}

impl Args {
    /// Says how to test a leaner harness that has no verdict.
    fn about_leaner(&self, audit: &Audit, bench: &str) -> Option<String> {
        let word = |dir: &PathBuf| text::shell_word(&dir.to_string_lossy());
        let to = word(self.to.as_ref().filter(|_| audit.verdict.is_none())?);
        let rival = match &self.harness {
            Some(dir) => format!("--against {}", word(dir)),
            None => format!("--project {}", word(self.bench.project.as_ref()?)),
        };
        Some(match audit.diff.as_deref()? {
            "" => format!("There was nothing to take out, so {to} is the same harness."),
            _ => format!(
                "The leaner harness has no verdict yet. To test it: harness2 eval {} --harness {to} {rival} --margin {}",
                bench_flags(bench),
                self.margin
            ),
        })
    }
}
