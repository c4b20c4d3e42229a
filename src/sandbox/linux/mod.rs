//! Confinement on Linux: Landlock for files and signals, and namespaces where the system allows them.

mod namespaces;
mod ruleset;

pub use self::namespaces::{connect_in, enter, listen_in, probe_namespaces};
pub use self::ruleset::{confine_thread, probe_landlock, spawn_confined};
