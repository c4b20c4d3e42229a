//! Locks that outlast no holder, however it ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::files;
use crate::error::{At, Error, Result};

#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Refuses at once if the lock is held, naming the holder.
    pub fn acquire(path: &Path, command: &str) -> Result<Self> {
        files::create_parent(path)?;
        let mut file = File::options().create(true).append(true).open(path).at(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(path),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(path).at(path)?;
                return Err(Error::fatal(format!("this run is in use by {}", holder.trim()))
                    .hint("wait for it, stop it, or set another HARNESS2_RUNS_DIR"));
            }
        }
        file.set_len(0).at(path)?;
        let holder = format!("process {} (`{command}`)\n", std::process::id());
        file.write_all(holder.as_bytes()).at(path)?;
        Ok(Self { _file: file })
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
