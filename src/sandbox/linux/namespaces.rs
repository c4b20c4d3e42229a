//! A network and devices of a job's own. All of this must happen before a second thread starts.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_change, mount_remount,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::thread::UnshareFlags;
use tokio::net::{UnixListener, UnixStream};

/// Enters new namespaces. Each of `views` is a folder, and the place where it is mounted for reading.
pub fn enter(own_network: bool, own_devices: bool, views: &[(&Path, &Path)]) -> io::Result<()> {
    let mut flags = UnshareFlags::empty();
    flags.set(UnshareFlags::NEWNET, own_network);
    flags.set(UnshareFlags::NEWNS, own_devices || !views.is_empty());
    unshare(flags)?;
    if own_network {
        raise_loopback()?;
    }
    views.iter().try_for_each(|(folder, at)| mount_read_only(folder, at))?;
    if own_devices { mount_devices() } else { Ok(()) }
}

/// Whether a job can have its own network, and its own devices. This process enters namespaces to find out.
pub fn probe_namespaces() -> (bool, bool) {
    let has_entered = unshare(UnshareFlags::NEWNS | UnshareFlags::NEWNET).is_ok();
    (has_entered && raise_loopback().is_ok(), has_entered && mount_devices().is_ok())
}

#[expect(deprecated, reason = "it is unsound only for the table of open files, which stays shared")]
fn unshare(flags: UnshareFlags) -> io::Result<()> {
    if rustix::thread::unshare(flags).is_ok() {
        return Ok(());
    }
    // An ordinary user may unshare only within a user namespace, and keeps their ids there.
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    rustix::thread::unshare(flags | UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// `ip link set lo up`, as one netlink message.
fn raise_loopback() -> io::Result<()> {
    const SET_LINK: u16 = 19;
    const REQUEST_WITH_ACK: u16 = 1 | 4;
    const LOOPBACK_INDEX: u32 = 1;
    const UP: u32 = 1;
    let kind_and_flags = [SET_LINK, REQUEST_WITH_ACK].map(u16::to_ne_bytes).concat();
    let header = [&32u32.to_ne_bytes()[..], &kind_and_flags[..], &[0; 8]];
    let link = [0, LOOPBACK_INDEX, UP, UP].map(u32::to_ne_bytes);
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&socket, &[header.concat(), link.concat()].concat(), SendFlags::empty())?;
    let mut reply = [0; 20];
    net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

/// Mounts a private `/dev/shm` and terminals. Python's `multiprocessing` needs the former.
fn mount_devices() -> io::Result<()> {
    keep_mounts_private()?;
    mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?;
    Ok(mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?)
}

fn mount_read_only(folder: &Path, at: &Path) -> io::Result<()> {
    keep_mounts_private()?;
    mount_bind(folder, at)?;
    // Within a user namespace, a remount may not drop a restriction.
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    flags.set(MountFlags::NOEXEC, statvfs(at)?.f_flag.contains(StatVfsMountFlags::NOEXEC));
    Ok(mount_remount(at, flags, "")?)
}

fn keep_mounts_private() -> io::Result<()> {
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

/// Listens on a Unix socket in `dir`, whose path may be longer than a socket's can be.
pub fn listen_in(dir: &Path, name: &str) -> io::Result<UnixListener> {
    let dir = File::open(dir)?;
    UnixListener::bind(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd()))
}

pub async fn connect_in(dir: &Path, name: &str) -> io::Result<UnixStream> {
    let dir = File::open(dir)?;
    UnixStream::connect(format!("/proc/self/fd/{}/{name}", dir.as_raw_fd())).await
}
