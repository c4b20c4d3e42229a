//! Where this program is, so that it can start copies of itself.

use std::io;
use std::path::PathBuf;

/// The script that starts harness2 in a container.
pub const GUEST_PROGRAM: &str = "/.harness2/job/bin/harness2";

pub fn own_executable() -> io::Result<PathBuf> {
    if cfg!(not(target_os = "linux")) {
        return std::env::current_exe();
    }
    // In a container this process may be a loader that was given our program.
    let is_guest = std::env::current_exe().is_ok_and(|path| path.starts_with("/.harness2"));
    Ok(PathBuf::from(if is_guest { GUEST_PROGRAM } else { "/proc/self/exe" }))
}
