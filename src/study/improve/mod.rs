//! Learns one harness from some tasks and tests it on the others, under one budget.

mod budget_shares;
mod distilled;
mod edits;
pub mod forecast;
mod harnesses;
pub mod next;
mod no_harness;
mod record;
mod split;
mod steps;
mod workplace;

pub use self::split::Split;
pub use self::steps::{Improve, Terms};
