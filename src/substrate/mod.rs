//! Substrates: the agent programs that a harness runs on. Each has a folder, and a line in `Name::ALL`.

mod claude;
mod codex;
mod command;
mod descriptor;
mod dsh;
pub mod install;
pub mod layout;
mod native;
mod opencode;
mod pi;
mod registry;
mod route;
mod session;
mod transcript;

pub use self::descriptor::{Name, Part, Substrate};
pub use self::route::{Route, login_warnings};
pub use self::session::{Access, AgentLimits, Session};
pub use self::transcript::Transcript;
