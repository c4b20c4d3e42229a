//! The built-in agent. One loop serves rollouts, the terminal and the server.
//!
//! From the top down: `rollout` and `session` (with `server` over it) start turns, `turn` is the loop, `tools` carry
//! out the model's calls, `state` is what they work on, and `toolset` says which tools there are.

mod conversation;
mod edit;
pub mod event;
mod executor;
pub mod guardrails;
mod harness;
mod history;
mod hooks;
mod inbox;
mod models;
mod process;
pub mod protocol;
mod rollout;
pub mod server;
pub mod session;
mod state;
mod tools;
mod toolset;
mod turn;
mod workspace;

pub use self::rollout::{Assignment, SUBCOMMAND, main};
pub use self::tools::fetch;
pub use self::toolset::{Web, main_argument};
