//! The rating judge: a model gives the deliverables 0 to 100.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::{Metric, Raw, Score, Verdict};
use crate::bench::Task;
use crate::document;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::client::Client;
use crate::model::failure::Failure;
use crate::queue::Attempt;
use crate::store::hash::Key;
use crate::text;

const MAX_WORK: usize = 120_000;
const MAX_OUTPUT_TOKENS: u32 = 8_192;
const TIMEOUT: Duration = Duration::from_secs(300);
const CHANCES: u32 = 3;
const REMINDER: &str = "\nAn earlier reply could not be read. Write the JSON object alone.";

pub fn prompt(task: &Task, output: &Path) -> Result<String> {
    let (assignment, work) = (task.text.trim(), document::render_dir(output, MAX_WORK)?);
    // A text cannot hold its own hash, so the work cannot close its fence.
    let fence = format!("<<{}>>", Key::of([assignment, &work]).finish());
    let context = minijinja::context! { fence, assignment, work };
    let prompt = minijinja::Environment::new().render_str(include_str!("rating.md"), context);
    prompt.map_err(|error| Error::fatal(format!("the judge's template is not valid: {error}")))
}

pub async fn run(attempt: &Attempt<'_>, model: &Model, prompt: &str) -> Result<Verdict> {
    let lease = attempt.lease(model)?;
    let client = Client::new(lease.endpoint.clone())?;
    let verdict = attempt.unless_interrupted(async {
        tokio::select! {
            verdict = ask(&client, model, prompt) => verdict,
            () = lease.over(TIMEOUT * CHANCES) => Ok(Verdict::Unscored("the judge ran out of time".to_owned())),
        }
    });
    let verdict = verdict.await;
    attempt.charge(lease.spend());
    lease.fault().filter(|_| verdict.is_ok()).map_or(verdict?, Err)
}

async fn ask(client: &Client, model: &Model, prompt: &str) -> Result<Verdict> {
    let mut problem = String::new();
    for chance in 0..CHANCES {
        let prompt = if chance == 0 { prompt.to_owned() } else { format!("{prompt}{REMINDER}") };
        let reply = match client.ask(&prompt, MAX_OUTPUT_TOKENS).await {
            Ok(reply) => reply,
            Err(error) if matches!(error.failure, Failure::ContextFull | Failure::Refused) => {
                return Ok(Verdict::Unscored(format!(
                    "the judge would not read it: {}",
                    error.message
                )));
            }
            Err(error) => return Err(Error::transient(error.message)),
        };
        match read(&reply) {
            Ok((score, reason)) => {
                let raw = Raw {
                    metric: Some(Metric::Rating),
                    reason,
                    score: Some(score),
                    judge: Some(model.name.clone()),
                };
                return Ok(Verdict::Scored(Score {
                    n_passed: score.into(),
                    n_criteria: 100.0,
                    all_pass: score == 100,
                    raw,
                }));
            }
            Err(found) => problem = found.to_owned(),
        }
    }
    Ok(Verdict::Unscored(format!("in {CHANCES} tries the judge's reply {problem}")))
}

/// Exactly one verdict counts. A reply that quotes another before its own is not guessed at.
fn read(reply: &str) -> Result<(u8, String), &'static str> {
    let (mut verdicts, mut rest) = (Vec::new(), reply);
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        rest = &rest[start + if value.is_some() { values.byte_offset() } else { 1 }..];
        verdicts.extend(value.filter(|value| value.get("score").is_some()));
    }
    let verdict = match verdicts.as_slice() {
        [] => return Err("held no verdict"),
        [verdict] => verdict,
        _ => return Err("held several verdicts"),
    };
    let score = verdict["score"]
        .as_u64()
        .and_then(|score| u8::try_from(score).ok())
        .filter(|score| *score <= 100);
    let reason = text::head(verdict["rationale"].as_str().unwrap_or_default(), 2_000);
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
