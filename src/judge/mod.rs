//! Scores a rollout: by the task's check, its verifier, or a judge model.
//!
//! What cannot be measured is unscored, with the reason. Only an agent's own failure is a zero.

mod ask;
mod check;
mod checked_copy;
mod checker;
mod command;
mod forecast;
mod grader;
mod helpers;
mod jb;
mod lab;
mod matching;
mod proof;
mod rating;
mod score;
mod scoring;
mod sheet;
mod signs;
mod subject;
mod trial;
mod verifier;

pub use self::ask::{fence, fill};
pub use self::checked_copy::CheckedCopy;
pub use self::forecast::Forecast;
pub use self::grader::{Grader, Submission};
pub use self::proof::Proof;
pub use self::score::{Raw, Score};
pub use self::scoring::Judge;
pub use self::subject::Subject;
pub use self::trial::try_verdict;
