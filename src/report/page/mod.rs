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
use super::stored_run::Run;
use super::totals::Report;
use super::verdict::Statement;
use super::warnings;
use crate::base::error::Result;
use crate::base::stats::mean;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::store::layout::Mode;
use crate::formats::document;
use crate::method::records::Summary;
use crate::study::{Measurement, Verdict};

pub struct Page {
    records: Records,
    report: Report,
    /// The first is the one that the verdict is about.
    runs: Vec<Run>,
    verdict: Option<Verdict>,
    /// The folder that the paths in the records start from.
    root: PathBuf,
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
    /// The pair at this place among the verdict's.
    Evaluated(usize),
}

impl Page {
    /// Nothing outside `root` is read.
    pub fn new(root: &Path, report: Report, runs: Vec<Run>, modes: &[Mode]) -> Result<Self> {
        let mut page = Self {
            records: Records::within(root)?,
            report,
            runs,
            verdict: None,
            root: root.to_owned(),
            rows: Vec::new(),
        };
        for (place, run) in page.runs.iter().enumerate() {
            let order: std::collections::HashMap<_, _> =
                run.config.chosen.tasks.iter().map(|(_, task)| task).zip(0..).collect();
            let mut summaries: Vec<_> = run.summaries.iter().enumerate().collect();
            summaries.sort_by_key(|(_, summary)| {
                order.get(&summary.task_id).copied().unwrap_or(usize::MAX)
            });
            for (at, summary) in summaries {
                let tried = modes.iter().copied().filter(|mode| summary.modes.contains_key(mode));
                page.rows.extend(tried.map(|mode| Row {
                    key: Key::of([run.layout.scope_in(mode, &summary.task_id).run_id("")]).finish(),
                    subject: Subject::Refined { run: place, summary: at, mode },
                    facts: facts_of(run, summary, mode),
                }));
            }
        }
        let verdict = page.runs.first().and_then(|run| page.records.json(&run.layout.verdict()));
        Ok(verdict.into_iter().fold(page, Self::with_verdict))
    }

    /// `root` is the folder that the verdict's paths start from.
    pub fn of_verdict(verdict: Verdict, root: &Path) -> Result<Self> {
        Ok(Self::new(root, Report::default(), Vec::new(), &[])?.with_verdict(verdict))
    }

    /// The page of the latest evaluation in `dir`. A plan, or a command that has only begun, has its queue alone.
    pub fn without_run(runs: &Path, dir: &Path) -> Result<Self> {
        let mut paths = files::list(dir)?;
        paths.retain(|path| files::is_plain_file(path) && document::extension(path) == "json");
        paths.sort_by_key(|path| {
            std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok())
        });
        let verdict = paths.iter().find_map(|path| files::read_json(path).ok()?);
        match verdict.zip(dir.ancestors().nth(3)) {
            Some((verdict, root)) => Self::of_verdict(verdict, root),
            None => Self::new(runs, Report::default(), Vec::new(), &[]),
        }
    }

    pub fn with_verdict(mut self, verdict: Verdict) -> Self {
        if let Some(measured) = verdict.measurement() {
            let setting = if measured.held_out { "held out" } else { "evaluated" };
            let rows = measured.pairs.iter().enumerate().map(|(place, pair)| Row {
                key: Key::of([json!(pair.rollouts).to_string()]).finish(),
                subject: Subject::Evaluated(place),
                facts: json!({
                    "id": pair.task, "domain": pair.domain, "setting": setting,
                    "base": pair.scores[1], "score": pair.scores[0], "remark": pair.is_blind.then_some("compared blind"),
                }),
            });
            self.rows.splice(..0, rows);
        }
        Self { verdict: Some(verdict), ..self }
    }

    fn measurement(&self) -> Option<&Measurement> {
        self.verdict.as_ref()?.measurement()
    }

    fn overview(&self) -> Value {
        let verdict = self.verdict.as_ref();
        let tasks = self.rows.iter().map(|row| {
            let mut facts = row.facts.clone();
            facts["key"] = json!(row.key);
            facts
        });
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "statement": verdict.map_or_else(|| headline::of_run(&self.report, self.runs.first()), Statement::of),
            "comparisons": self.comparisons(),
            "report": self.report,
            "remarks": Vec::from_iter(self.report.lines.iter().flat_map(warnings::for_page)),
            "bill": verdict.map_or(&self.report.bill, |verdict| &verdict.bill),
            "diff": verdict.map(|verdict| &verdict.diff),
            "tasks": Vec::from_iter(tasks),
        })
    }

    fn comparisons(&self) -> Vec<Value> {
        // The statement has the words of the verdict's own comparison.
        let evaluated = self.measurement().map(|measured| {
            let title =
                if measured.held_out { "Held-out tasks" } else { "Tasks that are not held out" };
            json!({"title": title, "figures": measured.comparison(), "words": []})
        });
        let rival = self.report.against.as_deref().unwrap_or_default();
        let refined = self.report.lines.iter().flat_map(|line| {
            line.figures.comparisons().map(move |(against, comparison)| {
                let against = against.in_words(rival);
                let title = format!("Refined tasks, {} k={}, {against}", line.mode, line.k);
                json!({"title": title, "figures": comparison, "words": comparison.in_lines()})
            })
        });
        evaluated.into_iter().chain(refined).collect()
    }

    fn row(&self, key: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.key == key)
    }

    /// A task's view, with so many `chars` for its diffs, and the folder of each rollout that it lists.
    fn task(&self, row: &Row, chars: usize) -> (Value, Vec<PathBuf>) {
        match (&row.subject, self.measurement()) {
            (&Subject::Refined { run, summary, mode }, _) => {
                let run = &self.runs[run];
                lineage::of(&self.records, run, &run.summaries[summary], mode, chars)
            }
            (&Subject::Evaluated(place), Some(measured)) => {
                let (pair, sides) =
                    (&measured.pairs[place], [(&measured.against, 1), (&measured.harness, 0)]);
                let rollouts = sides.map(|(arm, side)| json!({"label": arm.name, "score": pair.scores[side], "usage": pair.usage[side]}));
                let dirs = sides.map(|(_, side)| self.root.join(&pair.rollouts[side]));
                (json!({"rollouts": rollouts, "sides": [0, 1]}), dirs.into())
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
        "lesson": lesson.map(|lesson| json!({"cue": crate::base::text::cut(&lesson.cue, 300), "lesson": crate::base::text::cut(&lesson.lesson, 600), "confidence": crate::base::text::head(&lesson.confidence, 40)})),
    })
}
