//! What the page says first, where a run has no verdict on held-out tasks.

use super::progress::Unfinished;
use crate::base::stats::Conclusion;
use crate::report::Run;
use crate::report::totals::Report;
use crate::report::verdict::Statement;

pub fn of_run(report: &Report, run: Option<&Run>, unfinished: Option<&Unfinished>) -> Statement {
    let saying = |sentence: &str, scope: String| Statement {
        sentence: sentence.to_owned(),
        scope,
        ..Statement::default()
    };
    let not_yet = unfinished.map(|work| match work.is_running() {
        true => saying("No verdict yet: the work is under way.", String::new()),
        false => saying("No verdict yet: the work has not been finished.", String::new()),
    });
    let Some(run) = run else {
        return not_yet.unwrap_or_else(|| saying("This work has no verdict.", String::new()));
    };
    let judge = format!("harness2 judge {}", run.config.identity.flags());
    let line = report.lines.iter().find(|line| line.k == run.config.identity.k);
    match line.map(|line| (line, &line.figures.against_base)) {
        Some((line, Some(comparison))) => {
            let tries =
                match line.figures.against_control.as_ref().map(|control| control.paired.verdict) {
                    None => "The base had one try, and the method several.",
                    Some(Conclusion::Better) => "It beat the control, which had as many tries.",
                    Some(Conclusion::Worse) => "It lost to the control, which had as many tries.",
                    Some(Conclusion::Unclear) => {
                        "It is not shown to beat the control, which had as many tries."
                    }
                };
            let scope = format!(
                "{tries} This is {} mode at k={}, on the very tasks that were refined. It says nothing of other tasks.",
                line.mode, line.k
            );
            Statement {
                scope,
                ..Statement::of_comparison(comparison, ["Refining", "the base"], "task")
            }
        }
        Some((line, None)) if line.figures.checks_seen > 0 => {
            saying("No gain is claimed, since the checks were used in refining.", String::new())
        }
        Some((line, None)) if line.figures.graded == 0 => {
            saying("No verdict: no answer could be graded.", format!("{judge} says why."))
        }
        _ if not_yet.is_some() => not_yet.unwrap_or_default(),
        _ if run.summaries.is_empty() => saying("No task has finished yet.", String::new()),
        Some(_) => {
            saying("No verdict yet: the base has not been judged.", format!("Run {judge} --bases"))
        }
        None => saying(
            "No verdict yet: the answers have not been judged.",
            format!("Run {judge}, and again with --bases."),
        ),
    }
}
