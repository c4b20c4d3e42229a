//! The system calls for which `rustix` has no safe form.

#![expect(unsafe_code, reason = "no kept crate offers these without linking a C library")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{c_long, c_ulong, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use seccompiler::BpfProgramRef;

fn checked(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Makes a mount read-only, with all that are below it.
pub fn make_read_only(mount: BorrowedFd) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (mount, flags) = (mount.as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    let (path, size) = (c"".as_ptr(), size_of_val(&change));
    // SAFETY: the kernel only reads the path and `change`, whose size it is told.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, path, flags, &raw const change, size)
    };
    checked(result).map(drop)
}

/// Filters the calling thread's system calls. Gives the listener for those that the filter passes on.
pub fn install_with_listener(filter: BpfProgramRef, flags: c_ulong) -> io::Result<OwnedFd> {
    let len = filter.len().try_into().map_err(io::Error::other)?;
    let program = libc::sock_fprog { len, filter: filter.as_ptr().cast_mut().cast() };
    let (mode, flags) =
        (libc::SECCOMP_SET_MODE_FILTER, flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: the kernel only reads `len` instructions, which have its own layout.
    let listener =
        checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })?;
    // SAFETY: the call has made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

/// Waits for a system call that the filter has passed on.
pub fn receive(listener: BorrowedFd) -> io::Result<seccomp_notif> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: this request writes one `seccomp_notif`.
    let result =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) };
    checked(result).map(|_| call)
}

pub fn respond(listener: BorrowedFd, response: &seccomp_notif_resp) -> io::Result<()> {
    // SAFETY: this request reads one `seccomp_notif_resp`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, response) })
        .map(drop)
}

pub fn respond_with_file(listener: BorrowedFd, file: &seccomp_notif_addfd) -> io::Result<()> {
    // SAFETY: this request reads one `seccomp_notif_addfd`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, file) })
        .map(drop)
}
