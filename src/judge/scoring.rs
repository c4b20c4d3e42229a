//! Runs the jobs that score a rollout.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::checker::Checker;
use super::grader::{Grader, Method, Submission};
use super::score::{Graded, Raw, Score};
use super::sheet::{Call, Finding, Sheet};
use super::{ask, rating};
use crate::base::error::Result;
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, files};
use crate::gateway::model::{self, Model};
use crate::rollout::{Draw, Rollout};
use crate::runtime::{Attempt, Job, Runtime};
use crate::tasks::Task;

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub runtime: &'a Runtime,
    pub grader: Grader<'a>,
}

impl Judge<'_> {
    pub fn can_score(&self, task: &Task) -> bool {
        task.has_check() || self.grader.model.is_some()
    }

    /// Hashes what decides the scores of a task's rollouts.
    pub fn fingerprint(&self, task: &Task) -> Result<String> {
        let key = match Checker::of(task, self.grader.python).ok().flatten() {
            Some(checker) => checker.key(self.runtime)?,
            None => Key::of(
                self.grader.model.map(|model| &model.name).into_iter().chain(&task.criteria),
            ),
        };
        Ok(key.finish())
    }

    /// Scores a rollout of `draw` ahead of other jobs. An error says why it has no score.
    pub async fn score(&self, task: &Task, draw: &Draw, rollout: &Rollout) -> Result<Score> {
        let scope = draw.scope.clone();
        let submission = Submission { task, scope, rollout: rollout.clone(), is_awaited: true };
        self.score_submission(&submission).await
    }

    pub async fn score_submission(&self, submission: &Submission<'_>) -> Result<Score> {
        let graded = match self.grader.method(submission)? {
            Method::Known(score) => return Ok(score),
            Method::Sheet(model, sheet) => {
                return self.score_sheet(submission, model, &sheet).await;
            }
            Method::Check(checker) => {
                let job = self.grader.check_job(submission, checker.key(self.runtime)?);
                let output = submission.rollout.output();
                self.grade(&job, async |attempt| checker.grade(attempt, &output).await).await
            }
            Method::Rating(model, prompt) => {
                let job = self.grader.rating_job(submission, model, &prompt);
                self.grade(&job, async |attempt| rating::run(attempt, model, &prompt).await).await
            }
        };
        graded?.into_result()
    }

    /// Every call is made even if one fails, so that the next command pays only for those that failed.
    async fn score_sheet(
        &self,
        submission: &Submission<'_>,
        model: &Model,
        sheet: &Sheet,
    ) -> Result<Score> {
        let ask_one = async |call: &Call| {
            let work = async |attempt: &Attempt| {
                let read = |answer: model::Answer| call.read(&answer.text.ok_or("was empty")?);
                ask::ask(attempt, model, &call.question(), sheet.spec.chances, read).await
            };
            let job = self.grader.call_job(submission, model, call);
            (call.points.clone(), self.grade(&job, work).await)
        };
        let by_excerpt = sheet.calls(self.grader.batch)?;
        let results = join_all(by_excerpt.iter().filter_map(|calls| calls.split_first()).map(
            async |(first, rest)| {
                // One call goes ahead, so that the others find the work in the provider's cache.
                let first = ask_one(first).await;
                let is_too_long = matches!(first, (_, Ok(Graded::TooLong(_))));
                let rest = join_all(rest.iter().filter(|_| !is_too_long).map(ask_one)).await;
                [first].into_iter().chain(rest)
            },
        ));
        let (mut findings, mut failure) = (BTreeMap::<_, Finding>::new(), None);
        for (points, graded) in results.await.into_iter().flatten() {
            match graded.and_then(Graded::into_result) {
                Ok(settled) => findings.extend(points.into_iter().zip(settled)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            let open = sheet.points.len() - findings.len();
            return Err(error.about(format!("no verdict on {open} of {}", sheet.points.len())));
        }
        let findings = Vec::from_iter(findings.into_values());
        let (score, mut record) = (sheet.spec.add_up)(&sheet.points, &findings);

        let Grader { layout, batch, .. } = self.grader;
        let path =
            submission.scope.records.join(format!("verdicts/{}.json", submission.rollout.label()));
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

    /// A job that gives no sure score is set aside, so that the next command tries it again.
    async fn grade<T: Serialize + DeserializeOwned>(
        &self,
        job: &Job,
        work: impl AsyncFn(&Attempt) -> Result<Graded<T>>,
    ) -> Result<Graded<T>> {
        let graded = self.runtime.run(job, work).await?.result;
        let reason = match &graded {
            Graded::Scored(_) => return Ok(graded),
            Graded::Provisional(_) => "an outage may have caused this failure",
            Graded::Unscored(reason) | Graded::TooLong(reason) => reason,
        };
        self.runtime.set_aside(&job.dir, reason).map(|()| graded)
    }
}
