//! One error type, whose kind says how far a failure reaches.

use std::path::Path;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A fault that another attempt at the same job may escape.
    Transient,
    /// A fault that fails one task and leaves the others running.
    Failed,
    /// Nothing more can succeed until the user acts: settings, a key, the disk.
    Fatal,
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

    pub fn is_capped(&self) -> bool {
        matches!(self.kind, Kind::OutOfMoney | Kind::OutOfTime)
    }

    pub fn is_out_of_money(&self) -> bool {
        self.kind == Kind::OutOfMoney
    }

    pub fn disk_full(path: &Path) -> Self {
        Self::fatal(format!("the disk that holds `{}` is full", path.display()))
            .hint("free some space and run the same command again; finished jobs are kept")
    }
}

impl std::error::Error for Error {}

use itertools::Itertools;

/// An error with its causes, which is where HTTP clients keep the useful part.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).join(": ")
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
                _ => Error::fatal(format!("cannot use `{}`: {error}", path.display())),
            }
        })
    }
}
