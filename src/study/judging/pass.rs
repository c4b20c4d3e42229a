//! One pass of the judge over a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::rows::{self, BaseRow, Row};
use super::target::Target;
use crate::base::console;
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::gateway::model::Model;
use crate::judge::{Forecast, Grader, Judge, Score};
use crate::method::config::Config;
use crate::rollout::many;
use crate::runtime::{Options, Runtime};
use crate::study::setup::{python, require_judges_price};
use crate::tasks::Bench;
use crate::tasks::benchmark::BenchName;

/// A stored run with what it takes to judge it.
pub struct Judging<'a> {
    layout: &'a Layout,
    pub bench: Box<dyn Bench>,
    model: Option<Model>,
    python: Option<PathBuf>,
    batch: usize,
}

impl<'a> Judging<'a> {
    /// `batch` is how many criteria go in one call.
    pub fn open(
        config: &Config,
        layout: &'a Layout,
        batch: usize,
        settings: &Settings,
    ) -> Result<Self> {
        let name = BenchName::of_run(&config.identity.bench)?;
        let (bench, model) = (name.open(settings)?.0, Model::judge(settings)?);
        if model.is_none() && name.data().is_some() {
            return Err(Error::fatal("no judge is named")
                .hint("set HARNESS2_JUDGE_MODEL to provider/model"));
        }
        if !name.has_containers() {
            require_same_judge(config, layout, model.as_ref())?;
        }
        Ok(Self { layout, bench, model, python: python(settings), batch })
    }

    pub fn grader(&self) -> Grader<'_> {
        let (model, python) = (self.model.as_ref(), self.python.as_deref());
        Grader { layout: self.layout, model, python, batch: self.batch }
    }

    pub fn forecast(&self, targets: &[Target]) -> Forecast {
        let submissions = targets.iter().map(|target| {
            (&*target.summary.task_id, target.submission(self.bench.as_ref(), self.layout))
        });
        Forecast::of(&self.grader(), submissions)
    }

    pub async fn open_runtime(&self, settings: &Settings, options: Options) -> Result<Runtime> {
        require_judges_price(self.model.as_ref(), self.bench.as_ref(), &options.caps)?;
        Runtime::open(self.layout, settings, options).await
    }

    /// Records the judge in a run that named none, once it has rated something.
    pub fn record_judge(&self) -> Result<()> {
        match Config::load(self.layout)?.zip(self.model.as_ref()) {
            Some((config, model)) if config.judge.is_none() && rows::has_ratings(self.layout)? => {
                Config { judge: Some(model.name.clone()), ..config }.store(self.layout)
            }
            _ => Ok(()),
        }
    }
}

fn require_same_judge(config: &Config, layout: &Layout, model: Option<&Model>) -> Result<()> {
    let Some((then, now)) =
        config.judge.as_ref().zip(model).filter(|(then, now)| **then != now.name)
    else {
        return Ok(());
    };
    let hint = match rows::has_ratings(layout)? {
        true => "set it back: the ratings of two judges do not compare",
        false => "set it back, or repeat the run's command with the new judge, which costs nothing",
    };
    Err(Error::fatal(format!(
        "this run's judge is `{then}`, and HARNESS2_JUDGE_MODEL is now `{}`",
        now.name
    ))
    .hint(hint))
}

async fn scores(judge: Judge<'_>, bench: &dyn Bench, targets: &[Target<'_>]) -> Vec<Result<Score>> {
    let score = async |target: &Target| {
        judge.score_submission(&target.submission(bench, judge.grader.layout)?).await
    };
    many::side_by_side(judge.runtime, targets, score).await
}

/// Scores the answers, merges them into `judged.json`, and gives their rows.
pub async fn answers(
    judge: Judge<'_>,
    bench: &dyn Bench,
    targets: &[Target<'_>],
) -> Result<Vec<Row>> {
    let (layout, scored) =
        (judge.grader.layout, targets.iter().zip(scores(judge, bench, targets).await));
    let mut rows: Vec<_> =
        scored.map(|(target, score)| Row::new(target.summary, target.mode, score)).collect();
    let key = |row: &Row| (row.task_id.clone(), row.mode);
    let mut merged: BTreeMap<_, _> =
        Row::all(layout)?.into_iter().map(|row| (key(&row), row)).collect();
    for row in &mut rows {
        let earlier = merged
            .get(&key(row))
            .filter(|earlier| earlier.graded && earlier.run_dir == row.run_dir);
        if let (Some(earlier), Some(error)) = (earlier, &row.error) {
            warn_of_kept_grade(&row.task_id, error);
            *row = earlier.clone();
        }
        merged.insert(key(row), row.clone());
    }
    files::write_json(&Row::path(layout), &merged.into_values().collect::<Vec<_>>())?;
    Ok(rows)
}

/// Scores the base rollouts, and rewrites `base_judged.json`.
pub async fn bases(
    judge: Judge<'_>,
    bench: &dyn Bench,
    targets: &[Target<'_>],
) -> Result<Vec<BaseRow>> {
    let earlier = BaseRow::all(judge.grader.layout)?.into_iter();
    let earlier: BTreeMap<_, _> =
        earlier.filter_map(|row| Some((row.run_dir, row.score?))).collect();
    let rows =
        targets.iter().zip(scores(judge, bench, targets).await).filter_map(|(target, score)| {
            let base = target.base?;
            let score = score.or_else(|error| {
                let kept = earlier.get(&base.run_dir).cloned();
                kept.inspect(|_| warn_of_kept_grade(&base.run_id, &error.message)).ok_or(error)
            });
            Some(BaseRow::new(&target.summary.task_id, base, score))
        });
    let rows = rows.collect();
    // A pass that was stopped must not replace a whole one.
    judge.runtime.require_running()?;
    files::write_json(&BaseRow::path(judge.grader.layout), &rows).map(|()| rows)
}

fn warn_of_kept_grade(subject: &str, why: &str) {
    console::warn(format!("{subject} keeps its earlier grade: {why}"));
}
