//! Learns one harness from some tasks and tests it on the others, under one budget.

mod allocation;
mod budget_shares;
mod no_harness;
mod split;
mod steps;

pub use self::split::Split;
pub use self::steps::{Improve, MODES};
