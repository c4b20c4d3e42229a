//! Scores the stored answers of a run, or its base rollouts.

mod pass;
pub mod rows;
mod target;

pub use self::pass::{Judging, answers, bases};
pub use self::target::Target;
