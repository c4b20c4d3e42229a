//! The report as a web page. This side gathers JSON, and the script in `assets/` shows it, always as text.

mod evaluated;
mod file;
mod headline;
mod lineage;
mod progress;
mod records;
mod rollout;
pub mod server;
mod studies;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use self::progress::Unfinished;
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
use crate::study::audit::Audit;
use crate::study::climb::Round;
use crate::study::{Measurement, Verdict, improve};

pub struct Page {
    records: Records,
    report: Report,
    /// The first is the one that the verdict is about.
    runs: Vec<Run>,
    verdict: Option<Verdict>,
    /// When the verdict was stored, if it was read from a file.
    verdict_at: Option<Timestamp>,
    unfinished: Option<Unfinished>,
    /// The rounds so far, while there is no verdict that has them.
    rounds: Vec<Round>,
    audit: Value,
    mining: Value,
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
    /// The verdict's task with this id.
    Evaluated(String),
}

impl Page {
    /// Nothing outside `root` is read.
    pub fn new(root: &Path, report: Report, runs: Vec<Run>, modes: &[Mode]) -> Result<Self> {
        let mut page = Self {
            records: Records::within(root)?,
            report,
            runs,
            verdict: None,
            verdict_at: None,
            unfinished: None,
            rounds: Vec::new(),
            audit: Value::Null,
            mining: json!([]),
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
        let Some(layout) = page.runs.first().map(|run| run.layout.clone()) else { return Ok(page) };
        page.unfinished = Unfinished::in_folder(&layout.run_dir(), true);
        page.rounds = page
            .records
            .json(&improve::Record::path(&layout))
            .map(improve::Record::rounds)
            .unwrap_or_default();
        page.verdict_at = written_at(&layout.verdict());
        let verdict = page.records.json(&layout.verdict());
        Ok(verdict.into_iter().fold(page, Self::with_verdict))
    }

    pub fn of_audit(audit: &Audit, root: &Path) -> Result<Self> {
        let page = Self {
            audit: studies::audit(audit),
            ..Self::new(root, Report::default(), Vec::new(), &[])?
        };
        Ok(audit.verdict.iter().cloned().fold(page, Self::with_verdict))
    }

    /// Adds what was mined into the folder of tasks `dir`.
    pub fn with_mining(self, dir: &Path) -> Self {
        Self { mining: studies::mining(dir), ..self }
    }

    /// `root` is the folder that the verdict's paths start from.
    pub fn of_verdict(verdict: Verdict, root: &Path) -> Result<Self> {
        Ok(Self::new(root, Report::default(), Vec::new(), &[])?.with_verdict(verdict))
    }

    /// The page of the latest evaluation or audit in `dir`. A plan, or a command that has only begun, has its queue alone.
    pub fn without_run(dir: &Path) -> Result<Self> {
        let mut paths = files::list(dir)?;
        paths.retain(|path| files::is_plain_file(path) && document::extension(path) == "json");
        paths.sort_by_key(|path| std::cmp::Reverse(written_at(path)));
        let stored = paths.iter().find_map(|path| {
            let root = dir.ancestors().nth(3)?;
            let page = match files::read_json(path) {
                Ok(audit) => Self::of_audit(&audit?, root),
                Err(_) => Self::of_verdict(files::read_json(path).ok()??, root),
            };
            Some(page.map(|page| Self { verdict_at: written_at(path), ..page }))
        });
        let page = stored.unwrap_or_else(|| Self::new(dir, Report::default(), Vec::new(), &[]))?;
        Ok(Self { unfinished: Unfinished::in_folder(dir, false), ..page })
    }

    pub fn with_verdict(mut self, verdict: Verdict) -> Self {
        let rows =
            verdict.measurement().into_iter().flat_map(evaluated::rows).map(|(id, facts)| Row {
                key: Key::of(["evaluated", id]).finish(),
                subject: Subject::Evaluated(id.to_owned()),
                facts,
            });
        self.rows.splice(..0, rows);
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
        let unfinished = self.unfinished.as_ref();
        let statement = match verdict {
            Some(verdict) => Statement::of(verdict),
            None => headline::of_run(&self.report, self.runs.first(), unfinished),
        };
        let is_earlier = (statement.conclusion.is_some() || !self.audit.is_null())
            && unfinished.is_some_and(|it| it.began_after(self.verdict_at));
        let latest = verdict.filter(|_| !is_earlier || self.runs.is_empty());
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "statement": statement,
            "is_earlier": is_earlier,
            "resume": unfinished.and_then(Unfinished::advice),
            "rounds": studies::rounds(latest.map_or(&self.rounds, |verdict| &verdict.rounds)),
            "audit": self.audit,
            "mining": self.mining,
            "comparisons": self.comparisons(),
            "report": self.report,
            "remarks": Vec::from_iter(self.report.lines.iter().flat_map(warnings::for_page)),
            "bill": latest.map_or(&self.report.bill, |verdict| &verdict.bill),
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
            (Subject::Evaluated(id), Some(measured)) => {
                evaluated::task(&self.records, &self.root, measured, id)
            }
            (Subject::Evaluated(_), None) => Default::default(),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, self.to_html())
    }
}

fn written_at(path: &Path) -> Option<Timestamp> {
    path.metadata().and_then(|file| file.modified()).ok()?.try_into().ok()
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
