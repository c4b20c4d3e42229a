//! Why `improve` has made no harness.

use itertools::Itertools;

use crate::base::store::layout::Mode;
use crate::base::text;
use crate::method::distill::Distilled;
use crate::method::records::{ModeRecord, Refinement, Summary};
use crate::study::survey::Faults;
use crate::study::verdict::Cause;

pub struct NoHarness(pub Cause, pub String);

impl NoHarness {
    /// `is_scored` says whether every task has a check or a judge.
    pub fn no_room(is_scored: bool) -> Self {
        let reason = if is_scored {
            "the base leaves no room on these tasks, so nothing was refined"
        } else {
            "where no check scored the base, it gave the same answer twice, so nothing was refined. \
             To learn whether those answers are right, add checks or set HARNESS2_JUDGE_MODEL"
        };
        Self(Cause::NoRoom, reason.to_owned())
    }

    /// `how` is what could not be done with the tasks.
    pub fn faults(faults: &Faults, how: &str) -> Self {
        let tasks = text::count(faults.len(), "task");
        Self(
            Cause::Faults,
            format!("there is nothing to learn from yet, and {tasks} could not be {how}"),
        )
    }

    /// For refined tasks of which none adopted an edit. The cap has kept `skipped` more from being refined.
    pub fn no_edit(summaries: &[Summary], skipped: usize) -> Self {
        let records = summaries.iter().filter_map(|summary| summary.modes.get(&Mode::Parallel));
        let causes =
            records.map(cause_of).sorted_by_key(|(cause, _)| *cause).chunk_by(|(cause, _)| *cause);
        let mut parts = Vec::new();
        for (cause, tasks) in &causes {
            let errors = Vec::from_iter(tasks.map(|(_, error)| error));
            let what = match cause {
                Cause::LeakGuard => "the leak guard stopped the edit",
                Cause::InvalidEdit => "the improver brought no valid edit",
                Cause::NoEdit => "the improver proposed no edit",
                _ => "no edit beat the base",
            };
            let detail =
                errors.iter().flatten().next().map(|error| format!(" ({})", text::one_line(error)));
            let words = format!(
                "on {} {what}{}",
                text::count(errors.len(), "task"),
                detail.unwrap_or_default()
            );
            parts.push((errors.len(), cause, words));
        }
        if skipped > 0 {
            parts.push((
                skipped,
                Cause::Cap,
                format!("the cap left {} with room unrefined", text::count(skipped, "task")),
            ));
        }
        parts.sort_by_key(|(tasks, ..)| std::cmp::Reverse(*tasks));
        let cause = parts.first().map_or(Cause::NoGain, |(_, cause, _)| *cause);
        Self(cause, parts.into_iter().map(|(.., words)| words).join("; "))
    }

    /// For a distiller that has left the seed as it was.
    pub fn not_distilled(Distilled { rejection, leaked, .. }: &Distilled) -> Self {
        let (cause, what) = match (leaked, rejection) {
            (true, _) => (Cause::LeakGuard, "the leak guard stopped the distiller's harness"),
            (false, Some(_)) => (Cause::InvalidEdit, "the distiller brought no valid harness"),
            (false, None) => (Cause::NoEdit, "none of the edits was general enough to keep"),
        };
        let detail = rejection
            .as_ref()
            .map(|why| format!(" ({}); the same command asks it again", text::one_line(why)));
        Self(cause, format!("{what}{}", detail.unwrap_or_default()))
    }
}

/// Why a task kept the base, with the error of a stage that shows it.
fn cause_of(record: &ModeRecord) -> (Cause, Option<&String>) {
    let leaked = record.stages.iter().rfind(|stage| stage.leaked);
    match (record.refinement, leaked) {
        (Some(Refinement::FellBack | Refinement::NoEdits), Some(stage)) => {
            (Cause::LeakGuard, stage.error.as_ref())
        }
        (Some(Refinement::NoEdits), None) => (Cause::NoEdit, None),
        (Some(Refinement::FellBack), None) => {
            (Cause::InvalidEdit, record.stages.iter().rev().find_map(|stage| stage.error.as_ref()))
        }
        _ => (Cause::NoGain, None),
    }
}
