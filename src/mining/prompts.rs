//! What the model that writes a brief is told, and the one that reviews it.

use serde::Serialize;

use super::change::{Change, Edit};
use crate::base::error::Result;
use crate::base::text::{self, pattern};
use crate::judge::{fence, fill};

const MAX_DIFF: usize = 40_000;
const MAX_LISTED: usize = 30;

pattern!(BRIEF, r"(?s).*<brief>(.*)</brief>");
pattern!(REFUSAL, r"(?s)<unfair>(.*?)</unfair>");
pattern!(PROBLEM, r"(?s)<problem>(.*?)</problem>");

/// All that is known of a candidate.
#[derive(Clone, Default, Serialize)]
pub struct Material {
    pub is_planted: bool,
    pub message: String,
    pub fix: String,
    pub tests: String,
    pub failing: Vec<String>,
    /// How many more tests fail.
    pub unlisted: usize,
    /// What the tests print without the fix.
    pub output: String,
    pub needed: Vec<String>,
    /// The draft to review, or the one that was sent back.
    pub brief: String,
    pub problems: Vec<String>,
}

impl Material {
    pub fn of(change: &Change, failing: &[String], output: &str) -> Self {
        let [fix, tests] = [&change.fix, &change.tests]
            .map(|edits| text::cut(&String::from_iter(edits.iter().map(Edit::diff)), MAX_DIFF));
        // After an error of the build all tests fail, and those of the change tell most.
        let is_own = |name: &&String| {
            let last = name.split('[').next().and_then(|it| it.rsplit([':', '/', '>']).next());
            tests.contains(last.unwrap_or_default().trim())
        };
        let (own, others): (Vec<_>, Vec<_>) = failing.iter().partition(is_own);
        let unlisted = failing.len().saturating_sub(MAX_LISTED);
        let failing = own.into_iter().chain(others).take(MAX_LISTED).cloned().collect();
        Self { fix, tests, failing, unlisted, output: output.to_owned(), ..Self::default() }
    }

    pub fn for_writer(&self) -> Result<String> {
        self.render(include_str!("prompts/write.md"))
    }

    pub fn for_reviewer(&self) -> Result<String> {
        self.render(include_str!("prompts/review.md"))
    }

    fn render(&self, part: &str) -> Result<String> {
        let mut values = serde_json::json!(self);
        values["fence"] =
            fence(&[&self.message, &self.fix, &self.tests, &self.output, &self.brief]).into();
        fill(
            &part.replace("{{ material }}", include_str!("prompts/_material.md").trim_end()),
            &values,
        )
    }
}

pub fn brief_in(reply: &str) -> String {
    BRIEF
        .captures(reply)
        .map_or(reply, |found| found.get(1).map_or("", |it| it.as_str()))
        .trim()
        .to_owned()
}

/// Why the writer holds that the change has no fair brief, if it does.
pub fn refusal_in(reply: &str) -> Option<String> {
    Some(REFUSAL.captures(reply).filter(|_| !BRIEF.is_match(reply))?[1].trim().to_owned())
}

pub fn problems_in(reply: &str) -> Vec<String> {
    let problems = PROBLEM.captures_iter(reply).map(|found| found[1].trim().to_owned());
    problems.filter(|problem| !problem.is_empty()).collect()
}
