//! The record of edits, as the improver is shown it.

use crate::base::text;
use crate::study::climb::{Decision, Round};

const MAX_DIFF: usize = 6_000;
const INTRODUCTION: &str = "Each section has one round's result. An edit of that round which is not named here was not ruled out.";

/// Empty if no round has brought an edit. It has scores only if it `shows_scores`.
pub fn page(rounds: &[Round], shows_scores: bool) -> String {
    let edited =
        rounds.iter().filter(|round| !round.diff.is_empty() && round.decision != Decision::Fault);
    let sections = (1..).zip(edited).map(|(number, round)| {
        let gate = round.gate.filter(|_| shows_scores).map(|gate| {
            format!(
                " On {}, it scored {:.0} against {:.0}.",
                text::count(gate.tasks, "other task"),
                gate.candidate,
                gate.best
            )
        });
        let others = round
            .also_failed
            .iter()
            .map(|notes| format!("Another edit for this cause did not mend its task: {notes}\n\n"));
        format!(
            "## Edit {number}: {}\n\nMeant to mend: {}.{}\n\nIts author's notes: {}\n\n{}\n{}",
            round.decision,
            round.cause,
            gate.unwrap_or_default(),
            round.edit,
            text::cut(&round.diff, MAX_DIFF),
            String::from_iter(others)
        )
    });
    let sections = String::from_iter(sections);
    if sections.is_empty() { sections } else { format!("{INTRODUCTION}\n\n{sections}") }
}
