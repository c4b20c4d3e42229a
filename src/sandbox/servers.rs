//! Which processes are servers. A container task may ask for one, and is graded while it runs.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};

use rustix::process::Pid;

/// The inodes of the sockets that take connections or datagrams from anyone.
pub struct Listening(HashSet<String>);

impl Listening {
    pub fn now() -> Self {
        // Each table of `/proc/net`, the value that its fourth column has for a listener, and the inode's column.
        let tables = [
            ("tcp", "0A", 9),
            ("tcp6", "0A", 9),
            ("udp", "07", 9),
            ("udp6", "07", 9),
            ("unix", "00010000", 6),
        ];
        let mut inodes = HashSet::new();
        for (name, state, inode) in tables {
            let table = fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
            let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
            let listening = rows.filter(|row| row.get(3) == Some(&state));
            inodes
                .extend(listening.filter_map(|row| Some(format!("socket:[{}]", row.get(inode)?))));
        }
        Self(inodes)
    }

    /// Whether a process listens. One that we may not inspect counts, since services change their user.
    pub fn includes(&self, pid: Pid) -> bool {
        let is_hidden =
            |error: io::Error| error.kind() == ErrorKind::PermissionDenied && !is_dead(pid);
        match fs::read_dir(format!("/proc/{pid}/fd")) {
            Ok(open) => open.flatten().any(|file| match fs::read_link(file.path()) {
                Ok(target) => self.0.contains(&*target.to_string_lossy()),
                Err(error) => is_hidden(error),
            }),
            Err(error) => is_hidden(error),
        }
    }
}

fn is_dead(pid: Pid) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).map_or(true, |command| command.is_empty())
}
