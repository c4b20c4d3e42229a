//! Why `improve` has made no harness.

use itertools::Itertools;

use crate::base::text;
use crate::study::claim::Goal;
use crate::study::climb::{Climb, Decision, Ending};
use crate::study::verdict::Cause;

/// `is_scored` says whether every task has a check or a judge.
pub fn why(climb: &Climb, is_scored: bool, goal: Goal) -> (Cause, String) {
    let rounds =
        Vec::from_iter(climb.rounds.iter().filter(|round| round.decision != Decision::Fault));
    match climb.ending {
        _ if climb.best != climb.seed => {
            (Cause::NoGain, "edits passed the gate, but on fresh rollouts the result did no better than the seed".to_owned())
        }
        _ if rounds.is_empty() && !climb.faults.is_empty() => {
            let tasks = text::count(climb.faults.len(), "task");
            (Cause::Faults, format!("there is nothing to learn from yet, and {tasks} could not be run, scored or edited for"))
        }
        Some(Ending::NoFailures) if rounds.is_empty() && is_scored => {
            (Cause::NoRoom, "the base leaves no room on these tasks, so no round was begun".to_owned())
        }
        Some(Ending::NoFailures) if rounds.is_empty() => (
            Cause::NoRoom,
            "where no check scored the base, it gave the same answer twice, so no round was begun. \
             To learn whether those answers are right, add checks or set HARNESS2_JUDGE_MODEL"
                .to_owned(),
        ),
        _ if rounds.is_empty() => (Cause::Cap, "the limits left too little for a round".to_owned()),
        _ if goal == Goal::Cost => (Cause::NoGain, "no cheaper harness did as well as the seed".to_owned()),
        _ => {
            let of_round = |decision: Decision| match decision {
                Decision::Leaked => (Cause::LeakGuard, "the leak guard stopped the edit"),
                Decision::Invalid => (Cause::InvalidEdit, "the improver brought no valid edit"),
                Decision::NoEdit => (Cause::NoEdit, "the improver proposed no edit"),
                _ => (Cause::NoGain, "no edit beat the base"),
            };
            let kinds = rounds.into_iter().map(|round| (of_round(round.decision), round)).sorted_by_key(|(kind, _)| *kind);
            let kinds = kinds.dedup_by_with_count(|a, b| a.0 == b.0).sorted_by_key(|(count, _)| std::cmp::Reverse(*count));
            let parts = Vec::from_iter(kinds.map(|(count, ((cause, what), first))| {
                let is_flaw = matches!(cause, Cause::LeakGuard | Cause::InvalidEdit);
                let detail = is_flaw.then(|| format!(" ({})", text::one_line(&first.edit)));
                (cause, format!("in {} {what}{}", text::count(count, "round"), detail.unwrap_or_default()))
            }));
            (parts[0].0, parts.iter().map(|(_, words)| words).join("; "))
        }
    }
}
