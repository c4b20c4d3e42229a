//! Pictures: shown to the main model, or described for it by the vision model.

use super::context::CallContext;
use crate::agent::toolset::Output;
use crate::base::error::Result;
use crate::formats::document::images::Image;
use crate::gateway::model::Question;

const DESCRIBE: &str = "Describe this for someone who cannot see it. Quote all its text, and give the values in any chart or table.";
const OUTPUT_TOKENS: u32 = 4_000;

/// Adds `pictures` to a tool's output.
pub async fn attach(
    context: &mut CallContext<'_>,
    output: Output,
    pictures: Vec<Image>,
    question: Option<&str>,
) -> Result<Output> {
    if pictures.is_empty() {
        return Ok(output);
    }
    let addition = match context.shared.models.connect_to_vision()? {
        None => {
            context.pictures.extend(pictures);
            "The picture follows.".to_owned()
        }
        Some(model) => {
            let text = question.filter(|question| !question.trim().is_empty()).unwrap_or(DESCRIBE);
            let question = Question {
                images: &pictures,
                text,
                output_tokens: OUTPUT_TOKENS,
                ..Question::default()
            };
            match model.client.ask(&question).await.map_err(|error| model.explain(error)) {
                Ok(answer) => {
                    let description = answer.text.as_deref().unwrap_or("(nothing)");
                    format!("A model that saw the picture says: {description}")
                }
                Err(fault) if fault.is_capped() => return Err(fault),
                Err(fault) => {
                    return Ok(Err(format!("The vision model failed: {}", fault.with_hint())));
                }
            }
        }
    };
    Ok(output.map(|text| format!("{text}\n{addition}")))
}
