//! A mark sheet: the points that one answer is held to, and the calls that settle them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Score;
use super::ask::{self, NO_VERDICT};
use crate::document::images::Image;
use crate::error::{Error, Result};
use crate::json::items;
use crate::model::{Effort, Question};
use crate::store::hash::Key;

/// Bytes of one answer's text. No model reads as much.
const MAX_WORK: usize = 20 << 20;
const RESULTS: &str = "results";

/// How one benchmark's judge is asked and understood.
pub struct Manner {
    pub system: Option<&'static str>,
    /// Gets `items`, the wordings of the points.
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
    /// Which of the sheet's exhibits it is judged on.
    pub exhibit: usize,
}

/// The part of an answer that the judge is shown.
pub struct Exhibit {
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
    pub manner: &'static Manner,
    pub points: Vec<Point>,
    pub exhibits: Vec<Exhibit>,
}

pub struct Call<'a> {
    sheet: &'a Sheet,
    exhibit: &'a Exhibit,
    /// Positions on the sheet.
    pub points: Vec<usize>,
    text: String,
}

impl Exhibit {
    /// `template` gets `work`, `fence` and `title`.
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
                return Err(Error::failed(format!(
                    "{}: over {} MB of text",
                    ask::TOO_LONG,
                    MAX_WORK >> 20
                )));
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
    pub fn full_marks(&self) -> f64 {
        (self.manner.add_up)(&self.points, &[]).0.n_criteria
    }

    /// For each exhibit, its calls of up to `batch` points.
    pub fn calls(&self, batch: usize) -> Result<Vec<Vec<Call<'_>>>> {
        let calls = self.exhibits.iter().enumerate().map(|(number, exhibit)| {
            let points: Vec<_> =
                (0..self.points.len()).filter(|at| self.points[*at].exhibit == number).collect();
            let calls = points.chunks(batch).map(|points| {
                let items: Vec<_> =
                    points.iter().map(|at| self.points[*at].wording.trim_end()).collect();
                let text = ask::fill(self.manner.template, &json!({"items": items}))?;
                Ok(Call { sheet: self, exhibit, points: points.to_vec(), text })
            });
            calls.collect()
        });
        calls.collect()
    }
}

impl Call<'_> {
    pub fn key(&self) -> Key {
        self.exhibit.key.clone().with(&self.text)
    }

    pub fn question(&self) -> Question<'_> {
        let Manner { system, output_tokens, effort, properties, .. } = *self.sheet.manner;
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
        let (material, images) = (&self.exhibit.text, &self.exhibit.images);
        Question { system, material, images, text: &self.text, output_tokens, effort, schema }
    }

    /// One finding for each point.
    pub fn read(&self, reply: &str) -> Result<Vec<Finding>, &'static str> {
        let (Sheet { manner, points, .. }, reply) = (self.sheet, reply.trim());
        // If the work holds a verdict of its own making, one among other words may be that one, quoted.
        let bare = reply.trim_start_matches("```json").trim_matches('`');
        if self.exhibit.text.contains(&format!("\"{}\"", manner.key))
            && serde_json::from_str::<Value>(bare).is_err()
        {
            return Err("may only have quoted a verdict from the work");
        }
        if let [only] = self.points[..] {
            return Ok(vec![(manner.read)(&(manner.find)(reply)?, &points[only])?]);
        }
        let batch = ask::sole_object(reply, RESULTS)?;
        let findings = (1..).zip(&self.points).map(|(number, at): (u64, _)| {
            match items(&batch[RESULTS])
                .filter(|verdict| verdict["number"] == number)
                .collect::<Vec<_>>()[..]
            {
                [verdict] => (manner.read)(verdict, &points[*at]),
                [] => Err(NO_VERDICT),
                _ => Err(ask::SEVERAL),
            }
        });
        findings.collect()
    }
}

fn object(properties: Value) -> Value {
    let required: Vec<_> =
        properties.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
