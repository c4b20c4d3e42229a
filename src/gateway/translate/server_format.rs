//! What the translator needs of each wire format that it serves.

use genai::chat::ToolCall;
use serde_json::Value;

use super::dialogue::Dialogue;
use crate::gateway::model::client::Reply;

/// A wire format as a server speaks it. One value serves one request.
pub(super) trait ServerFormat: Send {
    /// Adds the request's messages and tools. An error says what cannot be translated.
    fn read(&mut self, body: &Value, dialogue: &mut Dialogue) -> Result<(), String>;

    /// The events for the next piece of the reply's text.
    fn text(&mut self, piece: &str) -> Vec<Value>;

    /// The last events of the stream, and the reply as it looks unstreamed.
    fn finish(&mut self, reply: &Reply) -> (Vec<Value>, Value);

    /// An event for a failure, where the format's clients look for it in the stream.
    fn failure_event(&self, _error: &Value) -> Option<Value> {
        None
    }
}

/// A call's arguments as the model wrote them, also if they are no JSON: the agent is the one to tell it so.
pub fn arguments_of(call: &ToolCall) -> String {
    call.fn_arguments.as_str().map_or_else(|| call.fn_arguments.to_string(), str::to_owned)
}
