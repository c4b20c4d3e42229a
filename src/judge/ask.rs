//! Puts a question to the judge until its reply holds exactly one verdict.

use std::time::Duration;

use minijinja::value::Serde;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::model::client::Client;
use crate::model::failure::Failure;
use crate::model::{Answer, Model, Question};
use crate::queue::Attempt;
use crate::store::hash::Key;

/// How a reason starts if no other question about the same work would fare better.
pub const TOO_LONG: &str = "the work is too long for the judge";
const TIMEOUT: Duration = Duration::from_secs(300);
const REMINDER: &str = "\nAn earlier reply could not be read. Write the JSON object alone.";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict<T> {
    Scored(T),
    Unscored(String),
}

/// A line that `texts` cannot hold, since no text holds its own hash.
pub fn fence(texts: &[&str]) -> String {
    format!("<<{}>>", Key::of(texts).finish())
}

/// In one pass, so that braces in the values stay text.
pub fn fill(template: &str, values: &Value) -> Result<String> {
    let text = minijinja::Environment::new().render_str(template, Serde(values));
    text.map_err(|error| Error::fatal(format!("the judge's template is not valid: {error}")))
}

/// An error of `read` completes the words "the judge's reply".
pub async fn ask<T>(
    attempt: &Attempt<'_>,
    model: &Model,
    question: &Question<'_>,
    chances: u32,
    read: impl Fn(Answer) -> Result<T, &'static str>,
) -> Result<Verdict<T>> {
    let lease = attempt.lease(model)?;
    let client = Client::new(lease.endpoint.clone())?;
    let verdict = attempt.unless_interrupted(async {
        tokio::select! {
            verdict = insist(&client, question, chances, read) => verdict,
            () = lease.over(TIMEOUT * chances) => Ok(Verdict::Unscored("the judge ran out of time".to_owned())),
        }
    });
    let verdict = verdict.await;
    attempt.charge(lease.spend());
    lease.fault().filter(|_| verdict.is_ok()).map_or(verdict?, Err)
}

async fn insist<T>(
    client: &Client,
    question: &Question<'_>,
    chances: u32,
    read: impl Fn(Answer) -> Result<T, &'static str>,
) -> Result<Verdict<T>> {
    let (mut problem, reminded) = ("", format!("{}{REMINDER}", question.text));
    for chance in 1..=chances {
        let question = Question {
            text: if chance == 1 { question.text } else { &reminded },
            // In case the schema is what goes wrong.
            schema: question.schema.clone().filter(|_| chance < chances),
            ..*question
        };
        let answer = match client.ask(&question).await {
            Ok(answer) => answer,
            Err(error) => {
                let why = match error.failure {
                    Failure::ContextFull => TOO_LONG,
                    Failure::Refused => "the judge would not read it",
                    _ => return Err(Error::transient(error.message)),
                };
                return Ok(Verdict::Unscored(format!("{why}: {}", error.message)));
            }
        };
        // The same question would hit the same limit, at the highest price that a call can have.
        if answer.is_cut_off {
            return Ok(Verdict::Unscored("the judge's reply hit the output limit".to_owned()));
        }
        match read(answer) {
            Ok(verdict) => return Ok(Verdict::Scored(verdict)),
            Err(found) => problem = found,
        }
    }
    Ok(Verdict::Unscored(format!("in {chances} tries the judge's reply {problem}")))
}

/// The one JSON object in a reply that has `key`. A reply that quotes another before its own is not guessed at.
pub fn sole_object(reply: &str, key: &str) -> Result<Value, &'static str> {
    let (mut verdicts, mut rest) = (Vec::new(), reply);
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        rest = &rest[start + if value.is_some() { values.byte_offset() } else { 1 }..];
        verdicts.extend(value.filter(|value| value.get(key).is_some()));
    }
    match verdicts.len() {
        0 => Err(NO_VERDICT),
        1 => Ok(verdicts.remove(0)),
        _ => Err(SEVERAL),
    }
}

pub const NO_VERDICT: &str = "held no verdict";
pub const SEVERAL: &str = "held several verdicts";
