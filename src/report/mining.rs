//! What mining has come to, in words and as JSON.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::base::text;
use crate::mining::reason::Reason;
use crate::study::mine::Mined;

/// The table of what was dropped and why. `dir` is the folder of tasks, as it is to be shown.
pub fn words(mined: &Mined, dir: &str) -> String {
    let (counts, tasks) = (mined.record.counts(), mined.record.tasks().len());
    let rows = counts.iter().sorted_by_key(|(_, count)| std::cmp::Reverse(**count));
    let rows = rows.map(|(reason, count)| format!("{count:>6}  dropped: {reason}"));
    let head = format!("{:>6}  candidates from {}", mined.record.candidates.len(), mined.source);
    let end = format!(
        "{tasks:>6}  tasks in `{dir}/{}`, of which {} new",
        mined.source,
        mined.added.len()
    );
    let mut lines = Vec::from_iter([head].into_iter().chain(rows).chain([end]));
    lines.extend(mined.given_up.iter().map(|why| format!("Mining ended early: {why}.")));
    // One example shows what to mend, where more are lost to the set-up or to faults than became tasks.
    for reason in [Reason::SetupFails, Reason::TestsFail, Reason::Fault] {
        let is_grave =
            reason == Reason::Fault || counts.get(&reason).is_some_and(|count| *count > tasks);
        let example =
            mined.record.dropped().find(|(_, dropped)| is_grave && dropped.reason == reason);
        lines.extend(example.map(|(candidate, dropped)| {
            format!("\n{:.7} {reason}:\n{}", candidate.id, text::tail(&dropped.detail, 1_000))
        }));
    }
    lines.join("\n")
}

pub fn as_json(mined: &Mined) -> Value {
    json!({
        "source": mined.source,
        "tasks": Vec::from_iter(mined.record.tasks().into_values().sorted()),
        "added": mined.added,
        "candidates": mined.record.candidates.len(),
        "dropped": mined.record.counts(),
        "flaky": mined.record.flaky,
        "seconds": mined.seconds,
    })
}
