//! JobBench's judge: one call for each rubric, which earns its whole weight or none.

use std::path::Path;

use serde_json::{Value, json};

use super::sheet::{Exhibit, Finding, Manner, Point, Sheet};
use super::{Metric, Score, ask};
use crate::bench::jb::Rubric;
use crate::document::{self, Document, images};
use crate::error::{At, Result};
use crate::json::items;
use crate::method::Rollout;
use crate::model::Effort;
use crate::store::files;
use crate::text::{self, pattern};

const MAX_FILE: usize = 200_000;
const MAX_IMAGES: usize = 8;
/// These are read as text even where they are not valid UTF-8.
const TEXT_FILES: &str =
    "txt md csv py json sh log xml html css js ts yaml yml ini cfg conf sql rules geojson";

pattern!(
    ABOUT_PICTURES,
    r"(?i)\b(plot|figure|visuali[sz]ation|visuali[sz]e|heatmap|histogram|scatterplot|biplot|diagram|q[- ]?q)\b"
);

static MANNER: Manner = Manner {
    system: Some(
        "You check work against a rubric. Reply with bare JSON: no prose and no code fence.",
    ),
    template: include_str!("prompts/jb_question.md"),
    // With less, a model that thinks may use it all up.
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
    let exhibit = |images| {
        let sections = names.iter().map(|name| Ok((files::name_of(name), shown(rollout, name)?)));
        Exhibit::new(include_str!("prompts/jb_work.md"), "", sections, images)
    };
    let mut exhibits = vec![exhibit(Vec::new())?];
    if rubrics.iter().any(wants_pictures) {
        let paths: Vec<_> = names.iter().map(|name| output.join(name)).collect();
        let images = images::find(&paths, MAX_IMAGES);
        exhibits.extend((!images.is_empty()).then(|| exhibit(images)).transpose()?);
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
            exhibit: if wants_pictures(rubric) { exhibits.len() - 1 } else { 0 },
        }
    });
    Ok(Sheet { manner: &MANNER, points: points.collect(), exhibits })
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

/// Entries go by position, and a missing one fails. The score follows `rubric_passed`, even against them.
fn read(verdict: &Value, point: &Point) -> Result<Finding, &'static str> {
    let passed = verdict["rubric_passed"]
        .as_bool()
        .ok_or("held no `rubric_passed` that is true or false")?;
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
    let score = match weight > 0.0 {
        true => Score::new(
            earned,
            weight,
            Metric::Weight,
            format!("{earned} of {weight} by weight; {tally}"),
        ),
        false => Score::new(
            met as f64,
            criteria as f64,
            Metric::Criteria,
            format!("{met} of {criteria} criteria; {tally}"),
        ),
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
