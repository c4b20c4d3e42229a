//! The lines that say how each task, step or rollout ended.

use std::fmt::Display;

use itertools::Itertools;

use crate::base::settings::Settings;
use crate::base::store::layout::Mode;
use crate::base::text;
use crate::formats::trajectory::Outcome;
use crate::judge::Score;
use crate::method::records::Summary;
use crate::method::sweep::TaskRecord;
use crate::study::judging::rows::{BaseRow, Row};
use crate::study::single_rollout::ScoredRollout;
use crate::study::sweep::SweepRecord;
use crate::tasks::order::Domain;
use crate::work::{State, StepResult};

pub fn task_line(
    domain: &Domain,
    position: usize,
    record: &TaskRecord,
    summary: &Summary,
    modes: &[Mode],
) -> String {
    let describe = |mode: &Mode| {
        let (answer, mode_record) = (summary.answer(*mode)?, summary.modes.get(mode)?);
        let mut facts = vec![mode_record.refinement?.to_string()];
        if !mode_record.fell_back.is_empty() {
            facts.push(format!("{} fell back", mode_record.fell_back.iter().join(" and ")));
        }
        facts.extend(
            (answer.outcome != Outcome::Finished).then(|| format!("the agent {}", answer.outcome)),
        );
        facts.extend((!answer.delivered).then(|| "nothing delivered".to_owned()));
        facts.extend(answer.experience.as_ref().map(|_| "lesson kept".to_owned()));
        Some(format!("{}: {}", answer.chosen_label, facts.join(", ")))
    };
    let control = summary.control.iter().map(|control| {
        format!("control: {} of {}", control.selection.chosen_label, control.rollouts.len())
    });
    let details: Vec<_> =
        modes.iter().filter_map(describe).chain(control).chain(record.error.clone()).collect();
    let place = format!("[{} {}/{}]", domain.name, position + 1, domain.tasks.len());
    text::one_line(&format!("{place} {} {} ({})", record.status, record.task, details.join("; ")))
}

pub fn step_line(step: &StepResult) -> String {
    let (state, detail) = match step.state {
        State::Done => {
            let files = text::count(step.files.len(), "file");
            ("done", format!("{files} changed, at try {}", step.tries.unwrap_or(1)))
        }
        State::Blocked => ("blocked", step.note.clone()),
        State::Failed => ("failed", step.note.clone()),
        State::Pending => ("pending", step.note.clone()),
    };
    format!("{state:<8} {}: {}", step.id, text::one_line(&detail))
}

/// What to do about a plan whose steps are not all done.
pub fn plan_advice(steps: &[StepResult]) -> &'static str {
    if steps.iter().any(|step| step.state == State::Failed) {
        "The same command takes up the failed steps again."
    } else if steps.iter().any(|step| step.is_in_conflict) {
        "Reword a step whose edits conflict, or have it depend on the other one. --max-retries gives it no more tries."
    } else {
        "The same command runs the failed gates again. For more tries, raise --max-retries or reword the step."
    }
}

pub fn answer_line(row: &Row) -> String {
    let label = row.label.map_or(row.mode.tag().to_owned(), |label| label.to_string());
    score_line(&row.task_id, label, row.score().as_ref(), row.error.as_deref())
}

pub fn base_line(row: &BaseRow) -> String {
    score_line(&row.task, row.label, row.score.as_ref(), row.error.as_deref())
}

fn score_line(
    task: &str,
    label: impl Display,
    score: Option<&Score>,
    error: Option<&str>,
) -> String {
    let reason = error.or(score.map(|score| &*score.raw.reason)).unwrap_or_default();
    let last_line = text::one_line(reason.lines().next_back().unwrap_or_default());
    let score =
        score.map_or("ungraded".to_owned(), |score| format!("{:.0}", 100.0 * score.fraction()));
    format!("{score:>8}  {task} ({label}): {}", text::head(&last_line, 160))
}

pub fn single_rollout(scored: &ScoredRollout, settings: &Settings) -> String {
    let score = scored.score.map_or("no score".to_owned(), |score| format!("score {score:.0}"));
    let outcome = scored.outcome.map(|outcome| format!(". The agent {outcome}"));
    let mut lines = vec![format!("{}: {score}{}.", scored.task, outcome.unwrap_or_default())];
    let why = scored.error.as_ref().or(scored.reason.as_ref());
    let why = why.map_or("It has no check, and HARNESS2_JUDGE_MODEL is not set.", String::as_str);
    lines.extend(why.lines().map(|line| format!("  {line}")));
    lines.push(format!("Spent: {}", scored.bill.total));
    for (name, path) in [("Deliverables", &scored.output), ("Trajectory", &scored.trajectory)] {
        lines.extend(path.as_ref().map(|path| format!("{name}: {}", settings.show(path))));
    }
    lines.join("\n")
}

pub fn sweep_line(record: &SweepRecord) -> String {
    let SweepRecord { done, failed, unfinished, usage, bill, .. } = record;
    let mut line = format!("{done} done, {failed} failed");
    line.extend((*unfinished > 0).then(|| format!(", {unfinished} not finished")));
    line += &format!(". Spent now: {usage}.");
    let has_spent_before = bill.total.tokens.total() > usage.tokens.total();
    line.extend(has_spent_before.then(|| format!(" In all: {}.", bill.total)));
    line
}
