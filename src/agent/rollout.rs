//! The agent as a job: a process that reads one assignment on stdin, works in its directory, and
//! prints what happens as JSON lines.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::conversation::Conversation;
use super::event::{Event, Signal};
use super::guardrails::Rulebook;
use super::harness::LoadedHarness;
use super::models::Models;
use super::state::SharedState;
use super::toolset::{ToolSet, Web};
use super::turn;
use super::workspace::Workspace;
use crate::base::console;
use crate::base::error::{At, Result};
use crate::formats::harness::imported::Imported;
use crate::formats::harness::{NATIVE, Tree};
use crate::gateway::model::{Effort, Endpoint};

pub const SUBCOMMAND: &str = "__agent";

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub prompt: String,
    pub endpoint: Endpoint,
    pub effort: Effort,
    /// The harness's files. The working directory has them too, among others that may look alike.
    pub harness: BTreeMap<String, String>,
    pub imported: Option<Imported>,
    /// Whether to go on after a reply that the output limit cut off.
    pub recover_from_cutoffs: bool,
    pub web: Web,
}

pub async fn main() -> Result<()> {
    let assignment: Assignment = serde_json::from_reader(io::stdin().lock()).at("stdin")?;
    let workspace =
        Workspace { roots: vec![std::env::current_dir().at(".")?], ..Workspace::default() };
    let surface = assignment.imported.map_or(&NATIVE, |imported| NATIVE.with_imported(imported));
    let harness =
        LoadedHarness::load(&Tree::new(surface, assignment.harness), Rulebook::default())?;
    let print = |signal| match signal {
        Signal::Event { event: Event::Text { .. } | Event::Reasoning { .. }, .. } => {}
        Signal::Event { event, .. } => console::json_line(&event),
        _ => {}
    };
    let models = Models::Given(assignment.endpoint);
    let shared = SharedState {
        effort: assignment.effort,
        recover_from_cutoffs: assignment.recover_from_cutoffs,
        ..SharedState::new(models, harness, ToolSet::of_rollout(assignment.web), workspace, print)
    };
    let inbox = Arc::clone(&shared.main_inbox);
    let mut conversation = Conversation { inbox, ..Conversation::default() };
    let ending = turn::run(&Arc::new(shared), &mut conversation, Some(assignment.prompt)).await;
    console::json_line(&match ending {
        Ok(ending) => Event::End { outcome: ending.outcome, reply: ending.reply },
        Err(fault) => Event::Fault { message: fault.message },
    });
    Ok(())
}
