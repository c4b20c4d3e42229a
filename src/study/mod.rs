//! Questions that take many rollouts, and the verdict that answers them. Each study is one file that
//! is given a [`Study`].

pub mod check;
mod comparison;
mod context;
pub mod demo;
pub mod eval;
pub mod evaluation;
pub mod general;
mod harness;
pub mod improve;
pub mod judging;
pub mod setup;
pub mod single_rollout;
mod survey;
pub mod sweep;
mod verdict;

pub use self::comparison::{Comparison, Cost, percent};
pub use self::context::Study;
pub use self::harness::{Destination, Harness};
pub use self::setup::{Roles, Setup};
pub use self::verdict::{Measurement, Verdict};
