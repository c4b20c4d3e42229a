//! What the agents of a plan are told.

use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use super::outcome::{GateResult, StepResult};
use super::plan::{Plan, REVIEW, Step};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::formats::harness::Tree;

const MAX_REPLY: usize = 1_000;
const MAX_FILES: usize = 30;
/// The most characters that a prompt spends on describing other steps.
const MAX_EARLIER: usize = 40_000;

/// Another step and its result, which an agent's prompt describes.
pub struct Earlier<'a> {
    pub step: &'a Step,
    pub report: StepResult,
}

/// Why a step's last try was not accepted.
#[derive(Serialize)]
pub struct FailedTry<'a> {
    #[serde(flatten)]
    pub verdict: &'a GateResult,
    pub left_out: &'a [String],
    /// The last try's edits that conflict, and so are missing from the new copy.
    pub unfit: String,
}

fn render(template: &str, facts: &Value) -> Result<String> {
    let environment = crate::method::prompts::environment();
    environment.render_str(template, Serde(facts)).map_err(|error| Error::fatal(error.to_string()))
}

pub fn step(
    plan: &Plan,
    step: &Step,
    harness: &Tree,
    before: &[Earlier],
    setback: Option<FailedTry>,
) -> Result<String> {
    let subagent = harness.subagents().find(|(name, _)| Some(*name) == step.role.as_deref());
    let persona = subagent.map(|(_, header)| header.body);
    let room = (MAX_EARLIER / before.len().max(1) / 2).min(MAX_REPLY);
    let before = before.iter().map(|Earlier { step, report }| {
        json!({
            "id": step.id, "task": text::cut(&step.task, room), "is_done": report.is_done(),
            "note": text::cut(&report.note, room), "files": report.files.iter().take(MAX_FILES.min(room / 30)).collect::<Vec<_>>(),
        })
    });
    let facts = json!({
        "id": step.id, "is_review": step.id == REVIEW, "goal": plan.goal, "role": step.role, "persona": persona, "task": step.task,
        "gate": step.gate, "before": Vec::from_iter(before),
        "setback": setback.map(|last| FailedTry { left_out: &last.left_out[..last.left_out.len().min(MAX_FILES)], ..last }),
    });
    render(include_str!("prompts/step.md"), &facts)
}

pub fn draft(requirements: &str, harness: &Tree, rejected: Option<&Rejected>) -> Result<String> {
    let mut roles = Vec::new();
    for (name, header) in harness.subagents() {
        roles.push(json!({"name": name, "description": header.description}));
    }
    let facts = json!({"requirements": requirements, "roles": roles, "rejected": rejected});
    render(include_str!("prompts/draft.md"), &facts)
}

#[derive(Serialize)]
pub struct Rejected {
    pub plan: String,
    pub problem: String,
}
