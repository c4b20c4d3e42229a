//! What the page shows of a climb, an audit and mining.

use std::path::Path;

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::base::text;
use crate::report::audit as words;
use crate::study::audit::Audit;
use crate::study::climb::Round;
use crate::study::mine::{Outcome, Record, Source};

const MAX_TEXT: usize = 20_000;
/// The most dropped candidates that are listed for each reason, and the characters of each one's detail.
const EXAMPLES: (usize, usize) = (30, 600);

pub fn rounds(rounds: &[Round]) -> Value {
    let view = |round: &Round| {
        let mut view = json!(Round {
            edit: text::cut(&round.edit, MAX_TEXT),
            diff: text::cut(&round.diff, MAX_TEXT),
            ..round.clone()
        });
        view["words"] = json!(round.decision.to_string());
        view
    };
    rounds.iter().map(view).collect()
}

pub fn audit(audit: &Audit) -> Value {
    let parts = audit.parts.iter().map(|entry| {
        let part = &entry.part;
        json!({
            "kind": part.kind, "name": part.name, "file": part.file, "line": part.line, "tokens": part.tokens,
            "text": text::cut(&part.text, MAX_TEXT), "findings": entry.findings, "words": words::findings(audit, entry),
        })
    });
    json!({"parts": Vec::from_iter(parts), "summary": words::summary(audit), "bill": audit.measured.as_ref().map(|it| &it.bill)})
}

/// What has been made of each source's candidates, in the folder of tasks `dir`.
pub fn mining(dir: &Path) -> Value {
    let of = |source: &Source| {
        let record = Record::load(dir, *source).ok().filter(|it| !it.candidates.is_empty())?;
        let tasks = record.candidates.iter().filter_map(|candidate| match &candidate.outcome {
            Outcome::Task(id) => Some(json!({"id": id, "title": candidate.title})),
            Outcome::Dropped(_) => None,
        });
        let counts =
            record.counts().into_iter().sorted_by_key(|(_, count)| std::cmp::Reverse(*count));
        let dropped = counts.map(|(reason, count)| {
            let own = record.dropped().filter(|(_, dropped)| dropped.reason == reason).take(EXAMPLES.0);
            let examples = own.map(|(it, dropped)| json!({"title": it.title, "detail": text::tail(&dropped.detail, EXAMPLES.1)}));
            json!({"reason": reason.to_string(), "count": count, "examples": Vec::from_iter(examples)})
        });
        Some(
            json!({"source": source, "candidates": record.candidates.len(), "tasks": Vec::from_iter(tasks), "dropped": Vec::from_iter(dropped)}),
        )
    };
    Source::value_variants().iter().filter_map(of).collect()
}
