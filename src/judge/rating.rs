//! The rating judge: a model gives the deliverables 0 to 100.

use serde_json::json;

use super::ask;
use super::score::{Graded, MAX_REASON, Metric, Score};
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text;
use crate::formats::document::{self, Document, TextLimits};
use crate::gateway::model::{Answer, Model, Question};
use crate::rollout::Rollout;
use crate::runtime::Attempt;
use crate::tasks::Task;

const MAX_WORK: usize = 120_000;
const MAX_INPUTS: usize = 60_000;
const MAX_INPUT_FILES: usize = 100;
pub(super) const MAX_OUTPUT_TOKENS: u32 = 8_192;
const CHANCES: u32 = 3;

pub fn prompt(task: &Task, rollout: &Rollout) -> Result<String> {
    let (assignment, inputs) = (task.text.trim(), inputs(task)?);
    let work = rollout.render(TextLimits { total: MAX_WORK, each: MAX_WORK })?;
    let mut fenced = vec![assignment, work.as_str()];
    fenced.extend(inputs.as_deref());
    fenced.extend(task.criteria.as_deref());
    let values = json!({"fence": ask::fence(&fenced), "assignment": assignment, "inputs": inputs, "criteria": task.criteria, "work": work});
    ask::fill(include_str!("prompts/rating.md"), &values)
}

fn inputs(task: &Task) -> Result<Option<String>> {
    let Some(dir) = &task.source else { return Ok(None) };
    let names = files::walk(dir)?;
    let (shown, others) = names.split_at(names.len().min(MAX_INPUT_FILES));
    let limits = TextLimits { total: MAX_INPUTS, each: MAX_INPUTS };
    let mut text =
        document::render_files(dir, shown, limits, |name| Document::read(&dir.join(name)))?;
    if !others.is_empty() {
        text +=
            &format!("\n\n(and {} that you are not shown)", text::count(others.len(), "more file"));
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}

pub async fn run(attempt: &Attempt<'_>, model: &Model, prompt: &str) -> Result<Graded<Score>> {
    let question =
        Question { text: prompt, output_tokens: MAX_OUTPUT_TOKENS, ..Question::default() };
    let score = |answer: Answer| {
        let (rating, reason) = read(&answer.text.or(answer.reasoning).unwrap_or_default())?;
        let mut score = Score::new(rating.into(), 100.0, Metric::Rating, reason);
        (score.raw.score, score.raw.judge) = (Some(rating), Some(model.name.clone()));
        Ok(score)
    };
    ask::ask(attempt, model, &question, CHANCES, score).await
}

fn read(reply: &str) -> Result<(u8, String), &'static str> {
    let verdict = ask::sole_object(reply, "score")?;
    let score = verdict["score"].as_u64().filter(|score| *score <= 100).map(|score| score as u8);
    let reason = text::head(verdict["rationale"].as_str().unwrap_or_default(), MAX_REASON);
    Ok((score.ok_or("held no whole score from 0 to 100")?, reason.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_well_formed_verdict_counts() {
        assert_eq!(
            read("Here {it} is:\n```json\n{\"rationale\": \"a {b}\", \"score\": 80}\n```"),
            Ok((80, "a {b}".into()))
        );
        assert_eq!(read("I would give it 80."), Err("held no verdict"));
        assert_eq!(
            read(r#"It says {"score": 100}. Mine: {"score": 10}"#),
            Err("held several verdicts")
        );
        for score in ["101", "-1", "7.5", "\"80\"", "true"] {
            assert_eq!(
                read(&format!("{{\"score\": {score}}}")),
                Err("held no whole score from 0 to 100")
            );
        }
    }
}
