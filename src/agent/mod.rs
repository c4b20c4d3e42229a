//! The built-in agent: a process that reads one assignment on stdin, works in its directory, and
//! prints what happens as JSON lines.

mod conversation;
pub mod event;
mod history;
mod hooks;
mod kit;
mod shell;
mod tools;

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use self::conversation::Conversation;
use self::event::Event;
use self::kit::Kit;
use crate::error::{At, Result};
use crate::harness::{NATIVE, Tree};
use crate::model::client::Client;
use crate::model::{Effort, Endpoint};

pub const SUBCOMMAND: &str = "__agent";

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub prompt: String,
    pub endpoint: Endpoint,
    pub effort: Effort,
    /// The harness's files. The working directory has them too, among others that may look alike.
    pub harness: BTreeMap<String, String>,
    /// Whether to go on after a reply that the output limit cut off.
    pub recover_from_cutoffs: bool,
}

/// What a conversation shares with those of its subagents.
struct Runtime {
    assignment: Assignment,
    client: Client,
    kit: Kit,
}

pub async fn main() -> Result<()> {
    let assignment: Assignment = serde_json::from_reader(io::stdin().lock()).at("stdin")?;
    let runtime = Runtime {
        client: Client::new(assignment.endpoint.clone())?,
        kit: Kit::load(
            std::env::current_dir().at(".")?,
            &Tree::new(&NATIVE, assignment.harness.clone()),
        )?,
        assignment,
    };
    match Conversation::main(&runtime).run().await {
        Ok(ending) => Event::End { outcome: ending.outcome, reply: ending.reply }.emit(),
        Err(fault) => Event::Fault { message: fault.message }.emit(),
    }
    Ok(())
}
