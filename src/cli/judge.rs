//! `harness2 judge`

use std::num::NonZeroUsize;

use indicatif::HumanCount;

use super::flags::{self, BenchName, RunFilter};
use super::safety::{BudgetFlags, SandboxFlags};
use super::scheduling::SchedulingFlags;
use super::session::require_judges_price;
use super::{Status, preflight, queue_options};
use crate::error::{Error, Result};
use crate::judge::rows::{self, BaseRow, Row, Target};
use crate::judge::{Forecast, Judge, Panel};
use crate::method::config::Config;
use crate::method::records::Summary;
use crate::model::{Model, dollars};
use crate::queue::{self, Queue};
use crate::sandbox::Network;
use crate::settings::Settings;
use crate::store::layout::Layout;
use crate::{console, text};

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

/// A rollout's name, with its score and the reason for it, or the reason for having none.
type Scored = (String, Option<f64>, String);

pub async fn judge(args: &Args, settings: Settings, json: bool) -> Result<Status> {
    let (config, layout) = args.run.find(args.k, &settings)?;
    let name = BenchName::of_run(&config.identity.bench)?;
    let settings = &name.for_jobs(settings);
    let (bench, model) = (name.open(settings)?.0, Model::judge(settings)?);
    if model.is_none() && name.data().is_some() {
        return Err(
            Error::fatal("no judge is named").hint("set HARNESS2_JUDGE_MODEL to provider/model")
        );
    }
    if !name.has_containers() {
        require_same_judge(&config, &layout, model.as_ref())?;
    }
    let batch = flags::count(args.judge_batch, settings, "HARNESS2_JUDGE_BATCH")?.unwrap_or(1);
    let panel = Panel {
        layout: &layout,
        bench: bench.as_ref(),
        model: model.as_ref(),
        python: preflight::python(settings),
        batch,
    };
    let summaries = Summary::all(&layout)?;
    let targets = if args.bases {
        Target::bases(&summaries)
    } else {
        Target::answers(&summaries, args.run.modes())
    };
    if targets.is_empty() {
        return Err(Error::fatal(
            "there is nothing to judge: no task of this run has finished in this mode",
        )
        .hint("resume the run first"));
    }
    let forecast = Forecast::of(&panel, &targets);
    if args.dry_run {
        forecast.problems.iter().for_each(console::warn);
        if json {
            console::json(&forecast)
        } else {
            console::data(in_words(&forecast))
        }
        return Ok(Status::Success);
    }

    let jobs = flags::count(args.jobs, settings, "HARNESS2_JOBS")?.unwrap_or(DEFAULT_JOBS);
    let earlier = config.sandbox.as_ref().map(|terms| &terms.policy);
    let (policy, warnings) = args.sandbox.policy(settings, Network::Open, earlier)?;
    warnings.iter().for_each(console::warn);
    let caps = args.budget.caps(settings)?;
    require_judges_price(model.as_ref(), bench.as_ref(), &caps)?;
    let options = queue::Options { caps, ..queue_options("judge", jobs, false, policy)? };
    let queue =
        Queue::open(&layout, settings, args.scheduling.apply(options, false, settings)?).await?;
    queue.expect(forecast.jobs());
    if forecast.calls > 0 {
        console::talk(in_words(&forecast));
    }
    let judge = Judge { queue: &queue, panel };
    let (scored, rows, path): (Vec<_>, _, _) = if args.bases {
        let rows = judge.bases(&summaries).await?;
        (rows.iter().map(scored_base).collect(), serde_json::json!(rows), BaseRow::path(&layout))
    } else {
        let rows = judge.answers(&summaries, args.run.modes()).await?;
        (rows.iter().map(scored_answer).collect(), serde_json::json!(rows), Row::path(&layout))
    };
    if let Some(model) = model.filter(|_| config.judge.is_none())
        && rows::has_ratings(&layout)?
    {
        Config { judge: Some(model.name), ..Config::load(&layout)?.unwrap_or(config) }
            .store(&layout)?;
    }
    queue.require_running()?;
    let spent = queue.spent();
    drop(queue);

    let ungraded = scored.iter().filter(|(_, score, _)| score.is_none()).count();
    if json {
        console::json(&rows);
    } else {
        for (name, score, reason) in &scored {
            let score =
                score.map_or("ungraded".to_owned(), |fraction| format!("{:.0}", 100.0 * fraction));
            let last_line = text::one_line(reason.lines().next_back().unwrap_or_default());
            console::data(format!("{score:>8}  {name}: {}", text::head(&last_line, 160)));
        }
        let spent = if spent.calls > 0 { format!(" Spent now: {spent}.") } else { String::new() };
        console::data(format!("{} graded, {ungraded} ungraded.{spent}", scored.len() - ungraded));
        let next = match ungraded == scored.len() {
            true => "mend what the lines above name, and judge again with harness2 judge",
            false => "harness2 report",
        };
        console::data(format!(
            "Record: {}\nNext: {next} {}",
            settings.show(&path),
            layout.identity.flags()
        ));
    }
    Ok(if ungraded > 0 { Status::Incomplete } else { Status::Success })
}

fn in_words(forecast: &Forecast) -> String {
    let Forecast { rollouts, checks, calls, stored_calls, input_tokens, output_tokens, .. } =
        *forecast;
    let mut text = format!(
        "{}: {} to make, retries aside",
        text::count(rollouts, "rollout"),
        text::count(calls, "judge call")
    );
    text.extend((stored_calls > 0).then(|| format!("; {stored_calls} already made")));
    text.extend((checks > 0).then(|| format!("; {}", text::count(checks, "check"))));
    if calls > 0 {
        let cost = match forecast.usd.map(dollars).zip(forecast.usd_without_cache.map(dollars)) {
            Some((cached, fresh)) if cached != fresh => {
                format!("{cached}, or {fresh} if the provider caches nothing")
            }
            Some((cost, _)) => cost,
            None => "cost unknown".to_owned(),
        };
        text += &format!(
            ".\nLikely to take: {} tokens in, {} out, {cost}",
            HumanCount(input_tokens),
            HumanCount(output_tokens)
        );
    }
    text + "."
}

fn require_same_judge(config: &Config, layout: &Layout, model: Option<&Model>) -> Result<()> {
    let Some((then, now)) =
        config.judge.as_ref().zip(model).filter(|(then, now)| **then != now.name)
    else {
        return Ok(());
    };
    let hint = match rows::has_ratings(layout)? {
        true => "set it back: the ratings of two judges do not compare",
        false => "set it back, or repeat the run's command with the new judge, which costs nothing",
    };
    Err(Error::fatal(format!(
        "this run's judge is `{then}`, and HARNESS2_JUDGE_MODEL is now `{}`",
        now.name
    ))
    .hint(hint))
}

fn scored_answer(row: &Row) -> Scored {
    let reason = row.error.as_ref().or(row.raw.as_ref().map(|raw| &raw.reason));
    (
        format!("{} ({})", row.task_id, row.label.as_deref().unwrap_or(row.mode.tag())),
        row.frac,
        reason.cloned().unwrap_or_default(),
    )
}

fn scored_base(row: &BaseRow) -> Scored {
    let reason = row.error.as_ref().or(row.score.as_ref().map(|score| &score.raw.reason));
    (
        format!("{} ({})", row.task, row.label),
        row.score.as_ref().map(|score| score.fraction()),
        reason.cloned().unwrap_or_default(),
    )
}
