//! Makes tasks from a repository: from its commits, from bugs planted in it, and from its agent's logs.

/// Gives the value of a candidate that is kept, and returns from the function with one that is dropped.
macro_rules! keep {
    ($candidate:expr) => {
        match $candidate {
            Ok(kept) => kept,
            Err(dropped) => return Ok(Err(dropped.into())),
        }
    };
}

mod brief;
mod bugs;
mod commits;
pub mod first_tasks;
mod logs;
mod miner;
mod pace;
mod record;
mod run;
mod sources;
mod trial;

pub use self::miner::{Miner, Origin};
pub use self::record::{Outcome, Record, STATE_DIR, Source};
pub use self::run::Mined;
