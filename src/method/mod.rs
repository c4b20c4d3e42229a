//! The method: Propose, Probe, Compose; then select, reflect and remember.
//!
//! It is plain async code that awaits jobs, and resuming is running it again. No score reaches it,
//! unless the user asks for that.

mod agent_page;
mod call;
mod candidate;
pub mod config;
mod context;
mod control;
pub mod distill;
mod evidence;
pub mod forecast;
mod guard;
mod improver;
mod leaks;
mod library;
mod mode_record;
mod mode_run;
mod pending;
pub mod prompts;
pub mod recipe;
pub mod records;
mod refine;
mod reflect;
mod replies;
pub mod round;
mod select;
mod selector;
mod stage;
pub mod sweep;
mod task_run;

pub use self::candidate::{Observed, Stage, check_page};
pub use self::context::RunContext;
pub use self::improver::Improver;
pub use self::stage::size;
