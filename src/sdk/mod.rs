//! Drives the built-in agent from Rust.
//!
//! An [`Agent`] is a child process, `harness2 agent serve`, which holds the keys and the sandbox. So the
//! `harness2` program must be installed. It ends when the agent is closed or dropped, or your program ends.
//!
//! ```no_run
//! # async fn run() -> Result<(), harness2::sdk::Error> {
//! use harness2::sdk::{Agent, Policy};
//!
//! let mut agent = Agent::builder().policy("run_command", Policy::Deny).max_tokens(200_000).start().await?;
//! println!("{}", agent.chat("What does this project do?").await?.text);
//! # Ok(())
//! # }
//! ```

mod agent;
mod builder;
mod types;

pub use self::agent::{Agent, Turn};
pub use self::builder::Builder;
pub use self::types::{Call, Error, Event, Policy, Reply, Usage};
