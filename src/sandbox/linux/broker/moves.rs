//! Renames and links between a job's own folders, which the first version of Landlock always refuses.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, CWD, RenameFlags, fstat};

use super::call::{Call, Place, path_to};
use super::rule::{Answer, Decision, Rule};

pub fn rules() -> Vec<Rule> {
    vec![
        Rule::always(libc::SYS_renameat2, |call| {
            rename(call, &call.path_at(0)?, &call.path_at(2)?, call.int(4))
        }),
        Rule::always(libc::SYS_linkat, |call| {
            link(call, &call.path_at(0)?, &call.path_at(2)?, call.int(4))
        }),
        #[cfg(not(target_arch = "riscv64"))]
        Rule::always(libc::SYS_renameat, |call| {
            rename(call, &call.path_at(0)?, &call.path_at(2)?, 0)
        }),
        #[cfg(target_arch = "x86_64")]
        Rule::always(libc::SYS_rename, |call| rename(call, &call.path(0)?, &call.path(1)?, 0)),
        #[cfg(target_arch = "x86_64")]
        Rule::always(libc::SYS_link, |call| link(call, &call.path(0)?, &call.path(1)?, 0)),
    ]
}

fn rename(call: &Call, from: &Place, to: &Place, flags: i32) -> Decision {
    let entries = own_entry(call, from).zip(own_entry(call, to));
    let Some(((old_dir, old_name), (new_dir, new_name))) = entries else {
        return Ok(Answer::Proceed);
    };
    let identity = |dir: &OwnedFd| fstat(dir).map(|dir| (dir.st_dev, dir.st_ino));
    if identity(&old_dir)? == identity(&new_dir)? {
        return Ok(Answer::Proceed);
    }
    let flags = RenameFlags::from_bits_retain(flags.cast_unsigned());
    rustix::fs::renameat_with(old_dir, old_name, new_dir, new_name, flags).map(|()| Answer::Done)
}

fn link(call: &Call, from: &Place, to: &Place, flags: i32) -> Decision {
    let file = call.find(from, flags & libc::AT_SYMLINK_FOLLOW != 0).ok();
    let file = file.filter(|file| call.job.may_change(file));
    let Some((file, (dir, name))) = file.zip(own_entry(call, to)) else {
        return Ok(Answer::Proceed);
    };
    rustix::fs::linkat(CWD, path_to(&file), dir, name, AtFlags::SYMLINK_FOLLOW)
        .map(|()| Answer::Done)
}

/// The folder of `place` and its name there, if the job may write in that folder.
fn own_entry<'a>(call: &Call, place: &'a Place) -> Option<(OwnedFd, &'a OsStr)> {
    let dir = Place { from: place.from, path: place.path.parent()?.to_owned() };
    call.find(&dir, true).ok().filter(|dir| call.job.may_change(dir)).zip(place.path.file_name())
}
