//! The one runtime of a command: its queue of jobs, and the gateway, ledger and sandbox that they share.
//!
//! Every paid step is a job. A finished one is a folder that was committed by one rename, so
//! asking for it again costs nothing. A fault is never stored.

mod attempt;
mod averages;
mod command_conditions;
mod conditions;
pub mod container;
mod job;
mod log;
mod notices;
mod options;
mod pace;
pub mod policy;
mod progress;
mod queue;
mod reminder;
mod reporter;
mod run;
mod services;
mod slots;
pub mod slurm;
pub mod status;
mod stop;
mod stored_conditions;
mod worker;
pub mod workers;

pub use self::attempt::Attempt;
pub use self::averages::{Averages, JobCount};
pub use self::command_conditions::CommandConditions;
pub use self::conditions::{Condition, Conditions};
pub use self::job::{Done, Job, JobKind, Urgency, stored_results};
pub use self::log::Decision;
pub use self::options::{FailureMode, Options, Retries};
pub use self::queue::Runtime;
pub use self::slurm::Slurm;
pub use self::worker::{AgentRequest, Run, Worker};
