//! A program to run, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Grants, descendants, supervisor};
use crate::error::{At, Result};

/// A program to run in a job's workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// Added to the job's own environment.
    pub env: BTreeMap<String, String>,
    /// Once a line of output starts with this, the program has nothing more to say.
    pub final_line: Option<String>,
    /// Lines of output that start with one of these only repeat others, and are not kept.
    pub noise: Vec<String>,
    /// What it needs beyond the files that every job has.
    pub grants: Grants,
    /// It calls `rg`, which a container may lack.
    #[serde(skip)]
    pub needs_ripgrep: bool,
    /// It is the job's own work, which a launcher may run on another machine.
    #[serde(skip)]
    pub is_heavy: bool,
    /// What it is given that must not be stored with its output.
    #[serde(skip)]
    pub secrets: Vec<String>,
}

impl Program {
    pub fn shell_path() -> &'static str {
        if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
    }

    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// This very binary, also if an upgrade has replaced its file during a long run.
    pub fn harness2(subcommand: &str) -> Result<Self> {
        Ok(Self::new(descendants::own_executable().at("harness2")?).arg(subcommand))
    }

    /// The file of this binary. An upgrade during a long run leaves a new one at the old path.
    pub fn harness2_file() -> Result<PathBuf> {
        let running = std::env::current_exe().at("harness2")?;
        Ok(running.to_string_lossy().trim_end_matches(" (deleted)").into())
    }

    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    pub fn heavy(self) -> Self {
        Self { is_heavy: true, ..self }
    }

    pub fn reading(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.grants.read.extend(paths);
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Ended because the caller asked for it.
    Stopped,
    /// Ended after its final line, because it stayed.
    Lingered,
    /// Ended because it printed more than is kept.
    Flooded,
    NotStarted(String),
    /// Ended because its output could not be written.
    OutputLost(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::Stopped => write!(f, "ran out of time"),
            Self::Lingered => write!(f, "was ended after its last event"),
            Self::Flooded => {
                write!(
                    f,
                    "was killed for printing more than {} MB",
                    supervisor::MAX_STDOUT_BYTES >> 20
                )
            }
            Self::NotStarted(why) => write!(f, "could not start: {why}"),
            Self::OutputLost(why) => write!(f, "could not store its output: {why}"),
        }
    }
}

/// How a program ended, and what it printed.
pub struct Ended {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    pub logs: Vec<String>,
}
