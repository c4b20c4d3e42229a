//! Which sockets take connections or datagrams, and which processes hold them.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};

use rustix::process::Pid;

use crate::base::text;

#[derive(PartialEq)]
pub enum Address {
    Port(u16),
    /// A Unix socket's path, or `@` and its name.
    Name(String),
}

/// A row of a table in `/proc/net`.
struct Socket {
    address: Address,
    /// What a descriptor for it links to in `/proc`.
    link: String,
    is_listening: bool,
}

/// Each table, the value that its fourth column has for a listener, and the inode's column.
type Table = (&'static str, &'static str, usize);

const TCP: [Table; 2] = [("tcp", "0A", 9), ("tcp6", "0A", 9)];
const UDP: [Table; 2] = [("udp", "07", 9), ("udp6", "07", 9)];
const UNIX: [Table; 1] = [("unix", "00010000", 6)];

fn sockets(tables: &[Table]) -> Vec<Socket> {
    let mut sockets = Vec::new();
    for (name, listening, inode) in tables {
        let parse = |row: &str| {
            let columns = Vec::from_iter(row.split_whitespace());
            let address = match columns.get(1)?.split_once(':') {
                Some((_, port)) => Address::Port(u16::from_str_radix(port, 16).ok()?),
                None => Address::Name(columns.get(inode + 1..)?.join(" ")),
            };
            let link = format!("socket:[{}]", columns.get(*inode).filter(|it| **it != "0")?);
            Some(Socket { address, link, is_listening: columns.get(3)? == listening })
        };
        let table = text::decode(&fs::read(format!("/proc/net/{name}")).unwrap_or_default());
        sockets.extend(table.lines().skip(1).filter_map(parse));
    }
    sockets
}

/// The TCP ports that some program listens on.
pub fn listening_ports() -> impl Iterator<Item = u16> {
    sockets(&TCP).into_iter().filter_map(|socket| match socket.address {
        Address::Port(port) if socket.is_listening => Some(port),
        _ => None,
    })
}

/// Whether something receives at `address`, and every socket that does is held by one of `processes`.
#[cfg(target_os = "linux")]
pub fn is_served_by(address: &Address, is_udp: bool, processes: &[Pid]) -> bool {
    let mut receiving = match address {
        Address::Name(_) => sockets(&UNIX),
        Address::Port(_) if is_udp => sockets(&UDP),
        Address::Port(_) => sockets(&TCP).into_iter().filter(|it| it.is_listening).collect(),
    };
    receiving.retain(|socket| socket.address == *address);
    let descriptors = processes.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
    let links = descriptors.flatten().filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    let held = HashSet::<_>::from_iter(links.map(|link| link.to_string_lossy().into_owned()));
    let is_held = |socket: &Socket| held.contains(&socket.link);
    match address {
        // Each connection to a Unix socket has its name too, and may have closed since.
        Address::Name(_) => receiving.iter().any(is_held),
        Address::Port(_) => !receiving.is_empty() && receiving.iter().all(is_held),
    }
}

/// The sockets that take connections or datagrams from anyone.
pub struct Listening(HashSet<String>);

impl Listening {
    pub fn now() -> Self {
        let all = sockets(&[&TCP[..], &UDP, &UNIX].concat()).into_iter();
        Self(all.filter(|socket| socket.is_listening).map(|socket| socket.link).collect())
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
