//! What the demo shows: the scores before and after, the edit between them, and its page.

use super::page::Page;
use super::stored_run::Run;
use super::totals::Report;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::{Layout, Mode};
use crate::formats::harness::Tree;
use crate::judge::Raw;
use crate::method::records::Selection;
use crate::study::Verdict;
use crate::study::judging::rows::{BaseRow, Row};

pub fn before_and_after(
    before: &[BaseRow],
    after: &[Row],
    answer: Option<&Selection>,
    base: &Tree,
    layout: &Layout,
) -> Result<String> {
    let cell = |raw: Option<&Raw>, score: Option<f64>| match raw.zip(score) {
        Some((raw, score)) => {
            format!("{} ({})", raw.reason, if score == 1.0 { "pass" } else { "FAIL" })
        }
        None => "unscored".to_owned(),
    };
    let mut text = format!("\n{:<10}{:<12}{:<22}{}\n", "task", "mode", "before", "after");
    for row in after {
        let first = before
            .iter()
            .find(|base| base.task == row.task_id)
            .and_then(|base| base.score.as_ref());
        let was = cell(first.map(|score| &score.raw), first.map(|score| score.fraction()));
        text += &format!(
            "{:<10}{:<12}{was:<22}{}\n",
            row.task_id,
            row.mode,
            cell(row.raw.as_ref(), row.frac)
        );
    }
    let percent = |scores: Vec<f64>| {
        format!("{:.2}", 100.0 * scores.iter().sum::<f64>() / scores.len() as f64)
    };
    let before =
        percent(before.iter().filter_map(|row| Some(row.score.as_ref()?.fraction())).collect());
    text += &format!(
        "{:<22}{before:<22}{}\n",
        "score",
        percent(after.iter().filter_map(|row| row.frac).collect())
    );

    if let Some(answer) = answer {
        let adopted = Tree::load(&answer.harness_dir(layout), base.surface)?;
        text += &format!(
            "\nThe edit that made the difference:\n\n{}",
            base.diff("base", &adopted.tree, "adopted")
        );
        text.extend(
            answer
                .experience
                .as_ref()
                .map(|lesson| format!("\nThe lesson for the next task: {}.\n", lesson.lesson)),
        );
    }
    Ok(text)
}

pub const RECORD: &str = "demo.json";

pub fn page(layout: &Layout, modes: &[Mode], settings: &Settings) -> Result<Page> {
    let stored =
        files::read_json::<serde_json::Value>(&layout.root.join(RECORD))?.unwrap_or_default();
    let verdict = serde_json::from_value::<Verdict>(stored["evaluation"].clone()).ok();
    let runs = Vec::from_iter(Run::load(layout.clone())?.map(|run| (run, None)));
    let mut report = Report::default();
    report.add(&runs, modes, settings)?;
    let runs = runs.into_iter().map(|(run, _)| run).collect();
    Ok(verdict.into_iter().fold(Page::new(&layout.root, report, runs, modes)?, Page::with_verdict))
}
