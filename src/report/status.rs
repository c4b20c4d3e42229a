//! The status of a command, in words.

use std::time::Duration;

use serde_json::Value;

use crate::base::text;
use crate::gateway::model::{Spend, dollars};
use crate::runtime::Decision;
use crate::runtime::status::{Active, Snapshot, State};

const LISTED: usize = 12;

fn seconds(count: u64) -> String {
    text::duration(Duration::from_secs(count))
}

fn clock(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %H:%M:%S").to_string()
}

pub fn render(snapshot: &Snapshot, dir: &str, decisions: &[Decision]) -> String {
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
    let caps: String = caps.map(|cap| format!("; {whose}cap {cap}")).collect();
    let step = snapshot.step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default();
    let left = tally.seconds_left.map(|left| format!(", about {} left", seconds(left)));
    let mut lines = vec![
        text::one_line(&snapshot.command),
        format!("{state}. Records: {dir}"),
        match tally.is_open_ended {
            true => format!("{step}{} done", text::count(jobs.done, "job")),
            false => format!("{step}{}% done{}", tally.percent_done, left.unwrap_or_default()),
        },
        format!(
            "Jobs: {} pending, {} assigned, {} in progress, {} done, {} blocked, {} failed",
            jobs.pending, jobs.assigned, jobs.in_progress, jobs.done, jobs.blocked, jobs.failed
        ),
        format!("Spent: {}{caps}", snapshot.spend),
    ];
    lines.extend(snapshot.stopped.as_ref().map(|reason| format!("Stopped: {}", gist(reason))));
    let mut active: Vec<_> = tally.active.iter().collect();
    active.sort_by_key(|job| std::cmp::Reverse((job.is_running, job.idle_seconds)));
    section(&mut lines, "Active, the longest idle first", active.into_iter().map(describe_job));
    let failures = tally.failures.iter();
    section(&mut lines, "Failed", failures.map(|it| format!("{}: {}", it.job, gist(&it.reason))));
    section(&mut lines, "Latest decisions", decisions.iter().map(describe_decision));
    lines.join("\n")
}

fn section(lines: &mut Vec<String>, title: &str, items: impl Iterator<Item = String>) {
    let items = Vec::from_iter(items);
    if !items.is_empty() {
        lines.push(format!("\n{title}"));
        lines.extend(items.iter().take(LISTED).map(|item| format!("  {item}")));
        lines
            .extend((items.len() > LISTED).then(|| format!("  and {} more", items.len() - LISTED)));
    }
}

fn gist(text: &str) -> String {
    text::gist(text, 160)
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
    let evidence: Vec<_> = decision
        .evidence
        .iter()
        .filter(|(name, _)| *name != "priority")
        .filter_map(plain)
        .collect();
    let evidence = if evidence.is_empty() {
        String::new()
    } else {
        format!("\n      evidence: {}", evidence.join("; "))
    };
    let job = decision.job.as_deref().unwrap_or_default();
    let subject = format!("{} {job}", decision.kind.replace('_', " "));
    let reason = gist(&decision.reason);
    format!("{}  {}\n      {reason}{evidence}", clock(decision.at), subject.trim_end())
}
