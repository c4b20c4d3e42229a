//! What may make a figure of the report mislead.

use std::collections::BTreeSet;

use super::line::{Line, measurements};
use super::stored_run::{Run, TaskScores};
use crate::base::store::layout::Mode;
use crate::base::text::count;
use crate::method::config::Config;
use crate::method::records::Refinement;

const MIXED_BATCHES: &str = "these scores were made with different --judge-batch, and do not \
    compare; judge the answers and the bases with one";
const MIXED_SEEDS: &str =
    "these tasks did not all start from the same harness; run all of them with the present one";
const NO_SANDBOX: &str = "ran without a sandbox, and could have read the checks";
const OWN_JUDGE: &str = "the judge is the model that did the work, and may favour its own";
const NO_RIVAL: &str =
    "no task has a score in both runs to compare; the other is not judged, or used its checks";

pub fn of_run(run: &Run) -> Vec<String> {
    let rollouts = run.summaries.iter().flat_map(|summary| summary.rollouts(&Mode::BOTH));
    let unconfined = rollouts.filter(|rollout| !rollout.confined).count();
    let seeds: BTreeSet<_> =
        run.summaries.iter().map(|summary| &summary.base_fingerprint).collect();
    let chosen: BTreeSet<_> = run.config.chosen.tasks.iter().map(|(_, task)| task).collect();
    let others = run.summaries.iter().filter(|summary| !chosen.contains(&summary.task_id)).count();
    let warnings = [
        (unconfined > 0, format!("{} {NO_SANDBOX}", count(unconfined, "rollout"))),
        (seeds.len() > 1, MIXED_SEEDS.to_owned()),
        (
            others > 0,
            format!(
                "the figures include {} that the latest command did not choose",
                count(others, "task")
            ),
        ),
    ];
    raised(warnings, &format!("k={}", run.config.identity.k))
}

/// The remarks that the terminal prints among a line's figures, and the page as warnings.
pub fn for_page(line: &Line) -> Vec<String> {
    let answers = |number, what| (number > 0, format!("{} {what}", count(number, "answer")));
    let batch = line.judge_batch.unwrap_or_default();
    let remarks = [
        answers(line.figures.ungraded, "without a grade, left out of the score"),
        answers(line.delivered_nothing, "delivered nothing"),
        answers(line.timed_out, "ran out of time"),
        (batch > 0, format!("--judge-batch {batch} is not the official measure")),
    ];
    raised(remarks, &format!("{} k={}", line.mode, line.k))
}

fn raised(warnings: impl IntoIterator<Item = (bool, String)>, subject: &str) -> Vec<String> {
    let raised = warnings.into_iter().filter(|(applies, _)| *applies);
    raised.map(|(_, warning)| format!("{subject}: {warning}")).collect()
}

pub fn of_line(
    line: &Line,
    scored: &[TaskScores],
    config: &Config,
    has_rival: bool,
) -> Vec<String> {
    let metrics: BTreeSet<_> = measurements(scored).filter_map(|raw| raw.metric).collect();
    let metrics: Vec<_> = metrics.into_iter().map(|metric| metric.in_words()).collect();
    let judged = || measurements(scored).filter(|raw| raw.judge.is_some());
    let batches: BTreeSet<_> = judged().map(|raw| raw.judge_batch).collect();
    let judges: BTreeSet<_> = judged().filter_map(|raw| raw.judge.as_deref()).collect();
    let picks = line.picks.finals + line.picks.candidates + line.picks.bases;
    let refined = line.harnesses.get(&Refinement::Refined).copied().unwrap_or(0);
    let unjudged = scored.iter().filter(|scored| scored.is_unjudged).count();
    let unpaired = scored
        .iter()
        .filter(|scored| !scored.refined.answers.is_empty() && scored.base.answers.is_empty())
        .count();
    let (figures, has) = (&line.figures, if unjudged == 1 { "has" } else { "have" });
    let judge = &line.judge_command;
    let may_compare = figures.checks_seen == 0;
    let has_control = scored.iter().any(|scored| scored.summary.control.is_some());
    let warnings = [
        (
            unjudged > 0,
            format!("{} {has} not been judged; run `{judge}`", count(unjudged, "answer")),
        ),
        (
            unpaired > 0 && figures.against_base.is_some(),
            format!(
                "the comparison leaves out {} whose base has no score; run `{judge} --bases`",
                count(unpaired, "answer")
            ),
        ),
        (
            line.fell_back_stages > 0,
            format!(
                "{} fell back; each task's summary.json says why",
                count(line.fell_back_stages, "stage")
            ),
        ),
        (metrics.len() > 1, format!("the score mixes {}", metrics.join(" with "))),
        (batches.len() > 1, MIXED_BATCHES.to_owned()),
        (judges.len() > 1, "these scores are from different judges, and do not compare".to_owned()),
        (judges.contains(config.models.executor.as_str()), OWN_JUDGE.to_owned()),
        (has_rival && may_compare && figures.against_variant.is_none(), NO_RIVAL.to_owned()),
        (
            has_control && may_compare && figures.against_control.is_none(),
            format!("the control has no score; run `{judge} --bases`"),
        ),
        (
            picks > 0 && refined * 5 <= picks,
            format!(
                "{} of {picks} answers came from the base harness, so the score says little about refining",
                picks.saturating_sub(refined)
            ),
        ),
    ];
    raised(warnings, &format!("{} k={}", line.mode, line.k))
}
