//! Keeps a job from changing the modes, owners, times and lengths of other files, where it has no mounts of its own.

use libc::c_long;
use rustix::io::Errno;

use super::call::{Call, Place};
use super::rule::{Decision, Rule, proceed_if};
use crate::sandbox::linux::seccomp::When;

const FCHMODAT2: c_long = 452;
/// `setxattrat`, `removexattrat` and `file_setattr`. They are so new that programs also know an older way.
const NEWEST: [c_long; 3] = [463, 466, 469];
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`, as `chattr` uses them.
const SETTING_FLAGS: [i32; 2] = [0x4008_6602, 0x401c_5820];

pub fn rules() -> Vec<Rule> {
    let by_descriptor = |call: &Call| own(call, call.descriptor(0), 0);
    let by_path = |call: &Call| own(call, call.path(0), 0);
    let of_link = |call: &Call| own(call, call.path(0), libc::AT_SYMLINK_NOFOLLOW);
    let mut rules = vec![
        Rule::always(libc::SYS_fchmod, by_descriptor),
        Rule::always(libc::SYS_fchown, by_descriptor),
        Rule::always(libc::SYS_fsetxattr, by_descriptor),
        Rule::always(libc::SYS_fremovexattr, by_descriptor),
        Rule::always(libc::SYS_truncate, by_path),
        Rule::always(libc::SYS_setxattr, by_path),
        Rule::always(libc::SYS_removexattr, by_path),
        Rule::always(libc::SYS_lsetxattr, of_link),
        Rule::always(libc::SYS_lremovexattr, of_link),
        Rule::always(libc::SYS_fchmodat, |call| own(call, call.path_at(0), 0)),
        Rule::always(FCHMODAT2, |call| own(call, call.path_at(0), call.int(3))),
        Rule::always(libc::SYS_utimensat, |call| own(call, call.path_at(0), call.int(3))),
        Rule::always(libc::SYS_fchownat, |call| own(call, call.path_at(0), call.int(4))),
        // Its flags lie in memory, where the filter cannot see whether they empty a file.
        Rule::always(libc::SYS_openat2, |_| Err(Errno::NOSYS)),
    ];
    rules.extend(NEWEST.map(|call| Rule::always(call, |_| Err(Errno::NOSYS))));
    let is_request = |value| When::Is { arg: 1, value };
    rules
        .extend(SETTING_FLAGS.map(|it| Rule::when(libc::SYS_ioctl, is_request(it), by_descriptor)));
    rules.extend(emptying(libc::SYS_openat, 2, |call| own(call, call.path_at(0), 0)));
    #[cfg(target_arch = "x86_64")]
    {
        let older = [libc::SYS_chmod, libc::SYS_chown, libc::SYS_utime, libc::SYS_utimes];
        rules.extend(older.map(|call| Rule::always(call, by_path)));
        rules.push(Rule::always(libc::SYS_lchown, of_link));
        rules.push(Rule::always(libc::SYS_futimesat, |call| own(call, call.path_at(0), 0)));
        rules.extend(emptying(libc::SYS_open, 1, by_path));
    }
    rules
}

/// Opening with `O_TRUNC` empties a file, also in the two modes that need no right to write.
fn emptying(call: c_long, flags_arg: u8, decide: fn(&Call) -> Decision) -> [Rule; 2] {
    [libc::O_RDONLY, libc::O_ACCMODE].map(|mode| {
        let (mask, value) = (libc::O_TRUNC | libc::O_ACCMODE, libc::O_TRUNC | mode);
        Rule::when(call, When::HasBits { arg: flags_arg, mask, value }, decide)
    })
}

fn own(call: &Call, place: Result<Place, Errno>, flags: i32) -> Decision {
    let file = call.find(&place?, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?;
    let is_nameless = || rustix::fs::fstat(&file).is_ok_and(|file| file.st_nlink == 0);
    proceed_if(call.job.may_change(&file) || is_nameless(), Errno::ACCESS)
}
