//! What one run of an agent program is given.

use std::path::Path;

use serde_json::{Value, json};

use crate::agent::Web;
use crate::base::error::{Error, Result};
use crate::base::store::scratch::WorkDir;
use crate::formats::harness::Tree;
use crate::gateway::model::{Effort, Endpoint};
use crate::sandbox::Program;

/// How an agent program gets to its model.
pub enum Access<'a> {
    Gateway(&'a Endpoint),
    /// The program reaches the model, which is named here, with a login that it saved.
    SavedLogin(&'a str),
}

impl Access<'_> {
    pub(super) fn gateway(&self) -> Result<&Endpoint> {
        match self {
            Self::Gateway(endpoint) => Ok(endpoint),
            Self::SavedLogin(_) => Err(Error::fatal("this agent program cannot use a saved login")),
        }
    }

    /// The model's name without its provider.
    pub(super) fn model_id(&self) -> &str {
        match self {
            Self::Gateway(endpoint) => &endpoint.id,
            Self::SavedLogin(name) => name.split_once('/').map_or(name, |(_, id)| id),
        }
    }
}

/// The limits under which a benchmark runs an agent. Only OpenCode heeds those other than `uses_web`.
#[derive(Clone, Copy, Default)]
pub struct AgentLimits {
    /// The agent gets only a shell, the file tools and skills.
    pub core_tools_only: bool,
    pub steps: Option<u32>,
    /// How often an agent that has stopped is asked to finish.
    pub reminders: usize,
    /// The built-in agent gets its web tools.
    pub uses_web: bool,
}

/// One run of an agent program.
pub struct Session<'a> {
    pub work: &'a WorkDir,
    pub prompt: &'a str,
    /// The harness, which is already in the workspace. The improver runs without one.
    pub harness: Option<&'a Tree>,
    pub access: Access<'a>,
    pub effort: Effort,
    /// A reply cut off by the output limit should end the session, where the program allows that.
    pub stop_at_cutoff: bool,
    pub agent_limits: AgentLimits,
    pub web: Web,
}

/// A program and its standard input.
pub type Launch = (Program, String);

/// Adds the endpoint's limits to a model's config, in the form of the library that Pi and DeepSeek Harness share.
pub fn add_limits(model: &mut Value, endpoint: &Endpoint) {
    if let Some(tokens) = endpoint.context() {
        model["contextWindow"] = json!(tokens);
    }
    if let Some(tokens) = endpoint.longest_reply() {
        model["maxTokens"] = json!(tokens);
    }
    if let Some(kinds) = input_kinds(endpoint) {
        model["input"] = json!(kinds);
    }
}

/// The kinds of input that the model takes, if they are known.
pub fn input_kinds(endpoint: &Endpoint) -> Option<&'static [&'static str]> {
    Some(if endpoint.abilities?.sees_images { &["text", "image"] } else { &["text"] })
}

pub fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
