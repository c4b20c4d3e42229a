//! What each part of a harness costs, and what it does.

mod measure;
mod record;
mod search;
mod usage;

pub use self::measure::{Leaner, Measure};
pub use self::record::{Audit, ENOUGH_ROLLOUTS, Entry, Finding};
pub use self::search::Tally;
