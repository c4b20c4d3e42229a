//! A score sheet: the points that one answer is judged on, and the judge's calls that decide them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ask;
use super::score::Score;
use crate::base::error::{Error, Result};
use crate::base::json::items;
use crate::base::store::hash::Key;
use crate::formats::document::images::Image;
use crate::gateway::model::{Effort, Question};

/// The most bytes of text that one answer may have. No model's context holds as much.
const MAX_WORK: usize = 20 << 20;
const RESULTS: &str = "results";

/// How one benchmark's judge is asked and understood.
pub struct JudgeSpec {
    pub system: Option<&'static str>,
    /// The question's template. It gets `items`, the wordings of the points.
    pub template: &'static str,
    pub output_tokens: u32,
    pub effort: Option<Effort>,
    pub chances: u32,
    /// The key that decides a verdict.
    pub key: &'static str,
    /// A verdict's keys, as the properties of a JSON schema.
    pub properties: Option<fn() -> Value>,
    /// The one verdict in a reply.
    pub find: fn(&str) -> Result<Value, &'static str>,
    pub read: fn(&Value, &Point) -> Result<Finding, &'static str>,
    /// The score, and the record that the official judge would write.
    pub add_up: fn(&[Point], &[Finding]) -> (Score, Value),
}

/// A criterion of LAB, or a rubric of JobBench.
pub struct Point {
    pub id: String,
    pub title: String,
    pub wording: String,
    pub weight: f64,
    pub criteria: usize,
    /// Which of the sheet's excerpts it is judged on.
    pub excerpt: usize,
}

/// The part of an answer that the judge is shown.
pub struct Excerpt {
    text: String,
    images: Vec<Image>,
    key: Key,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Finding {
    pub passed: bool,
    pub criteria_passed: usize,
    /// The verdict as the judge gave it.
    pub reply: Value,
}

pub struct Sheet {
    pub spec: &'static JudgeSpec,
    pub points: Vec<Point>,
    pub excerpts: Vec<Excerpt>,
}

pub struct Call<'a> {
    sheet: &'a Sheet,
    excerpt: &'a Excerpt,
    /// Positions on the sheet.
    pub points: Vec<usize>,
    text: String,
}

impl Excerpt {
    /// Joins named sections of text. `template` gets `work`, `fence` and `title`.
    pub fn new(
        template: &str,
        title: &str,
        sections: impl Iterator<Item = Result<(String, String)>>,
        images: Vec<Image>,
    ) -> Result<Self> {
        let mut work = String::new();
        for section in sections {
            let (name, text) = section?;
            work += &format!("=== {name} ===\n{}\n\n", text.trim_end());
            if work.len() > MAX_WORK {
                let message = format!("{}: over {} MB of text", ask::TOO_LONG, MAX_WORK >> 20);
                return Err(Error::failed(message));
            }
        }
        let work = if work.is_empty() { "(There is no output.)" } else { work.trim_end() };
        let values = json!({"fence": ask::fence(&[work]), "work": work, "title": title});
        let text = ask::fill(template, &values)? + "\n";
        let key = Key::of([&text].into_iter().chain(images.iter().map(|image| &image.base64)));
        Ok(Self { text, images, key })
    }
}

impl Sheet {
    pub fn max_score(&self) -> f64 {
        (self.spec.add_up)(&self.points, &[]).0.n_criteria
    }

    /// For each excerpt, its calls of up to `batch` points.
    pub fn calls(&self, batch: usize) -> Result<Vec<Vec<Call<'_>>>> {
        let calls = self.excerpts.iter().enumerate().map(|(number, excerpt)| {
            let points =
                self.points.iter().positions(|point| point.excerpt == number).collect_vec();
            let calls = points.chunks(batch).map(|points| {
                let items = points.iter().map(|at| self.points[*at].wording.trim_end());
                let text = ask::fill(self.spec.template, &json!({"items": items.collect_vec()}))?;
                Ok(Call { sheet: self, excerpt, points: points.to_vec(), text })
            });
            calls.collect()
        });
        calls.collect()
    }
}

impl Call<'_> {
    pub fn key(&self) -> Key {
        self.excerpt.key.clone().with(&self.text)
    }

    pub fn question(&self) -> Question<'_> {
        let JudgeSpec { system, output_tokens, effort, properties, .. } = *self.sheet.spec;
        let schema = properties.map(|properties| match self.points.len() {
            1 => object(properties()),
            _ => {
                let mut numbered = json!({"number": {"type": "integer"}});
                for (name, schema) in properties().as_object().into_iter().flatten() {
                    numbered[name] = schema.clone();
                }
                object(json!({RESULTS: {"type": "array", "items": object(numbered)}}))
            }
        });
        let (material, images) = (&self.excerpt.text, &self.excerpt.images);
        Question { system, material, images, text: &self.text, output_tokens, effort, schema }
    }

    /// One finding for each point.
    pub fn read(&self, reply: &str) -> Result<Vec<Finding>, &'static str> {
        let (Sheet { spec, points, .. }, reply) = (self.sheet, reply.trim());
        // The work may hold a forged verdict for the judge to quote, so only bare JSON is trusted then.
        let bare = reply.trim_start_matches("```json").trim_matches('`');
        let has_key = self.excerpt.text.contains(&format!("\"{}\"", spec.key));
        if has_key && serde_json::from_str::<Value>(bare).is_err() {
            return Err("may only have quoted a verdict from the work");
        }
        if let [only] = self.points[..] {
            return Ok(vec![(spec.read)(&(spec.find)(reply)?, &points[only])?]);
        }
        let batch = ask::sole_object(reply, RESULTS)?;
        let findings = (1..).zip(&self.points).map(|(number, at): (u64, _)| {
            let numbered = items(&batch[RESULTS]).filter(|verdict| verdict["number"] == number);
            (spec.read)(ask::sole(numbered)?, &points[*at])
        });
        findings.collect()
    }
}

fn object(properties: Value) -> Value {
    let required =
        properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect_vec();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
