//! The agent as its improver is shown it: its model, its tools, its whole prompt and its raw replies.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::store::files;
use crate::base::text;
use crate::gateway::Exchange;
use crate::gateway::model::{Spend, Tokens};
use crate::rollout::Rollout;
use crate::runtime::Run;

const MAX_REQUEST: usize = 200_000;
const NO_REPLIES: &str = "Its model's replies are in the trajectory, as they came.\n";

fn exchange(rollout: &Rollout) -> Result<Exchange> {
    Ok(files::read_json(&rollout.dir.join(Run::EXCHANGE))?.unwrap_or_default())
}

pub fn of(rollout: &Rollout) -> Result<String> {
    let (Run { model, runner, reasoning_effort, timeout, .. }, exchange) =
        (&rollout.result.run, exchange(rollout)?);
    let mut request = String::new();
    for (name, value) in exchange.request.iter().flatten() {
        flatten(name, value, &mut request);
    }
    if request.is_empty() {
        request += "The request was not recorded. The trajectory has the assignment and the tools that were used.\n";
    }
    Ok(format!(
        "# The agent\n\n- Model: {model}\n- Effort: {reasoning_effort}\n- Agent program: {runner}\n- Time for a task: {timeout} s\n\n\
         # Its replies in one run\n\n{}\n# Its first request in that run, with its tools\n\n{}",
        in_words(&exchange),
        text::cut(&request, MAX_REQUEST)
    ))
}

pub fn replies(rollout: &Rollout) -> Result<String> {
    Ok(in_words(&exchange(rollout)?))
}

pub fn tokens(rollout: &Rollout) -> String {
    let Spend { calls, tokens: Tokens { input, output, .. }, .. } = rollout.usage;
    format!(
        "{} read {input} tokens in all, and wrote {output}.\n",
        text::count(calls as usize, "model call")
    )
}

fn in_words(exchange: &Exchange) -> String {
    let lines = (1..).zip(&exchange.replies).map(|(number, reply)| format!("{number}. {reply}\n"));
    Some(String::from_iter(lines)).filter(|text| !text.is_empty()).unwrap_or(NO_REPLIES.to_owned())
}

/// Writes each text of a request whole and under its path, as a prompt is hard to read within JSON.
fn flatten(path: &str, value: &Value, out: &mut String) {
    match value {
        Value::String(text) if text.contains('\n') => {
            *out += &format!("{path}:\n\n{}\n\n", text.trim_end())
        }
        Value::Array(items) if value.to_string().contains("\\n") || path == "tools" => {
            items
                .iter()
                .enumerate()
                .for_each(|(at, item)| flatten(&format!("{path}[{at}]"), item, out));
        }
        Value::Object(fields) if value.to_string().contains("\\n") => {
            fields.iter().for_each(|(name, field)| flatten(&format!("{path}.{name}"), field, out));
        }
        _ => *out += &format!("{path}: {value}\n"),
    }
}
