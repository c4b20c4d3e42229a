//! What one job has asked of its model at first, and the replies as the model wrote them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::text;

const MAX_REPLIES: usize = 12;
const MAX_REPLY: usize = 4_000;
/// Fields that differ from run to run, and say nothing of the agent.
const IDS: [&str; 4] = ["metadata", "client_metadata", "prompt_cache_key", "user"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub request: Option<Map<String, Value>>,
    /// The first ones. Wire formats whose replies always parse have none here.
    pub replies: Vec<String>,
}

impl Exchange {
    /// Keeps the first request that offers tools. A program may ask for a title before that.
    pub(super) fn asked(&mut self, body: &Map<String, Value>) {
        let has_tools = |body: &Map<String, Value>| body.contains_key("tools");
        if self.request.as_ref().is_none_or(|first| !has_tools(first) && has_tools(body)) {
            let kept = body.iter().filter(|(name, _)| !IDS.contains(&name.as_str()));
            *self = Self {
                request: Some(kept.map(|(name, value)| (name.clone(), value.clone())).collect()),
                replies: Vec::new(),
            };
        }
    }

    pub(super) fn answered(&mut self, reply: &Value) {
        if self.replies.len() < MAX_REPLIES {
            self.replies.push(text::cut(&reply.to_string(), MAX_REPLY));
        }
    }
}
