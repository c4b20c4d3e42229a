//! The built-in agent. One loop serves rollouts, the terminal and the server.

mod calls;
mod conversation;
pub mod event;
pub mod guardrails;
mod history;
mod hooks;
mod inbox;
mod kit;
mod models;
mod place;
pub mod protocol;
mod rollout;
mod runtime;
pub mod server;
pub mod session;
mod shell;
mod tools;
mod workspace;

pub use self::rollout::{Assignment, SUBCOMMAND, main};
pub use self::tools::{Web, fetch};
