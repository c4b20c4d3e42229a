//! What a tool is given by the turn that calls it.

use std::sync::Arc;

use futures::future::BoxFuture;
use genai::chat::ToolCall;

use crate::agent::conversation::Conversation;
use crate::agent::event::Ending;
use crate::agent::inbox::Inbox;
use crate::agent::models::ModelConnection;
use crate::agent::state::SharedState;
use crate::base::error::Result;
use crate::formats::document::images::Image;

/// The agent's loop. It calls the tools, so the tools that run a subagent's turn get it as a value.
pub type RunTurn = for<'a> fn(
    &'a Arc<SharedState>,
    &'a mut Conversation,
    Option<String>,
) -> BoxFuture<'a, Result<Ending>>;

pub struct CallContext<'a> {
    pub shared: &'a Arc<SharedState>,
    /// `None` if the caller is the main agent.
    pub subagent_id: Option<&'a str>,
    pub inbox: &'a Arc<Inbox>,
    pub model: &'a ModelConnection,
    pub run_turn: RunTurn,
    pub call: &'a ToolCall,
    /// The most characters that the result may have.
    pub limit: usize,
    /// Pictures that the tool wants shown to the model after its result.
    pub pictures: Vec<Image>,
}
