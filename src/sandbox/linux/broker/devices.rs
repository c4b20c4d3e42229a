//! Shared memory and terminals for a job that has no mounts of its own, and must not touch those of other programs.

use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::fs::{Mode, OFlags};

use super::call::{Call, Place};
use super::rule::{Answer, Decision, Rule};
use crate::base::store::files;
use crate::sandbox::linux::seccomp::When;
use crate::sandbox::machine::{field, read};

pub fn rules() -> Vec<Rule> {
    let mut rules = vec![
        Rule::always(libc::SYS_linkat, |call| link(call, &call.path(1)?, &call.path(3)?)),
        Rule::always(libc::SYS_unlinkat, |call| unlink(call, &call.path(1)?)),
        #[cfg(target_arch = "x86_64")]
        Rule::always(libc::SYS_link, |call| link(call, &call.path(0)?, &call.path(1)?)),
        #[cfg(target_arch = "x86_64")]
        Rule::always(libc::SYS_unlink, |call| unlink(call, &call.path(0)?)),
    ];
    rules.extend(opening(libc::SYS_openat, 2, |call| open(call, 1)));
    #[cfg(target_arch = "x86_64")]
    rules.extend(opening(libc::SYS_open, 1, |call| open(call, 0)));
    rules
}

/// C libraries open shared memory and terminals with one of these flags. Most other files are opened with none.
fn opening(call: c_long, flags_arg: u8, decide: fn(&Call) -> Decision) -> [Rule; 3] {
    [libc::O_NOFOLLOW, libc::O_EXCL, libc::O_NOCTTY].map(|value| {
        let mask = value | libc::O_DIRECTORY | libc::O_PATH;
        Rule::when(call, When::HasBits { arg: flags_arg, mask, value }, decide)
    })
}

fn open(call: &Call, path_arg: usize) -> Decision {
    let (place, flags, mode) =
        (call.path(path_arg)?, call.int(path_arg + 1), call.int(path_arg + 2));
    let Some(path) = in_shared_memory(call, &place).or_else(|| own_terminal(call, &place)) else {
        return Ok(Answer::Proceed);
    };
    let careful = OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    let wanted = OFlags::from_bits_retain(flags.cast_unsigned());
    let file = rustix::fs::open(
        path,
        wanted | careful,
        Mode::from_raw_mode(mode.cast_unsigned() & 0o777),
    )?;
    Ok(Answer::Opened { file, flags })
}

fn link(call: &Call, from: &Place, to: &Place) -> Decision {
    match in_shared_memory(call, from).zip(in_shared_memory(call, to)) {
        Some((from, to)) => rustix::fs::link(from, to).map(|()| Answer::Done),
        None => Ok(Answer::Proceed),
    }
}

fn unlink(call: &Call, place: &Place) -> Decision {
    match in_shared_memory(call, place) {
        Some(path) => rustix::fs::unlink(path).map(|()| Answer::Done),
        None => Ok(Answer::Proceed),
    }
}

/// Where the job keeps what it takes for a file in `/dev/shm`.
fn in_shared_memory(call: &Call, place: &Place) -> Option<PathBuf> {
    name_in("/dev/shm", place).map(|name| call.job.shared_memory.join(name))
}

/// The path of a terminal whose other end the caller has open.
fn own_terminal(call: &Call, place: &Place) -> Option<PathBuf> {
    let number = name_in("/dev/pts", place)?.parse().ok()?;
    let descriptors = files::list(&call.in_proc("fdinfo")).ok()?;
    let is_other_end = |about: &PathBuf| field(&read(about), "tty-index:") == Some(number);
    descriptors.iter().any(is_other_end).then(|| place.path.clone())
}

fn name_in<'a>(dir: &str, place: &'a Place) -> Option<&'a str> {
    place.path.file_name()?.to_str().filter(|_| place.path.parent() == Some(Path::new(dir)))
}
