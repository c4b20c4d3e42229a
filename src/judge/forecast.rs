//! The calls that judging will make, and what they are likely to cost.

use std::collections::BTreeSet;

use serde::Serialize;

use super::grader::{Grader, Method, Submission};
use crate::base::error::Result;
use crate::gateway::model::{Question, Tokens};
use crate::runtime::Job;

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1_500;
const TOKENS_PER_VERDICT: usize = 250;
/// Providers cache no prefix with fewer tokens than this.
const LEAST_CACHED: u64 = 1_024;

#[derive(Default, Serialize)]
pub struct Forecast {
    pub rollouts: usize,
    pub checks: usize,
    /// The calls that are still to be made, retries aside.
    pub calls: usize,
    /// The calls that were made earlier, and kept.
    pub stored_calls: usize,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The cost if the provider caches what the calls about one answer share.
    pub usd: Option<f64>,
    pub usd_without_cache: Option<f64>,
    /// Why some rollouts cannot be scored.
    pub problems: BTreeSet<String>,
}

impl Forecast {
    /// Each submission comes with its task's id, or is the reason why that task has none.
    pub fn of<'a>(
        grader: &Grader,
        submissions: impl ExactSizeIterator<Item = (&'a str, Result<Submission<'a>>)>,
    ) -> Self {
        let free = grader.model.and_then(|model| model.price.as_ref()).map(|_| 0.0);
        let rollouts = submissions.len();
        let mut forecast = Self { rollouts, usd: free, usd_without_cache: free, ..Self::default() };
        for (task, submission) in submissions {
            let added = submission.and_then(|submission| forecast.add(grader, &submission));
            if let Err(error) = added {
                forecast.problems.insert(format!("{task}: {error}"));
            }
        }
        forecast
    }

    pub fn jobs(&self) -> usize {
        self.checks + self.calls + self.stored_calls
    }

    fn add(&mut self, grader: &Grader, submission: &Submission) -> Result<()> {
        match grader.method(submission)? {
            Method::Known(_) => {}
            Method::Check(_) => self.checks += 1,
            Method::Rating(model, prompt) => {
                let question = Question { text: &prompt, ..Question::default() };
                let job = grader.rating_job(submission, model, &prompt);
                self.add_call(grader, &job, &question, 1, false);
            }
            Method::Sheet(model, sheet) => {
                for calls in sheet.calls(grader.batch)? {
                    let before = self.calls;
                    for call in &calls {
                        let verdicts =
                            call.points.iter().map(|at| sheet.points[*at].criteria).sum();
                        let job = grader.call_job(submission, model, call);
                        let is_cached = self.calls > before;
                        self.add_call(grader, &job, &call.question(), verdicts, is_cached);
                    }
                }
            }
        }
        Ok(())
    }

    fn add_call(
        &mut self,
        grader: &Grader,
        job: &Job,
        question: &Question,
        verdicts: usize,
        is_cached: bool,
    ) {
        if job.dir.exists() {
            self.stored_calls += 1;
            return;
        }
        let shared = (question.material.len() / BYTES_PER_TOKEN) as u64;
        let own = question.text.len() / BYTES_PER_TOKEN + question.images.len() * TOKENS_PER_IMAGE;
        let fresh = Tokens {
            input: shared + own as u64,
            output: (verdicts * TOKENS_PER_VERDICT) as u64,
            ..Tokens::default()
        };
        let cached = match is_cached {
            _ if shared < LEAST_CACHED => fresh,
            true => Tokens { cached: shared, ..fresh },
            false => Tokens { cache_write: shared, ..fresh },
        };
        self.calls += 1;
        self.input_tokens += fresh.input;
        self.output_tokens += fresh.output;
        let price = grader.model.and_then(|model| model.price.as_ref());
        for (sum, tokens) in [(&mut self.usd, cached), (&mut self.usd_without_cache, fresh)] {
            *sum = sum.zip(price).map(|(sum, price)| sum + price.of(&tokens));
        }
    }
}
