//! Learns one harness from some tasks and tests it on the others, under one budget.

mod budget_shares;
mod cutting;
mod distilled;
mod edits;
pub mod forecast;
mod harnesses;
pub mod next;
mod no_harness;
mod record;
mod sealed;
mod split;
mod steps;
mod terms;
mod workplace;

pub use self::record::Record;
pub use self::split::Split;
pub use self::steps::Improve;
pub use self::terms::Terms;
