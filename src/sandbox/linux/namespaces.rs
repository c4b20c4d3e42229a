//! A network and mounts of a job's own. All of this must happen before a second thread starts.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change,
    move_mount, open_tree,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::thread::UnshareFlags;
use tokio::net::{UnixListener, UnixStream};

use super::system_calls::make_read_only;
use crate::sandbox::restrictions::Restrictions;

/// Enters the namespaces that the job is to have. The working directory must be the job's folder.
pub fn enter(restrictions: &Restrictions) -> io::Result<()> {
    let mut flags = UnshareFlags::empty();
    flags.set(UnshareFlags::NEWNET, restrictions.has_own_network);
    flags.set(UnshareFlags::NEWNS | UnshareFlags::NEWIPC, restrictions.has_own_mounts);
    unshare(flags)?;
    if restrictions.has_own_network {
        raise_loopback()?;
    }
    if !restrictions.has_own_mounts {
        return Ok(());
    }
    // One mount holds all of the job's own folders, since no file can be renamed from one mount to another.
    let (own, locked) = (std::env::current_dir()?, restrictions.grants.lock.iter().cloned());
    let mut writable = Vec::from_iter(restrictions.changeable().chain(locked).chain([own]));
    writable.sort();
    writable.dedup_by(|inner, outer| inner.starts_with(outer));
    make_all_read_only_but(&Vec::from_iter(writable.iter().map(AsRef::as_ref)))?;
    for view in &restrictions.grants.views {
        let Some(at) = &view.mount_point else { continue };
        let copy = copy_mounts(&view.of)?;
        make_read_only(copy.as_fd())?;
        attach(copy, at)?;
    }
    if restrictions.has_own_devices() { mount_devices() } else { Ok(()) }
}

/// Whether a job can have its own network, and its own mounts. This process enters namespaces to find out.
pub fn probe_namespaces() -> (bool, bool) {
    let has_entered =
        unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWNET).is_ok();
    let try_mounts = || make_all_read_only_but(&["/dev".as_ref()]).and_then(|()| mount_devices());
    (has_entered && raise_loopback().is_ok(), has_entered && try_mounts().is_ok())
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

/// Landlock cannot keep a job from changing modes, owners and times. A read-only mount does.
fn make_all_read_only_but(writable: &[&Path]) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    if writable.contains(&Path::new("/")) {
        return Ok(());
    }
    let copies: Vec<_> = writable.iter().map(|path| copy_mounts(path)).collect::<Result<_, _>>()?;
    make_read_only(open_tree(CWD, "/", OpenTreeFlags::OPEN_TREE_CLOEXEC)?.as_fd())?;
    copies.into_iter().zip(writable).try_for_each(|(copy, path)| attach(copy, path))
}

fn copy_mounts(path: &Path) -> io::Result<OwnedFd> {
    let copying = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(CWD, path, copying | OpenTreeFlags::OPEN_TREE_CLOEXEC)?)
}

fn attach(copy: OwnedFd, at: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(copy, "", CWD, at, flags)?)
}

/// Mounts a private `/dev/shm` and terminals. Python's `multiprocessing` needs the former.
fn mount_devices() -> io::Result<()> {
    mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?;
    Ok(mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666")?)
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
