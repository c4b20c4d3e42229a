//! LAB's judge: one call for each criterion, on the files that it is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::score::{Metric, Score};
use super::sheet::{Excerpt, Finding, JudgeSpec, Point, Sheet};
use super::{ask, matching};
use crate::base::error::Result;
use crate::base::json::string;
use crate::base::store::files;
use crate::base::text::pattern;
use crate::formats::document::{self, Document, Reader, Revisions};
use crate::rollout::Rollout;
use crate::tasks::lab::{Criterion, Matter};

// A verdict followed by `|` only quotes the requested format, and does not count.
pattern!(VERDICT, r#"(?i)"verdict"\s*:\s*"(pass|fail)"\s*(\|)?"#);

pub(super) static SPEC: JudgeSpec = JudgeSpec {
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
    produced.retain(|name| !is_generated(name));
    let expected: BTreeSet<_> = matter.criteria.iter().flat_map(Criterion::files).collect();
    let matches = matching::resolve(&expected, &produced);

    let (mut points, mut excerpts, mut known) = (Vec::new(), Vec::new(), BTreeMap::new());
    for criterion in &matter.criteria {
        let (files, redlines) = (Vec::from_iter(criterion.files()), criterion.wants_redlines());
        let excerpt = *known.entry((files.clone(), redlines)).or_insert(excerpts.len());
        if excerpt == excerpts.len() {
            let named = files.iter().map(|name| (name.to_string(), matches.get(name).copied()));
            let all = produced.iter().map(|name| (name.display().to_string(), Some(name)));
            let shown = named.chain(all.filter(|_| files.is_empty()));
            let sections =
                shown.map(|(heading, name)| Ok((heading, text_of(rollout, name, redlines)?)));
            let template = include_str!("prompts/lab_work.md");
            excerpts.push(Excerpt::new(template, &matter.title, sections, Vec::new())?);
        }
        let (id, title) = (criterion.id.clone(), criterion.title.clone());
        let wording = format!("{title}\n\n{}", criterion.match_criteria);
        points.push(Point { id, title, wording, weight: 1.0, criteria: 1, excerpt });
    }
    Ok(Sheet { spec: &SPEC, points, excerpts })
}

fn text_of(rollout: &Rollout, name: Option<&PathBuf>, redlines: bool) -> Result<String> {
    let Some(name) = name else { return Ok("(This file was not found.)".to_owned()) };
    let document = if redlines && document::extension(name) == "docx" {
        Document::read_with(&rollout.output().join(name), &mut Reader::new(Revisions::Marked))?
    } else {
        rollout.document(name)?
    };
    Ok(document.render(usize::MAX))
}

fn is_generated(name: &Path) -> bool {
    name.iter().any(files::is_tool_folder)
        || ["lock", "map"].contains(&&*document::extension(name))
        || name.ends_with("package-lock.json")
}

/// Every verdict in the reply must agree. That also rescues one whose reasoning is not valid JSON.
fn find(reply: &str) -> Result<Value, &'static str> {
    let stated = VERDICT.captures_iter(reply).filter(|found| found.get(2).is_none());
    let verdict = ask::sole(stated.map(|found| found[1].to_lowercase()).collect::<BTreeSet<_>>())?;
    let object = ask::sole_object(reply, "verdict");
    Ok(object.unwrap_or_else(|_| json!({"verdict": verdict, "reasoning": reply})))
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
    let reason = format!("{passed} of {all} criteria");
    (Score::new(passed as f64, all as f64, Metric::Criteria, reason), record)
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
