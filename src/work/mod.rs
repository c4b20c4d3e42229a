//! Unattended plans: steps that a harness works through in a user's folder. Each try is a rollout.

mod changes;
mod draft;
mod folder;
pub mod harness;
mod landing;
mod outcome;
mod plan;
mod prompts;
mod runner;
mod schedule;
mod source;
mod step;

pub use self::draft::draft;
pub use self::folder::Folder;
pub use self::outcome::{State, StepResult};
pub use self::plan::{Plan, Step};
pub use self::runner::PlanRunner;
pub use self::source::Source;
