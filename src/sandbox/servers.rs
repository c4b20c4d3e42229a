//! Which processes are servers. A container task may ask for one, and is graded while it runs.

use std::collections::HashSet;
use std::fs;

use rustix::process::Pid;

/// The inodes of the sockets that take connections or datagrams from anyone.
pub struct Listening(HashSet<String>);

impl Listening {
    pub fn now() -> Self {
        // Each table with the column and value of that state, and the column of the inode.
        let tables = [
            ("tcp", "0A", 9),
            ("tcp6", "0A", 9),
            ("udp", "07", 9),
            ("udp6", "07", 9),
            ("unix", "00010000", 6),
        ];
        let inodes = tables.into_iter().flat_map(|(name, state, inode)| {
            let table = fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
            let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
            let listening = rows.filter(|row| row.get(3) == Some(&state));
            listening
                .filter_map(|row| Some(format!("socket:[{}]", row.get(inode)?)))
                .collect::<Vec<_>>()
        });
        Self(inodes.collect())
    }

    /// A process that we may not look into has changed its user, as services do.
    pub fn includes(&self, pid: Pid) -> bool {
        let is_hidden =
            |error: &std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
        match fs::read_dir(format!("/proc/{pid}/fd")) {
            Ok(open) => open.flatten().any(|file| match fs::read_link(file.path()) {
                Ok(target) => self.0.contains(&*target.to_string_lossy()),
                Err(error) => is_hidden(&error) && !is_dead(pid),
            }),
            Err(error) => is_hidden(&error) && !is_dead(pid),
        }
    }
}

fn is_dead(pid: Pid) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).map_or(true, |command| command.is_empty())
}
