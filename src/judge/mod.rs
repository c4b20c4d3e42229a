//! Judging: scores for the answers of a finished run. Only checks ever reach the method, and only
//! with `--use-checks`.
//!
//! What cannot be measured is unscored, with the reason. Only an agent's own failure is a zero.

mod ask;
mod check;
mod command;
mod forecast;
mod jb;
mod lab;
mod matching;
mod panel;
mod rating;
pub mod rows;
mod score;
mod sheet;
pub mod trial;
mod verifier;

use futures::future::{LocalBoxFuture, join_all};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use self::ask::Verdict;
pub use self::forecast::Forecast;
pub use self::panel::Panel;
use self::panel::{Case, Work};
use self::rows::Target;
pub use self::score::{Metric, Raw, Score};
use self::sheet::{Call, Finding, Sheet};
use crate::bench::Task;
use crate::error::{Error, Result};
use crate::method::{Checks, Lab, Rollout};
use crate::model::Model;
use crate::queue::{Attempt, Job, Queue};
use crate::store::layout::Mode;
use crate::store::{FormatVersion, files};

pub struct Judge<'a> {
    pub queue: &'a Queue,
    pub panel: Panel<'a>,
}

/// Runs checks for the method.
pub struct Checker;

impl Checks for Checker {
    fn run<'a>(
        &self,
        lab: &'a Lab<'a>,
        task: &'a Task,
        mode: Mode,
        rollout: &'a Rollout,
    ) -> LocalBoxFuture<'a, Result<(f64, String)>> {
        Box::pin(async move {
            let score = Judge::within(lab, None).score_rollout(task, mode, rollout).await?;
            Ok((score.fraction(), score.raw.reason))
        })
    }
}

impl<'a> Judge<'a> {
    /// One that works in the queue of a run.
    pub fn within(lab: &Lab<'a>, model: Option<&'a Model>) -> Self {
        let (layout, bench, python) = (lab.layout, lab.bench, lab.python.clone());
        Self { queue: lab.queue, panel: Panel { layout, bench, model, python, batch: 1 } }
    }

    pub fn can_score(&self, task: &Task) -> bool {
        task.has_check() || self.panel.model.is_some()
    }

    pub async fn score_rollout(&self, task: &Task, mode: Mode, rollout: &Rollout) -> Result<Score> {
        self.score_case(self.panel.case_for_run(task, mode, rollout.clone())).await
    }

    async fn score(&self, target: &Target<'_>) -> Result<Score> {
        self.score_case(self.panel.case(target.summary, target.mode, target.run_dir()?)?).await
    }

    async fn score_case(&self, case: Case<'_>) -> Result<Score> {
        match self.panel.work(&case)? {
            Work::Settled(score) => Ok(score),
            Work::Check(script) => {
                let python = self.panel.python.as_deref().ok_or_else(|| {
                    Error::failed("check.py cannot start: there is no python3 on the PATH")
                })?;
                let (job, output) = (
                    case.check_job(check::key(script, self.queue.terms())?),
                    case.rollout.output(),
                );
                self.verdict(&job, async |attempt| {
                    check::run(attempt, python, script, case.task, &output).await
                })
                .await
            }
            Work::Command(check) => {
                let (job, output) = (
                    case.check_job(command::key(check, self.queue.terms())?),
                    case.rollout.output(),
                );
                self.verdict(&job, async |attempt| {
                    command::run(attempt, check, case.task, Some(&output)).await
                })
                .await
            }
            Work::Rating(model, prompt) => {
                let job = case.rating_job(model, &prompt);
                self.verdict(&job, async |attempt| rating::run(attempt, model, &prompt).await).await
            }
            Work::Sheet(model, sheet) => self.mark(&case, model, &sheet).await,
        }
    }

    /// Every call is made even if one fails, so that the next pass pays for the gaps alone.
    async fn mark(&self, case: &Case<'_>, model: &Model, sheet: &Sheet) -> Result<Score> {
        let settle = async |call: &Call| -> Result<Vec<(usize, Finding)>> {
            let work = async |attempt: &Attempt| {
                let read =
                    |answer: crate::model::Answer| call.read(&answer.text.ok_or("was empty")?);
                ask::ask(attempt, model, &call.question(), sheet.manner.chances, read).await
            };
            let findings = self.verdict(&case.call_job(model, call), work).await?;
            Ok(call.points.iter().copied().zip(findings).collect())
        };
        let by_exhibit = sheet.calls(self.panel.batch)?;
        let results = join_all(by_exhibit.iter().filter_map(|calls| calls.split_first()).map(
            async |(first, rest)| {
                // One call goes ahead, so that the others find the work in the provider's cache.
                let first = settle(first).await;
                let is_hopeless =
                    first.as_ref().is_err_and(|error| error.message.starts_with(ask::TOO_LONG));
                let rest = join_all(rest.iter().filter(|_| !is_hopeless).map(settle)).await;
                [first].into_iter().chain(rest)
            },
        ));
        let (mut findings, mut failure) = (Vec::new(), None);
        for result in results.await.into_iter().flatten() {
            match result {
                Ok(settled) => findings.extend(settled),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            let open = sheet.points.len() - findings.len();
            return Err(error.about(format!("no verdict on {open} of {}", sheet.points.len())));
        }
        findings.sort_by_key(|(position, _)| *position);
        let findings: Vec<_> = findings.into_iter().map(|(_, finding)| finding).collect();
        let (score, mut record) = (sheet.manner.add_up)(&sheet.points, &findings);

        let (layout, batch) = (self.panel.layout, self.panel.batch);
        let path = layout
            .task_dir(case.mode, &case.task.id)
            .join(format!("verdicts/{}.json", case.rollout.result.label));
        (record["format_version"], record["judge_model"], record["judge_batch"]) =
            (json!(FormatVersion), json!(model.name), json!(batch));
        files::write_json(&path, &record)?;
        let raw = Raw {
            judge: Some(model.name.clone()),
            judge_batch: Some(batch).filter(|batch| *batch > 1),
            verdicts: Some(layout.relative(&path)),
            ..score.raw
        };
        Ok(Score { raw, ..score })
    }

    async fn verdict<T: Serialize + DeserializeOwned>(
        &self,
        job: &Job,
        work: impl AsyncFn(&Attempt) -> Result<Verdict<T>>,
    ) -> Result<T> {
        match self.queue.run(job, work).await?.result {
            Verdict::Scored(verdict) => Ok(verdict),
            Verdict::Unscored(reason) => {
                self.queue.set_aside(&job.dir, &reason).and(Err(Error::failed(reason)))
            }
        }
    }
}
