//! What a user typed in a session, as a brief and its corrections.

use std::path::Path;

use itertools::Itertools;

use super::scrubber::Scrubber;
use super::session::{Call, Session};
use crate::base::text::{self, pattern};

const MAX_BRIEF: usize = 50_000;
const MAX_CORRECTION: usize = 2_000;
const MAX_CORRECTIONS: usize = 20;

pattern!(
    SMALL_TALK,
    r"(?i)^(/[\w:-]+(\s.*)?|(\W*\b(y|yes|yep|no|ok(ay)?|sure|thanks?|thank you|great|good|nice|perfect|looks good|lgtm|done|please|go|on|ahead|continue|proceed|do|it|that|now|and|commit|push|hi|hello)\b\W*)+)$"
);

pub struct Requests {
    pub first: String,
    pub corrections: Vec<String>,
    /// Whether the agent had begun to work before the first of them, as after a slash command.
    pub follows_work: bool,
}

impl Requests {
    /// Their text has no secrets, and names the files of `project` from its top.
    pub fn of(session: &Session, project: &Path, scrubber: &Scrubber) -> Option<Self> {
        let top = format!("{}/", project.display());
        let mut meant =
            session.requests.iter().filter(|(text, _)| !SMALL_TALK.is_match(text)).peekable();
        let follows_work = !session.calls[..meant.peek()?.1].iter().all(Call::only_looks);
        let mut clean = meant.map(|(text, _)| scrubber.scrub(text).replace(&top, ""));
        let first = text::head(&clean.next()?, MAX_BRIEF).to_owned();
        let later = clean
            .filter(|text| *text != first)
            .map(|text| text::head(&text, MAX_CORRECTION).to_owned());
        let corrections = later.unique().take(MAX_CORRECTIONS).collect();
        Some(Self { first, corrections, follows_work })
    }

    /// For the judge, who can tell a correction from a new request.
    pub fn as_criteria(&self) -> Option<String> {
        (!self.corrections.is_empty()).then(|| {
            format!(
                "When an agent first did this task, the user went on to say what is listed below. Where that corrects the work, \
                 or says how it should have been done, good work needs no such correction. Pass over what asks for other work.\n\n{}",
                self.list()
            )
        })
    }

    /// For the improver.
    pub fn as_evidence(&self) -> Option<String> {
        let asked = text::one_line(text::head(&self.first, 300));
        (!self.corrections.is_empty())
            .then(|| format!("## After the request: {asked}\n\n{}", self.list()))
    }

    fn list(&self) -> String {
        self.corrections.iter().map(|text| format!("- {}\n", text.replace('\n', "\n  "))).collect()
    }
}
