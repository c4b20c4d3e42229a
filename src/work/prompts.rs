//! What the agents of a plan are told.

use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use super::plan::{Plan, REVIEW, Step};
use super::step::Verdict;
use crate::error::{Error, Result};
use crate::harness::Tree;
use crate::text;

const MAX_REPLY: usize = 1_000;
const MAX_FILES: usize = 30;
/// For all that is said of other steps.
const MAX_EARLIER: usize = 40_000;

/// Another step, as an agent hears of it.
pub struct Earlier<'a> {
    pub step: &'a Step,
    pub report: super::Report,
}

/// What became of a step's last try.
#[derive(Serialize)]
pub struct Setback<'a> {
    #[serde(flatten)]
    pub verdict: &'a Verdict,
    pub left_out: &'a [String],
    /// Its edits that are not in the new copy.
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
    setback: Option<Setback>,
) -> Result<String> {
    let persona = harness
        .subagents()
        .find(|(name, _)| Some(*name) == step.role.as_deref())
        .map(|(_, header)| header.body);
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
        "setback": setback.map(|last| Setback { left_out: &last.left_out[..last.left_out.len().min(MAX_FILES)], ..last }),
    });
    render(include_str!("prompts/step.md"), &facts)
}

pub fn draft(requirements: &str, harness: &Tree, rejected: Option<&Rejected>) -> Result<String> {
    let roles = harness
        .subagents()
        .map(|(name, header)| json!({"name": name, "description": header.description}));
    render(
        include_str!("prompts/draft.md"),
        &json!({"requirements": requirements, "roles": Vec::from_iter(roles), "rejected": rejected}),
    )
}

#[derive(Serialize)]
pub struct Rejected {
    pub plan: String,
    pub problem: String,
}
