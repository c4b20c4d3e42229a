//! Questions that take many rollouts, and the verdict that answers them. Each study is one file that
//! is given a [`Study`].

pub mod audit;
pub mod check;
mod claim;
pub mod climb;
mod comparison;
mod context;
mod cost;
pub mod demo;
pub mod eval;
pub mod evaluation;
pub mod general;
mod harness;
mod history;
pub mod improve;
pub mod judging;
mod live;
mod measurement;
pub mod mine;
pub mod revisions;
mod sample;
pub mod setup;
pub mod single_rollout;

pub mod sweep;
mod verdict;

pub use self::claim::{Claim, Goal};
pub use self::comparison::{Comparison, TaskResult, percent};
pub use self::context::Study;
pub use self::cost::{ByUnit, Cost, Costs};
pub use self::harness::{Destination, Harness};
pub use self::measurement::Measurement;
pub use self::sample::Sample;
pub use self::setup::{Roles, Setup};
pub use self::verdict::{Cause, MadeFor, Search, Verdict};
