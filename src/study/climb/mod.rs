//! The search of `improve`: rounds that each mend one cause of failure, behind a gate.
//!
//! It knows tasks and harnesses by name alone, and does its work through a [`Ground`].

mod aiming;
mod allowance;
mod attempt;
mod gate;
mod ground;
mod lanes;
mod lead;
mod loss;
mod round;
mod saving;
#[cfg(test)]
mod saving_simulations;
mod search;
#[cfg(test)]
mod simulations;
mod standing;
mod state;
mod surveying;

pub use self::allowance::{LAST_CHECK, Limits};
pub use self::ground::{Edit, Ground, Group, Probe};
pub use self::round::{Decision, Ending, Round};
pub use self::saving::{Cutting, save};
pub use self::search::{climb, conclude};
pub use self::standing::{NEUTRAL, Sample};
pub use self::state::{Aim, Cause, Climb};
