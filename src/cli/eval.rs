//! `harness2 eval`

use std::path::PathBuf;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, ProjectFlags};
use super::output;
use super::output::PageFlag;
use super::session::{TaskFlags, WorkFlags};
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::stats::{Conclusion, margin};
use crate::base::{console, stats, text};
use crate::report::page::Page;
use crate::report::{Statement, cost, markdown};
use crate::study::eval::Eval;
use crate::study::revisions::Revisions;
use crate::study::{Cause, Claim, Harness, Sample, Verdict};
use crate::tasks::split::Part;

#[derive(clap::Args)]
#[command(mut_arg("substrate", |arg| arg.help(flags::SUBSTRATE_OF_HARNESS)))]
pub struct Args {
    /// The harness to test [default: that of --project]
    #[arg(long, value_name = "DIR", required_unless_present_any = ["project", "against_model"])]
    harness: Option<PathBuf>,
    /// The one to hold it against [default: the seed; with --project alone, two plain sentences]
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Run the rival on this model, and test that the harness is no worse on its own
    #[arg(long, value_name = "MODEL")]
    against_model: Option<String>,
    /// Test that the harness is not worse by so many points [default with --against-model: 10]
    #[arg(long, value_name = "POINTS", value_parser = flags::margin)]
    margin: Option<f64>,
    /// Hold the harness of --project against the one that it had at this revision
    #[arg(long, value_name = "REV", requires = "project", conflicts_with_all = ["harness", "against"])]
    base: Option<String>,
    /// The revision to test [default: the working tree]
    #[arg(long, value_name = "REV", requires = "base")]
    head: Option<String>,
    /// Exit with status 4 on such a result
    #[arg(long, value_name = "RESULT", ignore_case = true)]
    fail_on: Option<FailOn>,
    /// Print the verdict as a comment for a pull request
    #[arg(long, conflicts_with = "dry_run")]
    markdown: bool,
    /// Rollouts of each harness on each task
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::k)]
    repeats: usize,
    #[command(flatten)]
    bench: ProjectFlags,
    /// The part of --split-file to run
    #[arg(long, ignore_case = true, default_value = "all")]
    split: Part,
    #[command(flatten)]
    tasks: TaskFlags,
    /// Say what would run and what it could show, and spend nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    page: PageFlag,
    #[command(flatten)]
    work: WorkFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// The harness is shown to be worse
    Worse,
    /// It has changed, and is shown to be neither better nor within --margin
    NotProven,
}

pub async fn eval(args: Args, settings: Settings, json: bool) -> Result<Status> {
    let (name, program, settings, own) = &args.bench.resolve(args.harness.as_deref(), settings)?;
    let claim = Claim {
        margin: args.margin.or(args.against_model.as_ref().map(|_| Claim::USUAL_MARGIN)),
        is_of_revisions: args.base.is_some(),
        ..Claim::default()
    };
    let load = |flag: &str, dir: &Option<PathBuf>| {
        dir.as_ref().map(|dir| Harness::load(flag, dir, *program, settings)).transpose()
    };
    let (mut harness, mut against) =
        (load("--harness", &args.harness)?, load("--against", &args.against)?);
    if let (Some(base), Some(project), Some(own)) = (&args.base, &args.bench.project, own) {
        let revisions =
            Revisions::of((project, *program), own, (base, args.head.as_deref()), settings)?;
        // This needs neither a key nor a task, since most pull requests end here.
        if revisions.are_identical() && args.against_model.is_none() && !args.dry_run {
            let verdict = match &revisions.untested[..] {
                [] => Verdict::of_identical(claim),
                files => Verdict::of_untested(claim, files),
            };
            args.print(&verdict, String::new(), json);
            return args.status_of(verdict);
        }
        revisions
            .untested
            .iter()
            .for_each(|file| console::warn(format!("the change to {file} is not evaluated")));
        (harness, against) = (Some(revisions.head), Some(revisions.base));
    }
    let rival = args.against_model.as_deref();
    let (setup, options) =
        args.work.prepare_with_rival("eval", (*name, *program), rival, settings)?;
    // The project's harness is the rival of a named one, and else the one that is tested.
    let mut given = harness.iter().chain(own);
    let harness = given.next().unwrap_or(&setup.seed);
    let usual = own.as_ref().filter(|_| rival.is_some()).unwrap_or(&setup.seed);
    let arms = [harness, against.as_ref().or(given.next()).unwrap_or(usual)];
    let filter = args.tasks.filter(*name, setup.bench.as_ref(), args.split)?;
    let eval = Eval::new(&setup, (arms, claim), &filter, settings)?;

    let Sample { tasks, held_out, left_out } = &eval.sample;
    let (tasks, rollouts) = (tasks.len(), 2 * args.repeats * tasks.len());
    let kind = if *held_out { "held-out task" } else { "task" };
    let work = format!("{} on {}", text::count(rollouts, "rollout"), text::count(tasks, kind));
    let reach = match claim.margin {
        _ if eval.is_needless() => "The two harnesses are identical.".to_owned(),
        Some(points) => cost::reach_of_margin(points, tasks),
        None => stats::reach(tasks),
    };
    let size = format!("{work}. {reach}");
    if args.dry_run {
        let mut record = json!({"tasks": tasks, "rollouts": rollouts, "held_out": held_out, "left_out": left_out});
        if let Some(points) = claim.margin {
            (record["margin"], record["tasks_needed"]) =
                (json!(points), json!(margin::tasks_for(points)));
        }
        console::result(json, &record, size);
        return Ok(Status::Success);
    }
    console::talk(size);

    let layout = eval.layout.clone();
    let would_replace_own = args.harness.is_some() && args.against.is_none();
    let made_for = would_replace_own.then(|| args.bench.made_for(*name));
    let (verdict, spent) = eval.run((args.repeats, made_for), settings, options).await?;
    let path = output::word_verdict(&verdict, &layout)?;
    args.print(&verdict, format!("\nSpent now: {spent}. Record: {}", settings.show(&path)), json);
    let page = Page::of_verdict(verdict.clone(), &layout.root);
    args.page.write(page, layout.verdict_page(), settings);
    args.status_of(verdict)
}

impl Args {
    fn print(&self, verdict: &Verdict, footer: String, json: bool) {
        let statement = Statement::of(verdict);
        let advice = statement.advice.as_ref().map(|advice| format!("\n{advice}"));
        let words = match self.markdown {
            true => markdown::comment(verdict),
            false => format!("{statement}{footer}{}", advice.unwrap_or_default()),
        };
        console::result(json, verdict, words);
    }

    /// A fault or a cap that may have kept the proof away gives its own status.
    fn status_of(&self, verdict: Verdict) -> Result<Status> {
        let is_proven = verdict.cause == Some(Cause::Identical)
            || verdict.conclusion() == Conclusion::Better
            || verdict.no_worse == Some(true);
        let is_worse = verdict.conclusion() == Conclusion::Worse;
        match self.fail_on {
            Some(FailOn::Worse) if is_worse => Ok(Status::Rejected),
            Some(FailOn::NotProven) if !is_proven => match output::status_of(verdict) {
                Ok(Status::Success) => Ok(Status::Rejected),
                _ if is_worse => Ok(Status::Rejected),
                status => status,
            },
            _ => output::status_of(verdict),
        }
    }
}
