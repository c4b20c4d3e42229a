//! What an agent did, in the Agent Trajectory Interchange Format (ATIF).
//!
//! The format refuses unknown keys, so what is ours alone goes in `extra`.

mod outcome;
pub mod render;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

pub use self::outcome::Outcome;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trajectory {
    pub schema_version: String,
    pub session_id: Option<String>,
    pub trajectory_id: Option<String>,
    pub agent: Agent,
    pub steps: Vec<Step>,
    pub final_metrics: Option<FinalMetrics>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectories: Vec<Trajectory>,
    pub extra: Option<RunFacts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunFacts {
    pub outcome: Outcome,
    /// The folder that the agent ran in, which is gone when anyone reads this.
    pub workspace: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    pub version: String,
    pub model_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    System,
    User,
    Agent,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub step_id: usize,
    pub source: Source,
    pub message: String,
    pub reasoning_content: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    pub observation: Option<Observation>,
    pub metrics: Option<Metrics>,
    #[serde(default, skip_serializing_if = "Flags::is_clear")]
    pub extra: Flags,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool_call_id: String,
    pub function_name: String,
    pub arguments: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    pub results: Vec<ToolResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub source_call_id: String,
    pub content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectory_ref: Vec<SubagentRef>,
    #[serde(default, skip_serializing_if = "Flags::is_clear")]
    pub extra: Flags,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubagentRef {
    pub trajectory_id: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flags {
    #[serde(default)]
    pub is_error: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Metrics {
    /// All input tokens, cached ones included.
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    pub cached_tokens: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalMetrics {
    pub total_prompt_tokens: u64,
    pub total_completion_tokens: u64,
    pub total_cached_tokens: u64,
    pub total_cost_usd: Option<f64>,
    pub total_steps: usize,
}

impl Flags {
    fn is_clear(&self) -> bool {
        !self.is_error
    }
}

impl Step {
    pub fn said(source: Source, message: impl Into<String>) -> Self {
        Self { source, message: message.into(), ..Self::default() }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self { extra: Flags { is_error: true }, ..Self::said(Source::System, message) }
    }
}

impl ToolCall {
    /// The format requires an object as `arguments`, so anything else that a model sent is wrapped in one.
    pub fn new(id: &str, name: &str, arguments: Value) -> Self {
        let arguments = match arguments {
            Value::Object(object) => object,
            other => Map::from_iter([("malformed".to_owned(), other)]),
        };
        Self { tool_call_id: id.to_owned(), function_name: name.to_owned(), arguments }
    }
}

impl ToolResult {
    pub fn new(call_id: &str, content: String, is_error: bool) -> Self {
        let (source_call_id, extra) = (call_id.to_owned(), Flags { is_error });
        Self { source_call_id, content, subagent_trajectory_ref: Vec::new(), extra }
    }
}

impl Trajectory {
    pub fn new(name: &str, version: &str) -> Self {
        let agent = Agent { name: name.to_owned(), version: version.to_owned(), model_name: None };
        Self { schema_version: "ATIF-v1.8".to_owned(), agent, ..Self::default() }
    }

    pub fn tool_calls(&self) -> usize {
        self.steps.iter().map(|step| step.tool_calls.len()).sum()
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(Step { step_id: self.steps.len() + 1, ..step });
    }

    /// Adds a result to the latest step that made its call. A result without a call is dropped.
    pub fn observe(&mut self, result: ToolResult) {
        let made_it = |step: &&mut Step| {
            step.tool_calls.iter().any(|call| call.tool_call_id == result.source_call_id)
        };
        if let Some(step) = self.steps.iter_mut().rfind(made_it) {
            step.observation.get_or_insert_default().results.push(result);
        }
    }
}
