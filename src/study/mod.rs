//! Questions that take many rollouts, and the verdict that answers them. Each study is one file that
//! is given a [`Study`].

pub mod check;
pub mod climb;
mod comparison;
mod context;
pub mod demo;
pub mod eval;
pub mod evaluation;
pub mod general;
mod harness;
mod history;
pub mod improve;
pub mod judging;
mod live;
pub mod mine;
mod sample;
pub mod setup;
pub mod single_rollout;

pub mod sweep;
mod verdict;

pub use self::comparison::{Comparison, Cost, TaskResult, percent};
pub use self::context::Study;
pub use self::harness::{Destination, Harness};
pub use self::sample::Sample;
pub use self::setup::{Roles, Setup};
pub use self::verdict::{Cause, Measurement, Search, Verdict};
