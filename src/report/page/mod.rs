//! The report as a web page. This side gathers JSON, and the script in `assets/` shows it, always as text.

mod file;
mod headline;
mod lineage;
mod records;
mod rollout;
pub mod server;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::records::Records;
use super::{Report, Run, warnings};
use crate::error::Result;
use crate::method::records::Summary;
use crate::stats::mean;
use crate::store::files;
use crate::store::hash::Key;
use crate::store::layout::Mode;

pub const FILE: &str = "report.html";
/// Where `improve` leaves its result, in the run's folder.
pub const VERDICT: &str = "verdict.json";

pub struct Page {
    records: Records,
    report: Report,
    /// The first is the one that the verdict is about.
    runs: Vec<Run>,
    /// The record of an evaluation, and the folder that its paths start from.
    evaluation: Option<(Value, PathBuf)>,
    rows: Vec<Row>,
}

/// One line of the table of tasks, and one view of the page.
struct Row {
    key: String,
    subject: Subject,
    facts: Value,
}

enum Subject {
    Refined {
        run: usize,
        summary: usize,
        mode: Mode,
    },
    /// By its place among the evaluation's pairs.
    Evaluated(usize),
}

impl Page {
    /// Nothing outside `root` is read.
    pub fn new(root: &Path, report: Report, runs: Vec<Run>, modes: &[Mode]) -> Result<Self> {
        let mut page = Self {
            records: Records::within(root)?,
            report,
            runs,
            evaluation: None,
            rows: Vec::new(),
        };
        for (place, run) in page.runs.iter().enumerate() {
            let order: std::collections::HashMap<_, _> =
                run.config.tasks.iter().map(|(_, task)| task).zip(0..).collect();
            let mut summaries: Vec<_> = run.summaries.iter().enumerate().collect();
            summaries.sort_by_key(|(_, summary)| {
                order.get(&summary.task_id).copied().unwrap_or(usize::MAX)
            });
            for (at, summary) in summaries {
                let tried = modes.iter().copied().filter(|mode| summary.modes.contains_key(mode));
                page.rows.extend(tried.map(|mode| Row {
                    key: Key::of([run.layout.run_id(mode, &summary.task_id, "")]).finish(),
                    subject: Subject::Refined { run: place, summary: at, mode },
                    facts: facts_of(run, summary, mode),
                }));
            }
        }
        let verdict = page.runs.first().and_then(|run| {
            Some((page.records.json(&run.layout.run_dir().join(VERDICT))?, run.layout.root.clone()))
        });
        Ok(verdict
            .into_iter()
            .fold(page, |page, (record, root)| page.with_evaluation(record, root)))
    }

    pub fn of_evaluation(record: Value, bench_root: PathBuf) -> Result<Self> {
        Ok(Self::new(&bench_root, Report::default(), Vec::new(), &[])?
            .with_evaluation(record, bench_root))
    }

    pub fn with_evaluation(mut self, record: Value, bench_root: PathBuf) -> Self {
        let rows = crate::json::items(&record["pairs"]).enumerate().map(|(place, pair)| Row {
            key: Key::of([pair["rollouts"].to_string()]).finish(),
            subject: Subject::Evaluated(place),
            facts: json!({
                "id": pair["task"], "domain": pair["domain"], "setting": if record["held_out"] == true { "held out" } else { "evaluated" },
                "base": pair["scores"][1], "score": pair["scores"][0], "remark": (pair["is_blind"] == true).then_some("compared blind"),
            }),
        });
        self.rows.splice(..0, rows.collect::<Vec<_>>());
        Self { evaluation: Some((record, bench_root)), ..self }
    }

    fn overview(&self) -> Value {
        let evaluation = self.evaluation.as_ref().map(|(record, _)| record);
        let tasks = self.rows.iter().map(|row| {
            let mut facts = row.facts.clone();
            facts["key"] = json!(row.key);
            facts
        });
        let mut evaluation_facts = evaluation.cloned().unwrap_or_default();
        evaluation_facts.as_object_mut().and_then(|record| record.remove("pairs"));
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "headline": headline::of(&self.report, self.runs.first(), evaluation),
            "report": self.report,
            "remarks": Vec::from_iter(self.report.lines.iter().flat_map(warnings::for_page)),
            "bill": evaluation.and_then(|record| record.get("bill")).cloned().unwrap_or_else(|| json!(self.report.bill)),
            "evaluation": evaluation_facts,
            "tasks": Vec::from_iter(tasks),
        })
    }

    fn row(&self, key: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.key == key)
    }

    /// A task's view, with `room` characters for its diffs, and the folder of each rollout that it lists.
    fn task(&self, row: &Row, room: usize) -> (Value, Vec<PathBuf>) {
        match (&row.subject, &self.evaluation) {
            (&Subject::Refined { run, summary, mode }, _) => lineage::of(
                &self.records,
                &self.runs[run],
                &self.runs[run].summaries[summary],
                mode,
                room,
            ),
            (&Subject::Evaluated(place), Some((record, root))) => {
                let pair = &record["pairs"][place];
                let arms = [("against", 1), ("harness", 0)];
                let rollouts = arms.map(|(arm, side)| json!({"label": record[arm]["name"], "score": pair["scores"][side], "usage": pair["usage"][side]}));
                (
                    json!({"rollouts": rollouts, "sides": [0, 1]}),
                    arms.map(|(_, side)| root.join(crate::json::string(&pair["rollouts"][side])))
                        .into(),
                )
            }
            (Subject::Evaluated(_), None) => Default::default(),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, self.to_html())
    }
}

fn facts_of(run: &Run, summary: &Summary, mode: Mode) -> Value {
    let (answer, identity) = (summary.answer(mode), &run.config.identity);
    let bases = summary.base.iter().filter_map(|base| run.score_of(mode, &base.run_dir));
    let seed = identity.seed.map(|seed| format!(", seed {seed}")).unwrap_or_default();
    let lesson = answer.and_then(|answer| answer.experience.as_ref());
    json!({
        "id": summary.task_id,
        "domain": summary.domain,
        "setting": format!("{mode} k={}{seed}", identity.k),
        "base": mean(bases.map(|score| score.fraction())),
        "score": answer.and_then(|answer| run.score_of(mode, &answer.chosen_run_dir)).map(|score| score.fraction()),
        "remark": summary.problem(mode).map(|_| "no answer".to_owned()).or(summary.modes[&mode].refinement.map(|refinement| refinement.to_string())),
        "lesson": lesson.map(|lesson| json!({"cue": crate::text::cut(&lesson.cue, 300), "lesson": crate::text::cut(&lesson.lesson, 600), "confidence": crate::text::head(&lesson.confidence, 40)})),
    })
}
