//! `harness2 status`

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::Status;
use super::flags::Followed;
use crate::error::{Error, Result};
use crate::model::{Spend, dollars};
use crate::queue::Decision;
use crate::queue::status::{Active, Snapshot, State};
use crate::settings::Settings;
use crate::{console, text};

const DECISIONS: usize = 8;
const LISTED: usize = 12;
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// Keep it up to date until the command has ended
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    followed: Followed,
}

pub async fn status(args: &Args, settings: &Settings, json: bool) -> Result<Status> {
    let (dir, mut snapshot) = args.followed.status(settings)?.ok_or_else(|| {
        Error::fatal(format!("no command has left a status in `{}`", settings.show(&settings.runs_dir())))
            .hint("start one with `harness2 --bench custom` or `harness2 work PLAN`, or set HARNESS2_RUNS_DIR")
    })?;
    loop {
        let decisions = Decision::latest(&dir, DECISIONS);
        if json {
            let mut record = json!(snapshot);
            (record["run"], record["decisions"]) = (json!(settings.show(&dir)), json!(decisions));
            if args.watch { console::json_line(&record) } else { console::json(&record) }
        } else {
            if args.watch && io::stdout().is_terminal() {
                io::stdout().write_all(b"\x1b[H\x1b[2J").ok();
            }
            console::data(render(&snapshot, &settings.show(&dir), &decisions));
        }
        if !args.watch {
            return Ok(Status::Success);
        }
        tokio::time::sleep(INTERVAL).await;
        // `improve` ends one queue and opens the next.
        match Snapshot::latest(std::slice::from_ref(&dir)) {
            Some((_, next)) if snapshot.state == State::Running || next.state == State::Running => {
                snapshot = next
            }
            _ => return Ok(Status::Success),
        }
    }
}

fn seconds(count: u64) -> String {
    text::duration(Duration::from_secs(count))
}

fn clock(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %H:%M:%S").to_string()
}

fn render(snapshot: &Snapshot, dir: &str, decisions: &[Decision]) -> String {
    let (tally, jobs) = (&snapshot.tally, snapshot.tally.jobs);
    let state = match snapshot.state {
        State::Running => format!(
            "Running since {}, with {} ({})",
            clock(snapshot.started_at),
            text::count(snapshot.slots, "slot"),
            snapshot.launcher
        ),
        State::Ended => format!("Ended at {}", clock(snapshot.updated_at)),
        State::Killed => {
            format!("Killed after {}. The same command resumes it", clock(snapshot.updated_at))
        }
    };
    let caps = snapshot.max_usd.map(dollars).into_iter().chain(
        snapshot.max_tokens.map(|tokens| format!("{} tokens", indicatif::HumanCount(tokens))),
    );
    let whose = if snapshot.step.is_some() { "this step's " } else { "" };
    let mut lines = vec![
        text::one_line(&snapshot.command),
        format!("{state}. Records: {dir}"),
        format!(
            "{}{}% done{}",
            snapshot.step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default(),
            tally.percent_done,
            tally
                .seconds_left
                .map(|left| format!(", about {} left", seconds(left)))
                .unwrap_or_default()
        ),
        format!(
            "Jobs: {} pending, {} assigned, {} in progress, {} done, {} blocked, {} failed",
            jobs.pending, jobs.assigned, jobs.in_progress, jobs.done, jobs.blocked, jobs.failed
        ),
        format!(
            "Spent: {}{}",
            snapshot.spend,
            caps.map(|cap| format!("; {whose}cap {cap}")).collect::<String>()
        ),
    ];
    lines.extend(snapshot.stopped.as_ref().map(|reason| format!("Stopped: {}", gist(reason))));
    let mut active: Vec<_> = tally.active.iter().collect();
    active.sort_by_key(|job| std::cmp::Reverse((job.is_running, job.idle_seconds)));
    section(
        &mut lines,
        "Active, the longest idle first",
        active.into_iter().map(describe_job).collect(),
    );
    section(
        &mut lines,
        "Failed",
        tally
            .failures
            .iter()
            .map(|failure| format!("{}: {}", failure.job, gist(&failure.reason)))
            .collect(),
    );
    section(&mut lines, "Latest decisions", decisions.iter().map(describe_decision).collect());
    lines.join("\n")
}

fn section(lines: &mut Vec<String>, title: &str, items: Vec<String>) {
    if !items.is_empty() {
        lines.push(format!("\n{title}"));
        lines.extend(items.iter().take(LISTED).map(|item| format!("  {item}")));
        lines
            .extend((items.len() > LISTED).then(|| format!("  and {} more", items.len() - LISTED)));
    }
}

fn gist(text: &str) -> String {
    let line = text::one_line(text);
    let head = text::head(&line, 160);
    format!("{head}{}", if head.len() < line.len() { "…" } else { "" })
}

fn describe_job(job: &Active) -> String {
    let state = match job.is_running {
        true => format!("running {}, idle {}", seconds(job.seconds), seconds(job.idle_seconds)),
        false => format!("assigned {} ago", seconds(job.seconds)),
    };
    let node = job.node.as_ref().map(|node| format!(", on {node}")).unwrap_or_default();
    let attempt =
        if job.attempt > 1 { format!(", attempt {}", job.attempt) } else { String::new() };
    format!("{}: {state}{node}{attempt}", job.job)
}

fn describe_decision(decision: &Decision) -> String {
    let plain = |(name, value): (&String, &Value)| match value {
        Value::String(text) => Some(format!("{name} {}", gist(text))),
        Value::Number(number) => Some(format!("{name} {number}")),
        _ => serde_json::from_value::<Spend>(value.clone()).ok().map(|spend| spend.to_string()),
    };
    let evidence: Vec<_> = decision.evidence.iter().filter_map(plain).collect();
    let evidence = if evidence.is_empty() {
        String::new()
    } else {
        format!("\n      evidence: {}", evidence.join("; "))
    };
    let subject = format!(
        "{} {}",
        decision.kind.replace('_', " "),
        decision.job.as_deref().unwrap_or_default()
    );
    format!(
        "{}  {}\n      {}{evidence}",
        clock(decision.at),
        subject.trim_end(),
        gist(&decision.reason)
    )
}
