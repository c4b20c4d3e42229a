//! What a repository's commits, its code and its agent's logs offer as tasks. Nothing here runs
//! the repository's code or calls a model: `study::mine` does that.

pub mod bugs;
pub mod change;
pub mod fairness;
pub mod folder;
pub mod history;
pub mod logs;
pub mod message;
pub mod prompts;
pub mod reason;
pub mod releases;
pub mod revision;
pub mod suite;
