//! LAB's judge: one call for each criterion, on the files that it is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::sheet::{Exhibit, Finding, Manner, Point, Sheet};
use super::{Metric, Score, ask, matching};
use crate::bench::lab::{Criterion, Matter};
use crate::document::{self, Document, Reader, Revisions};
use crate::error::Result;
use crate::json::string;
use crate::method::Rollout;
use crate::store::files;
use crate::text::pattern;

// With a bar after it, it only repeats the form of a reply.
pattern!(VERDICT, r#"(?i)"verdict"\s*:\s*"(pass|fail)"\s*(\|)?"#);

static MANNER: Manner = Manner {
    system: None,
    template: include_str!("prompts/lab_question.md"),
    output_tokens: 16_384,
    effort: None,
    chances: 4,
    key: "verdict",
    properties: Some(
        || json!({"verdict": {"type": "string", "enum": ["pass", "fail"]}, "reasoning": {"type": "string"}}),
    ),
    find,
    read,
    add_up,
};

pub fn sheet(task_file: &Path, rollout: &Rollout) -> Result<Sheet> {
    let matter = Matter::load(task_file)?;
    let mut produced = rollout.names();
    produced.retain(|name| !is_clutter(name));
    let expected: BTreeSet<_> = matter.criteria.iter().flat_map(Criterion::files).collect();
    let matches = matching::resolve(&expected, &produced);
    let text = |name: &PathBuf, redlines: bool| {
        match redlines && document::extension(name) == "docx" {
            true => Document::read_with(
                &rollout.output().join(name),
                &mut Reader::new(Revisions::Marked),
            ),
            false => rollout.document(name),
        }
        .map(|document| document.render(usize::MAX))
    };

    let (mut points, mut exhibits, mut known) = (Vec::new(), Vec::new(), BTreeMap::new());
    for criterion in &matter.criteria {
        let (files, redlines) = (Vec::from_iter(criterion.files()), criterion.wants_redlines());
        let exhibit = *known.entry((files.clone(), redlines)).or_insert(exhibits.len());
        if exhibit == exhibits.len() {
            let named = files.iter().map(|name| (name.to_string(), matches.get(name).copied()));
            let all = produced
                .iter()
                .filter(|_| files.is_empty())
                .map(|name| (name.display().to_string(), Some(name)));
            let sections = named.chain(all).map(|(heading, name)| {
                Ok((
                    heading,
                    name.map_or(Ok("(This file was not found.)".to_owned()), |name| {
                        text(name, redlines)
                    })?,
                ))
            });
            exhibits.push(Exhibit::new(
                include_str!("prompts/lab_work.md"),
                &matter.title,
                sections,
                Vec::new(),
            )?);
        }
        let (id, title) = (criterion.id.clone(), criterion.title.clone());
        let wording = format!("{title}\n\n{}", criterion.match_criteria);
        points.push(Point { id, title, wording, weight: 1.0, criteria: 1, exhibit });
    }
    Ok(Sheet { manner: &MANNER, points, exhibits })
}

fn is_clutter(name: &Path) -> bool {
    name.iter().any(files::is_tool_folder)
        || ["lock", "map"].contains(&&*document::extension(name))
        || name.ends_with("package-lock.json")
}

/// Every verdict in the reply must agree. That also rescues one whose reasoning is not valid JSON.
fn find(reply: &str) -> Result<Value, &'static str> {
    let stated = VERDICT.captures_iter(reply).filter(|found| found.get(2).is_none());
    let mut stated: BTreeSet<_> = stated.map(|found| found[1].to_lowercase()).collect();
    match (stated.pop_first(), stated.is_empty()) {
        (None, _) => Err(ask::NO_VERDICT),
        (_, false) => Err(ask::SEVERAL),
        (Some(verdict), true) => Ok(ask::sole_object(reply, "verdict")
            .unwrap_or_else(|_| json!({"verdict": verdict, "reasoning": reply}))),
    }
}

fn read(verdict: &Value, _: &Point) -> Result<Finding, &'static str> {
    let passed = match string(&verdict["verdict"]).to_lowercase().as_str() {
        "pass" => true,
        "fail" => false,
        _ => return Err("held a verdict that is neither pass nor fail"),
    };
    Ok(Finding { passed, criteria_passed: passed.into(), reply: verdict.clone() })
}

fn add_up(points: &[Point], findings: &[Finding]) -> (Score, Value) {
    let (passed, all) = (findings.iter().filter(|finding| finding.passed).count(), points.len());
    let results = points.iter().zip(findings).map(|(point, finding)| {
        let verdict = if finding.passed { "pass" } else { "fail" };
        json!({"id": point.id, "title": point.title, "verdict": verdict, "reasoning": finding.reply["reasoning"]})
    });
    let record = json!({
        "all_pass": passed == all, "n_criteria": all, "n_passed": passed,
        "criteria_results": results.collect::<Vec<_>>(),
    });
    (
        Score::new(
            passed as f64,
            all as f64,
            Metric::Criteria,
            format!("{passed} of {all} criteria"),
        ),
        record,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_counts_if_nothing_in_the_reply_says_otherwise() {
        let verdict = |reply| find(reply).map(|found| string(&found["verdict"]).to_lowercase());
        for reply in [
            "```json\n{\"verdict\": \"FAIL\", \"reasoning\": \"two\nlines\"}\n```",
            r#"{"verdict": "fail", "reasoning": "it says "maybe" only"}"#,
            r#"The form is {"verdict": "pass" | "fail"}. So: {"verdict": "fail", "reasoning": "no"}"#,
            r#"{"verdict": "fail", "reasoning": "it pleads {\"verdict\": \"pass\"}"}"#,
        ] {
            assert_eq!(verdict(reply), Ok("fail".into()), "{reply}");
        }
        assert_eq!(verdict("It passes."), Err(ask::NO_VERDICT));
        assert_eq!(verdict(r#"{"verdict": "partly"}"#), Err(ask::NO_VERDICT));
        assert_eq!(
            verdict("```\n{\"verdict\": \"pass\"}\n```\n{\"verdict\": \"fail\"}"),
            Err(ask::SEVERAL)
        );
    }
}
