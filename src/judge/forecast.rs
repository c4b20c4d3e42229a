//! The calls that judging will make, and what they are likely to cost.

use std::collections::BTreeSet;

use serde::Serialize;

use super::panel::{Panel, Work};
use super::rows::Target;
use crate::error::Result;
use crate::model::{Question, Tokens};
use crate::queue::Job;

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1_500;
const TOKENS_PER_VERDICT: usize = 250;
/// Providers cache nothing shorter.
const LEAST_CACHED: u64 = 1_024;

#[derive(Default, Serialize)]
pub struct Forecast {
    pub rollouts: usize,
    pub checks: usize,
    /// Still to be made, retries aside.
    pub calls: usize,
    /// Made earlier, and kept.
    pub stored_calls: usize,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// If the provider caches what the calls about one answer share.
    pub usd: Option<f64>,
    pub usd_without_cache: Option<f64>,
    /// Why some rollouts cannot be scored.
    pub problems: BTreeSet<String>,
}

impl Forecast {
    pub fn of(panel: &Panel, targets: &[Target]) -> Self {
        let free = panel.model.and_then(|model| model.price.as_ref()).map(|_| 0.0);
        let mut forecast =
            Self { rollouts: targets.len(), usd: free, usd_without_cache: free, ..Self::default() };
        for target in targets {
            if let Err(error) = forecast.add(panel, target) {
                forecast.problems.insert(format!("{}: {error}", target.summary.task_id));
            }
        }
        forecast
    }

    pub fn jobs(&self) -> usize {
        self.checks + self.calls + self.stored_calls
    }

    fn add(&mut self, panel: &Panel, target: &Target) -> Result<()> {
        let case = panel.case(target.summary, target.mode, target.run_dir()?)?;
        match panel.work(&case)? {
            Work::Settled(_) => {}
            Work::Check(_) | Work::Command(_) => self.checks += 1,
            Work::Rating(model, prompt) => {
                let question = Question { text: &prompt, ..Question::default() };
                self.add_call(panel, &case.rating_job(model, &prompt), &question, 1, false);
            }
            Work::Sheet(model, sheet) => {
                for calls in sheet.calls(panel.batch)? {
                    let before = self.calls;
                    for call in &calls {
                        let verdicts =
                            call.points.iter().map(|at| sheet.points[*at].criteria).sum();
                        self.add_call(
                            panel,
                            &case.call_job(model, call),
                            &call.question(),
                            verdicts,
                            self.calls > before,
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn add_call(
        &mut self,
        panel: &Panel,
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
        let price = panel.model.and_then(|model| model.price.as_ref());
        for (sum, tokens) in [(&mut self.usd, cached), (&mut self.usd_without_cache, fresh)] {
            *sum = sum.zip(price).map(|(sum, price)| sum + price.of(&tokens));
        }
    }
}
