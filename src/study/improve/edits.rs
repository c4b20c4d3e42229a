//! The record of edits, as the improver is shown it.

use crate::base::text;
use crate::study::climb::{Decision, Round};

const MAX_DIFF: usize = 6_000;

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
        format!(
            "## Edit {number}: {}\n\nMeant to mend: {}.{}\n\nIts author's notes: {}\n\n{}\n",
            round.decision,
            round.cause,
            gate.unwrap_or_default(),
            round.edit,
            text::cut(&round.diff, MAX_DIFF)
        )
    });
    sections.collect()
}
