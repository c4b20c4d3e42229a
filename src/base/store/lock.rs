//! File locks, which are released however their holder ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::files;
use crate::base::error::{At, Error, Result};

#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Takes the lock of a run. If another process holds it, fails at once and names that process.
    pub fn acquire(path: &Path, command: &str) -> Result<Self> {
        Self::acquire_or(path, command, |holder| {
            Error::fatal(format!("this run is in use by {holder}"))
                .hint("wait for it, stop it, or set another HARNESS2_RUNS_DIR")
        })
    }

    pub fn acquire_or(
        path: &Path,
        command: &str,
        refusal: impl FnOnce(&str) -> Error,
    ) -> Result<Self> {
        Self::try_acquire(path, command)?.map_err(|holder| refusal(&holder))
    }

    /// The inner error names the process that holds the lock.
    pub fn try_acquire(path: &Path, command: &str) -> Result<Result<Self, String>> {
        let Some(mut file) = open_locked(path)? else {
            return Ok(Err(fs::read_to_string(path).at(path)?.trim().to_owned()));
        };
        file.set_len(0).at(path)?;
        let holder = format!("process {} (`{command}`)\n", std::process::id());
        file.write_all(holder.as_bytes()).at(path)?;
        Ok(Ok(Self { _file: file }))
    }

    /// Blocks until it has the lock, which others must hold only briefly.
    pub fn wait(path: &Path) -> Result<Self> {
        files::create_parent(path)?;
        let file = File::options().create(true).append(true).open(path).at(path)?;
        file.lock().at(path).map(|()| Self { _file: file })
    }
}

/// Opens and locks a file. Gives `None` while another process holds its lock.
fn open_locked(path: &Path) -> Result<Option<File>> {
    files::create_parent(path)?;
    let file = File::options().create(true).append(true).open(path).at(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

/// The right to do one job that other processes may want too.
pub struct Claim {
    path: PathBuf,
    _file: File,
}

impl Claim {
    /// Gives `None` while another process holds the claim.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let Some(file) = open_locked(path)? else { return Ok(None) };
        // The last holder may have removed this file since it was opened.
        let is_current = file.metadata().at(path)?.nlink() > 0;
        Ok(is_current.then(|| Self { path: path.to_owned(), _file: file }))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
