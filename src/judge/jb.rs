//! JobBench's judge: one call for each rubric, which earns its whole weight or none.

use std::path::Path;

use serde_json::{Value, json};

use super::ask;
use super::score::{Metric, Score};
use super::sheet::{Excerpt, Finding, JudgeSpec, Point, Sheet};
use crate::base::error::{At, Result};
use crate::base::json::items;
use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::formats::document::{self, Document, images};
use crate::gateway::model::Effort;
use crate::rollout::Rollout;
use crate::tasks::jb::Rubric;

const MAX_FILE: usize = 200_000;
const MAX_IMAGES: usize = 8;
/// These are read as text even where they are not valid UTF-8.
const TEXT_FILES: &str =
    "txt md csv py json sh log xml html css js ts yaml yml ini cfg conf sql rules geojson";

pattern!(
    ABOUT_PICTURES,
    r"(?i)\b(plot|figure|visuali[sz]ation|visuali[sz]e|heatmap|histogram|scatterplot|biplot|diagram|q[- ]?q)\b"
);

pub(super) static SPEC: JudgeSpec = JudgeSpec {
    system: Some(
        "You check work against a rubric. Reply with bare JSON: no prose and no code fence.",
    ),
    template: include_str!("prompts/jb_question.md"),
    // A lower limit may be used up by reasoning before the model replies.
    output_tokens: 65_536,
    effort: Some(Effort::Low),
    chances: 3,
    key: "rubric_passed",
    properties: None,
    find: |reply| ask::sole_object(reply, "rubric_passed"),
    read,
    add_up,
};

pub fn sheet(rubrics: &Path, rollout: &Rollout) -> Result<Sheet> {
    let rubrics = Rubric::all(rubrics)?;
    let wants_pictures = |rubric: &Rubric| {
        rubric.criteria().iter().chain([&rubric.question]).any(|text| ABOUT_PICTURES.is_match(text))
    };
    let (names, output) = (rollout.names(), rollout.output());
    let excerpt = |images| {
        let sections = names.iter().map(|name| Ok((files::name_of(name), shown(rollout, name)?)));
        Excerpt::new(include_str!("prompts/jb_work.md"), "", sections, images)
    };
    let mut excerpts = vec![excerpt(Vec::new())?];
    if rubrics.iter().any(wants_pictures) {
        let paths: Vec<_> = names.iter().map(|name| output.join(name)).collect();
        let images = images::find(&paths, MAX_IMAGES);
        excerpts.extend((!images.is_empty()).then(|| excerpt(images)).transpose()?);
    }
    let points = rubrics.iter().enumerate().map(|(index, rubric)| {
        let criteria = rubric.criteria().iter().enumerate();
        let criteria: String =
            criteria.map(|(index, criterion)| format!("{index}. {criterion}\n")).collect();
        Point {
            id: index.to_string(),
            title: rubric.question.clone(),
            wording: format!("{}\n\nIts criteria:\n{criteria}", rubric.question),
            weight: rubric.weight,
            criteria: rubric.criteria().len(),
            excerpt: if wants_pictures(rubric) { excerpts.len() - 1 } else { 0 },
        }
    });
    Ok(Sheet { spec: &SPEC, points: points.collect(), excerpts })
}

fn shown(rollout: &Rollout, name: &Path) -> Result<String> {
    let extension = document::extension(name);
    if images::is_image(name) || ["svg", "bmp"].contains(&&*extension) {
        return Ok("(a picture)".to_owned());
    }
    Ok(match rollout.document(name)? {
        Document::Binary { .. } if TEXT_FILES.split(' ').any(|known| known == extension) => {
            let path = rollout.output().join(name);
            text::cut(&text::decode(&std::fs::read(&path).at(&path)?), MAX_FILE)
        }
        database if ["db", "sqlite", "sqlite3"].contains(&&*extension) => {
            database.render(usize::MAX)
        }
        document => document.render(MAX_FILE),
    })
}

/// Criteria are matched by position, and a missing one fails. `rubric_passed` alone sets the score.
fn read(verdict: &Value, point: &Point) -> Result<Finding, &'static str> {
    let passed = verdict["rubric_passed"].as_bool();
    let passed = passed.ok_or("held no `rubric_passed` that is true or false")?;
    let entries = items(&verdict["criteria_results"]).take(point.criteria);
    let criteria_passed = entries.filter(|entry| entry["passed"] == true).count();
    Ok(Finding { passed, criteria_passed, reply: verdict.clone() })
}

fn add_up(points: &[Point], findings: &[Finding]) -> (Score, Value) {
    let marked = || points.iter().zip(findings);
    let passed = || marked().filter(|(_, finding)| finding.passed);
    let earned = passed().fold(0.0, |sum, (point, _)| sum + point.weight);
    let weight: f64 = points.iter().map(|point| point.weight).sum();
    let met: usize = findings.iter().map(|finding| finding.criteria_passed).sum();
    let criteria: usize = points.iter().map(|point| point.criteria).sum();
    let tally = format!("{} of {} rubrics passed", passed().count(), points.len());
    let score = if weight > 0.0 {
        let reason = format!("{earned} of {weight} by weight; {tally}");
        Score::new(earned, weight, Metric::Weight, reason)
    } else {
        let reason = format!("{met} of {criteria} criteria; {tally}");
        Score::new(met as f64, criteria as f64, Metric::Criteria, reason)
    };
    let rubrics = marked().map(|(point, finding)| {
        json!({
            "rubric": point.title, "weight": point.weight, "rubric_passed": finding.passed,
            "disagrees_with_its_criteria": finding.passed != (finding.criteria_passed == point.criteria),
            "criteria_results": finding.reply["criteria_results"],
            "overall_reasoning": finding.reply["overall_reasoning"],
        })
    });
    let record = json!({
        "total_score": earned, "max_score": weight, "passed_count": passed().count(),
        "total_count": points.len(), "rubrics": rubrics.collect::<Vec<_>>(),
    });
    (Score { all_pass: met == criteria, ..score }, record)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_words_call_for_pictures() {
        for text in ["a Scatter plot", "the Q-Q line", "visualise it", "Figure 2"] {
            assert!(ABOUT_PICTURES.is_match(text), "{text}");
        }
        assert!(!ABOUT_PICTURES.is_match("a chart, two plots and some figures"));
    }
}
