//! One error type, whose kind says how far a failure reaches.

use std::path::Path;
use std::{fmt, io};

use itertools::Itertools;
use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A fault that another attempt at the same job may escape.
    Transient,
    /// A fault that fails one task and leaves the others running.
    Failed,
    /// Nothing more can succeed until the user acts: settings, or a key.
    Fatal,
    /// The machine has run out of something that jobs share. A job is tried again if that passes.
    Shortage,
    /// A shortage of disk space, which may well last.
    DiskFull,
    /// So many tasks in a row have met a fault that no more are started.
    RepeatedFaults,
    /// A cap on dollars or tokens is reached, which running again does not mend.
    OutOfMoney,
    /// `--max-time` is up.
    OutOfTime,
    /// The command line is wrong.
    Usage,
    Interrupted,
}

#[derive(Clone, Debug, derive_more::Display)]
#[display("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// What the user can do next.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Kind::Transient, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self::new(Kind::Fatal, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// The message and the hint in one line.
    pub fn with_hint(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.message.clone(), |hint| format!("{self} ({hint})"))
    }

    pub fn ends_run(&self) -> bool {
        !matches!(self.kind, Kind::Transient | Kind::Failed)
    }

    pub fn is_shortage(&self) -> bool {
        matches!(self.kind, Kind::Shortage | Kind::DiskFull)
    }

    pub fn is_capped(&self) -> bool {
        matches!(self.kind, Kind::OutOfMoney | Kind::OutOfTime)
    }

    pub fn is_out_of_money(&self) -> bool {
        self.kind == Kind::OutOfMoney
    }

    pub fn shortage(message: impl Into<String>) -> Self {
        Self::new(Kind::Shortage, message)
            .hint("lower --jobs or end other programs, and run the same command again")
    }

    pub fn disk_full(path: &Path) -> Self {
        Self::new(Kind::DiskFull, format!("the disk that holds `{}` is full", path.display()))
            .hint("free some space and run the same command again; finished jobs are kept")
    }
}

impl std::error::Error for Error {}

/// An error with its causes, which is where HTTP clients keep the useful part.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).join(": ")
}

/// Whether the system lacked memory, processes or open files.
pub fn is_shortage(error: &io::Error) -> bool {
    let known = [Errno::NOMEM, Errno::AGAIN, Errno::MFILE, Errno::NFILE];
    Errno::from_io_error(error).is_some_and(|errno| known.contains(&errno))
}

/// Names the file that an I/O error is about.
pub trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let (error, path) = (error.into(), path.as_ref());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::disk_full(path),
                _ if is_shortage(&error) => {
                    Error::shortage(format!("cannot use `{}`: {error}", path.display()))
                }
                _ => Error::fatal(format!("cannot use `{}`: {error}", path.display())),
            }
        })
    }
}
