//! What one job is held to, and which parts of that a kernel cannot enforce by itself.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Grants;

/// A part of the sandbox that the supervisor's broker must enforce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gap {
    /// Shared memory and terminals of the job's own.
    Devices,
    /// The modes, owners, times and lengths of other files.
    Attributes,
    /// Renames and links between the job's own folders.
    Moves,
    Signals,
    UnixSockets,
    Network,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Restrictions {
    pub grants: Grants,
    /// The version of Landlock's interface to use.
    pub landlock: u32,
    pub has_own_mounts: bool,
    pub has_own_network: bool,
    pub is_network_closed: bool,
    /// The ports on loopback that a job in a closed network reaches, besides those of its own servers.
    pub ports: Vec<u16>,
    /// The folder that stands in for `/dev/shm` where the job has no mounts of its own.
    pub shared_memory: PathBuf,
}

impl Restrictions {
    pub fn gaps(&self) -> impl Iterator<Item = Gap> + use<> {
        [
            (Gap::Devices, !self.has_own_mounts && self.has_own_devices()),
            (Gap::Attributes, !self.has_own_mounts),
            (Gap::Moves, self.landlock < 2),
            (Gap::Signals, self.landlock < 6),
            (Gap::UnixSockets, self.landlock < 9),
            (Gap::Network, self.is_network_closed && !self.has_own_network),
        ]
        .into_iter()
        .filter_map(|(gap, is_open)| is_open.then_some(gap))
    }

    /// A job that the user has given the machine's shared memory gets none of its own.
    pub fn has_own_devices(&self) -> bool {
        !self.grants.read.iter().chain(&self.grants.write).any(|path| path.starts_with("/dev/shm"))
    }

    /// The real paths of the files and folders that the job may write. A device's mode is not the job's to change.
    #[cfg(target_os = "linux")]
    pub fn changeable(&self) -> impl Iterator<Item = PathBuf> {
        let granted = self.grants.write.iter().chain([&self.shared_memory]);
        let real = granted.filter_map(|path| path.canonicalize().ok());
        real.filter(|path| path.is_dir() || path.is_file())
    }
}
