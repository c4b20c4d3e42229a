//! Confinement on Linux: Landlock for files and signals, and namespaces where they are to be had.

mod namespaces;
mod ruleset;

use std::io;

pub use self::namespaces::{connect_in, enter, listen_in};
pub use self::ruleset::{confine_thread, spawn_confined};
use super::Kernel;

pub fn probe() -> Kernel {
    let entered = namespaces::unshare_mounts_and_network();
    let works = |step: fn() -> io::Result<()>| entered.is_ok() && step().is_ok();
    Kernel {
        network_namespace: works(namespaces::raise_loopback),
        private_devices: works(namespaces::mount_devices),
        landlock: ruleset::version(),
    }
}
