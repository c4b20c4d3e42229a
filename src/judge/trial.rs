//! Asks the judge for one small verdict, with the settings of a benchmark's real questions.

use serde_json::json;

use super::{ask, jb, lab, rating};
use crate::gateway::model::Question;
use crate::gateway::model::client::{CallError, Client};
use crate::tasks::benchmark::BenchName;

const QUESTION: &str = r#"A pupil wrote that 2 + 2 is 4. Reply with only a JSON object, {"score": N}, where N is 100 if that is right and 0 if not."#;

/// The inner error completes the words "the judge's reply".
pub async fn try_verdict(
    client: &Client,
    bench: BenchName,
) -> Result<Result<(), &'static str>, CallError> {
    let spec = match bench {
        BenchName::Jb => Some(&jb::SPEC),
        BenchName::Lab => Some(&lab::SPEC),
        _ => None,
    };
    let schema = json!({"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"], "additionalProperties": false});
    let question = Question {
        text: QUESTION,
        output_tokens: spec.map_or(rating::MAX_OUTPUT_TOKENS, |spec| spec.output_tokens),
        effort: spec.and_then(|spec| spec.effort),
        schema: spec.and_then(|spec| spec.properties).map(|_| schema),
        ..Question::default()
    };
    let answer = client.ask(&question).await?;
    Ok(ask::sole_object(&answer.text.or(answer.reasoning).unwrap_or_default(), "score").map(drop))
}
