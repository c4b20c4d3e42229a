//! `harness2 judge`

use std::num::NonZeroUsize;

use serde_json::json;

use super::exit::Status;
use super::flags::{self, RunFilter};
use super::safety::{BudgetFlags, SandboxFlags};
use super::scheduling::SchedulingFlags;
use super::session::runtime_options;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::judge::Judge;
use crate::method::records::Summary;
use crate::report::{forecasts, progress};
use crate::runtime::Options;
use crate::sandbox::Network;
use crate::study::judging::rows::{BaseRow, Row};
use crate::study::judging::{self, Judging, Target};
use crate::tasks::benchmark::BenchName;

const DEFAULT_JOBS: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Score the base rollouts instead, for `report` to compare with
    #[arg(long)]
    bases: bool,
    /// Verdicts at once [default: 8]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Put up to N criteria in one call: cheaper, but not the official measure
    #[arg(long, value_name = "N")]
    judge_batch: Option<NonZeroUsize>,
    /// Show the calls and their likely cost, and make none
    #[arg(long)]
    dry_run: bool,
    /// The run's k
    #[arg(long, value_parser = flags::k)]
    k: Option<usize>,
    #[command(flatten)]
    run: RunFilter,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    scheduling: SchedulingFlags,
}

pub async fn judge(args: &Args, settings: Settings, json: bool) -> Result<Status> {
    let (config, layout) = args.run.find(args.k, &settings)?;
    let settings = &BenchName::of_run(&config.identity.bench)?.for_jobs(settings);
    let batch = flags::count(args.judge_batch, settings, "HARNESS2_JUDGE_BATCH")?.unwrap_or(1);
    let judging = Judging::open(&config, &layout, batch, settings)?;
    let summaries = Summary::all(&layout)?;
    let targets = match args.bases {
        true => Target::bases(&summaries),
        false => Target::answers(&summaries, args.run.modes()),
    };
    if targets.is_empty() {
        return Err(Error::fatal(
            "there is nothing to judge: no task of this run has finished in this mode",
        )
        .hint("resume the run first"));
    }
    let forecast = judging.forecast(&targets);
    if args.dry_run {
        forecast.problems.iter().for_each(console::warn);
        console::result(json, &forecast, forecasts::of_judging(&forecast));
        return Ok(Status::Success);
    }

    let jobs = flags::count(args.jobs, settings, "HARNESS2_JOBS")?.unwrap_or(DEFAULT_JOBS);
    let earlier = config.sandbox.as_ref().map(|terms| &terms.policy);
    let (policy, warnings) = args.sandbox.policy(settings, Network::Public, earlier)?;
    warnings.iter().for_each(console::warn);
    let options =
        Options { caps: args.budget.caps(settings)?, ..runtime_options("judge", jobs, policy)? };
    let runtime =
        judging.open_runtime(settings, args.scheduling.apply(options, false, settings)?).await?;
    runtime.progress().expect(forecast.jobs());
    if forecast.calls > 0 {
        console::talk(forecasts::of_judging(&forecast));
    }
    let (judge, bench) =
        (Judge { runtime: &runtime, grader: judging.grader() }, judging.bench.as_ref());
    let (lines, graded, rows, path): (Vec<_>, _, _, _) = if args.bases {
        let rows = judging::bases(judge, bench, &targets).await?;
        let graded = rows.iter().filter(|row| row.score.is_some()).count();
        let lines = rows.iter().map(progress::base_line).collect();
        (lines, graded, json!(rows), BaseRow::path(&layout))
    } else {
        let rows = judging::answers(judge, bench, &targets).await?;
        let graded = rows.iter().filter(|row| row.graded).count();
        (rows.iter().map(progress::answer_line).collect(), graded, json!(rows), Row::path(&layout))
    };
    judging.record_judge()?;
    runtime.require_running()?;
    let spent = Some(runtime.spent()).filter(|spent| spent.calls > 0);
    drop(runtime);

    let ungraded = lines.len() - graded;
    let next = match graded {
        0 => "mend what the lines above name, and judge again with harness2 judge",
        _ => "harness2 report",
    };
    let words = format!(
        "{}\n{graded} graded, {ungraded} ungraded.{}\nRecord: {}\nNext: {next} {}",
        lines.join("\n"),
        spent.map(|spent| format!(" Spent now: {spent}.")).unwrap_or_default(),
        settings.show(&path),
        layout.identity.flags()
    );
    console::result(json, &rows, words);
    Ok(Status::of(ungraded == 0))
}
