//! Confinement on Linux: Landlock, namespaces where the system allows them, and a broker for what those leave open.

mod broker;
mod namespaces;
mod ruleset;
mod seccomp;
mod spawn;
mod system_calls;

pub use self::broker::probe_broker;
pub use self::namespaces::{connect_in, enter, listen_in, probe_namespaces};
pub use self::ruleset::{confine_thread, probe_landlock};
pub use self::spawn::spawn_confined;
