//! A verdict as Markdown: the file beside its record, and the comment for a pull request.

use super::verdict::Statement;
use crate::base::text;
use crate::study::Verdict;

/// GitHub takes comments of up to 65,536 characters.
const MAX_DIFF: usize = 20_000;

impl Statement {
    pub fn to_markdown(&self) -> String {
        let figures = self.figures.iter().map(|line| format!("- {}\n", escaped(line)));
        let caveats =
            self.caveats.iter().cloned().chain(self.advice.iter().map(ToString::to_string));
        let caveats = caveats.map(|caveat| format!("\n{}\n", escaped(&caveat)));
        let list: String = figures.chain(caveats).collect();
        format!("### {}\n\n{}\n\n{list}", escaped(&self.sentence), escaped(&self.scope))
    }
}

pub fn comment(verdict: &Verdict) -> String {
    let diff = text::cut(&verdict.diff, MAX_DIFF);
    // A fence that is longer than any in the diff keeps all of it text.
    let fence = "`".repeat(diff.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let change = (!diff.is_empty()).then(|| {
        format!("\n\n<details><summary>The change to the harness</summary>\n\n{fence}diff\n{}\n{fence}\n\n</details>", diff.trim_end())
    });
    let words = Statement::of(verdict).to_markdown();
    format!("{}{}", words.trim_end(), change.unwrap_or_default())
}

/// Keeps the names of tasks and folders from being read as Markdown or HTML.
fn escaped(words: &str) -> String {
    let escape = |c: char| r"\`*_[]<>&#|~@$!".contains(c).then_some('\\').into_iter().chain([c]);
    text::one_line(words).chars().flat_map(escape).collect()
}
