//! Briefs that no model writes.

use itertools::Itertools;

use super::fairness::Fairness;
use super::reason::{Dropped, Reason};
use crate::base::text::pattern;

const MAX_LISTED_TESTS: usize = 10;

pattern!(
    BOOKKEEPING,
    r"(?i)^(Merge (pull request|branch) |[\w-]+-by: |Change-Id: |\(cherry picked from|See merge request )"
);
pattern!(
    SAYS_NOTHING,
    r"(?i)^\W*((wip|fix\w*|updat\w+|add\w*|more|some|small|minor|the|a|and|bugs?|tests?|changes?|stuff|clean ?up|misc|typo|\d+)\W*)*$"
);

/// A commit's message without the lines that give something away, and with the names that it lacks.
pub fn of_commit(message: &str, fairness: &Fairness) -> Result<String, Dropped> {
    let is_fair = |line: &&str| !BOOKKEEPING.is_match(line) && fairness.leaks(line).is_empty();
    let kept = message.lines().map(str::trim_end).filter(is_fair).join("\n");
    let paragraphs = kept.split("\n\n").map(str::trim).filter(|it| !it.is_empty());
    let mut brief = paragraphs.unique().join("\n\n");
    if SAYS_NOTHING.is_match(&brief) {
        return Err(Reason::NoMessage.into());
    }
    let missing = fairness.missing_names(&brief).iter().map(|name| format!("`{name}`")).join(", ");
    if !missing.is_empty() {
        brief += &format!("\n\nUse these new names, exactly as written: {missing}.");
    }
    match fairness.problems(&brief).as_slice() {
        [] => Ok(brief),
        problems => Err(Reason::UnfairBrief.because(problems.join("\n"))),
    }
}

/// A report of a planted bug. The tests that catch it are the repository's own, which the agent has anyway.
pub fn of_bug(failing: &[String]) -> String {
    let listed = failing.iter().take(MAX_LISTED_TESTS).map(|name| format!("- `{name}`")).join("\n");
    format!(
        "A bug has got into this project, and its tests no longer pass. Find the cause and mend it, without changing the tests.\n\n\
         What fails:\n\n{listed}"
    )
}
