//! The verdict in a sentence, and what it does and does not speak of.

use serde::Serialize;
use serde_json::Value;

use crate::json::string;
use crate::report::{Report, Run};
use crate::stats::{LEAST_DIFFERING, Verdict};
use crate::text::count;

#[derive(Serialize)]
pub struct Headline {
    /// `better`, `worse`, `unclear` or `none`.
    verdict: String,
    sentence: String,
    scope: String,
}

pub fn of(report: &Report, run: Option<&Run>, evaluation: Option<&Value>) -> Headline {
    let without = |verdict: &str, sentence: String| Headline {
        verdict: verdict.to_owned(),
        sentence,
        scope: String::new(),
    };
    match (evaluation, run) {
        (Some(record), _) if record["harness"].is_null() => {
            without("unclear", format!("No new harness: {}.", string(&record["stopped"])))
        }
        (Some(record), _) => {
            let (noun, scope) = match record["held_out"] == true {
                true => ("held-out task", "Neither harness was made from these tasks."),
                false => ("task", "These tasks are not held out: a harness was made from them."),
            };
            let blind = (record["compared_blind"].as_u64() > Some(0))
                .then_some(" Some had neither check nor judge, and were compared blind.");
            let scores = [&record["harness"]["score"], &record["against"]["score"]];
            compared(
                record,
                scores,
                ["The harness", string(&record["against"]["name"])],
                noun,
                &format!(
                    "{scope}{} Under test: {}",
                    blind.unwrap_or_default(),
                    string(&record["harness"]["name"])
                ),
            )
        }
        (None, Some(run)) => {
            let (identity, line) = (
                &run.config.identity,
                report.lines.iter().find(|line| line.k == run.config.identity.k),
            );
            match line.map(|line| (line, line.figures.against_base.as_ref())) {
                Some((line, Some(comparison))) => {
                    let figures = serde_json::json!(comparison);
                    let tries = match line
                        .figures
                        .against_control
                        .as_ref()
                        .map(|control| control.paired.verdict)
                    {
                        None => "The base had one try, and the method several.",
                        Some(Verdict::Better) => "It beat the control, which had as many tries.",
                        Some(Verdict::Worse) => "It lost to the control, which had as many tries.",
                        Some(Verdict::Unclear) => {
                            "It is not shown to beat the control, which had as many tries."
                        }
                    };
                    let scope = format!(
                        "{tries} This is {} mode at k={}, on the very tasks that were refined. It says nothing of other tasks.",
                        line.mode, line.k
                    );
                    compared(
                        &figures,
                        [&figures["refined"], &figures["base"]],
                        ["Refining", "the base"],
                        "task",
                        &scope,
                    )
                }
                Some((line, None)) if line.figures.checks_seen > 0 => without(
                    "none",
                    "No gain is claimed, since the checks were used in refining.".to_owned(),
                ),
                Some((line, None)) if line.figures.graded == 0 => Headline {
                    scope: format!("harness2 judge {} says why.", identity.flags()),
                    ..without("none", "No verdict: no answer could be graded.".to_owned())
                },
                _ if run.summaries.is_empty() => {
                    without("none", "No task has finished yet.".to_owned())
                }
                judged => Headline {
                    scope: format!(
                        "Run harness2 judge {}{}",
                        identity.flags(),
                        if judged.is_some() { " --bases" } else { ", and again with --bases." }
                    ),
                    ..without(
                        "none",
                        format!(
                            "No verdict yet: the {} not been judged.",
                            if judged.is_some() { "base has" } else { "answers have" }
                        ),
                    )
                },
            }
        }
        (None, None) => {
            without("none", "There is no verdict here. The queue shows the work.".to_owned())
        }
    }
}

/// `paired` has the fields of a comparison. In `scores` and `names`, what is under test comes first.
fn compared(
    paired: &Value,
    scores: [&Value; 2],
    [ours, theirs]: [&str; 2],
    noun: &str,
    scope: &str,
) -> Headline {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let (verdict, [our_score, their_score]) = (string(&paired["verdict"]), scores.map(number));
    let finding = match verdict {
        "better" => format!("did better than {theirs}"),
        "worse" => format!("did worse than {theirs}"),
        _ => format!("is not shown to differ from {theirs}"),
    };
    let (tasks, [low, high]) = (
        count(number(&paired["tasks"]) as usize, noun),
        [0, 1].map(|end| number(&paired["interval"][end])),
    );
    let is_too_few = number(&paired["wins"]) + number(&paired["losses"]) < LEAST_DIFFERING as f64;
    let too_few = if is_too_few {
        format!(" A verdict takes at least {LEAST_DIFFERING} tasks that differ.")
    } else {
        String::new()
    };
    Headline {
        verdict: verdict.to_owned(),
        sentence: format!("{ours} {finding} on {tasks}: {our_score:.1} against {their_score:.1}."),
        scope: format!(
            "The difference is {:+.1} points, with a 95% interval of {low:+.1} to {high:+.1}.{too_few} {scope}",
            number(&paired["difference"])
        ),
    }
}
