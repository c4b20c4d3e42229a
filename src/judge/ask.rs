//! Puts a question to the judge until its reply holds exactly one verdict.

use std::time::Duration;

use itertools::Itertools;
use minijinja::value::Serde;
use serde_json::Value;

use super::score::Graded;
use crate::base::error::{Error, Result};
use crate::base::store::hash::Key;
use crate::gateway::model::client::Client;
use crate::gateway::model::failure::Failure;
use crate::gateway::model::{Answer, Model, Question};
use crate::runtime::Attempt;

pub const TOO_LONG: &str = "the work is too long for the judge";
const TIMEOUT: Duration = Duration::from_secs(300);
const REMINDER: &str = "\nAn earlier reply could not be read. Write the JSON object alone.";

/// A delimiter line that `texts` cannot hold, since no text holds its own hash.
pub fn fence(texts: &[&str]) -> String {
    format!("<<{}>>", Key::of(texts).finish())
}

/// Fills a template in one pass, so that braces in the values stay text.
pub fn fill(template: &str, values: &Value) -> Result<String> {
    let text = minijinja::Environment::new().render_str(template, Serde(values));
    text.map_err(|error| Error::fatal(format!("the judge's template is not valid: {error}")))
}

/// Asks up to `chances` times. An error of `read` completes the words "the judge's reply".
pub async fn ask<T>(
    attempt: &Attempt<'_>,
    model: &Model,
    question: &Question<'_>,
    chances: u32,
    read: impl Fn(Answer) -> Result<T, &'static str>,
) -> Result<Graded<T>> {
    let lease = attempt.lease(model)?;
    let client = Client::new(lease.endpoint.clone())?;
    let verdict = attempt.unless_interrupted(async {
        tokio::select! {
            verdict = ask_until_readable(&client, question, chances, read) => verdict,
            () = lease.over(TIMEOUT * chances) => Ok(Graded::Unscored("the judge ran out of time".to_owned())),
        }
    });
    let verdict = verdict.await;
    attempt.record(&lease);
    lease.fault().filter(|_| verdict.is_ok()).map_or(verdict?, Err)
}

async fn ask_until_readable<T>(
    client: &Client,
    question: &Question<'_>,
    chances: u32,
    read: impl Fn(Answer) -> Result<T, &'static str>,
) -> Result<Graded<T>> {
    let (mut problem, reminded) = ("", format!("{}{REMINDER}", question.text));
    for chance in 1..=chances {
        let question = Question {
            text: if chance == 1 { question.text } else { &reminded },
            // The last try has no schema, in case the schema is the problem.
            schema: question.schema.clone().filter(|_| chance < chances),
            ..*question
        };
        let answer = match client.ask(&question).await {
            Ok(answer) => answer,
            Err(error) => return of_failure(error.failure, error.message),
        };
        // The same question would hit the same limit, at the highest price that a call can have.
        if answer.is_cut_off {
            return Ok(Graded::Unscored("the judge's reply hit the output limit".to_owned()));
        }
        match read(answer) {
            Ok(verdict) => return Ok(Graded::Scored(verdict)),
            Err(found) => problem = found,
        }
    }
    Ok(Graded::Unscored(format!("in {chances} tries the judge's reply {problem}")))
}

/// A call that failed because of the work leaves it unscored. Any other failure is a fault.
fn of_failure<T>(failure: Failure, message: String) -> Result<Graded<T>> {
    match failure {
        Failure::ContextFull => Ok(Graded::TooLong(format!("{TOO_LONG}: {message}"))),
        Failure::Refused => Ok(Graded::Unscored(format!("the judge would not read it: {message}"))),
        _ => Err(Error::transient(message)),
    }
}

/// The one JSON object in a reply that has `key`. Several are an error: one may be a quote.
pub fn sole_object(reply: &str, key: &str) -> Result<Value, &'static str> {
    let (mut verdicts, mut rest) = (Vec::new(), reply);
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        rest = &rest[start + if value.is_some() { values.byte_offset() } else { 1 }..];
        verdicts.extend(value.filter(|value| value.get(key).is_some()));
    }
    sole(verdicts)
}

/// The only verdict among those found in a reply.
pub fn sole<T>(verdicts: impl IntoIterator<Item = T>) -> Result<T, &'static str> {
    verdicts.into_iter().at_most_one().map_err(|_| SEVERAL)?.ok_or(NO_VERDICT)
}

pub const NO_VERDICT: &str = "held no verdict";
pub const SEVERAL: &str = "held several verdicts";
