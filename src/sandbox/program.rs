//! A program to run, and how it ended.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Grants;
use super::executable::own_executable;
use super::resource::Resource;
use crate::base::error::{At, Result};

pub(super) const MAX_STDOUT_BYTES: usize = 64 << 20;

/// A program to run in a job's workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub args: Vec<OsString>,
    /// Variables that are added to the job's own environment.
    pub env: BTreeMap<String, String>,
    /// The start of the program's last line of output. A program that keeps running after it is ended.
    pub final_line: Option<String>,
    /// Lines of output that start with one of these only repeat others, and are not kept.
    pub noise: Vec<String>,
    /// The files that the program needs beyond those that every job has.
    pub grants: Grants,
    /// Whether it is ended when it takes too much of the machine, or the machine runs short.
    pub is_watched: bool,
    /// Whether the program calls `rg`, which a container may lack.
    #[serde(skip)]
    pub needs_ripgrep: bool,
    /// Whether the program is the job's main work, which a launcher may run on another machine.
    #[serde(skip)]
    pub is_heavy: bool,
    /// Whether the program serves a user at work, who may start servers for it at any time.
    #[serde(skip)]
    pub is_interactive: bool,
    /// Values that the program is given, and that must not be stored with its output.
    #[serde(skip)]
    pub secrets: Vec<String>,
    #[serde(skip)]
    pub offline: Option<Offline>,
}

/// Keeps a program from every other copy of the project that it works on, whatever the run's network is.
#[derive(Clone, Debug)]
pub struct Offline {
    /// The Python packages and modules whose installed releases it may not read.
    pub hidden_packages: Vec<String>,
}

impl Program {
    pub fn shell_path() -> &'static str {
        if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
    }

    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The running binary, also if an upgrade has replaced its file during a long run.
    pub fn harness2(subcommand: &str) -> Result<Self> {
        Ok(Self::new(own_executable().at("harness2")?).arg(subcommand))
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
pub enum Exit {
    #[display("exited with status {_0}")]
    Code(i32),
    #[display("was killed by signal {_0}")]
    Signal(i32),
    /// The caller asked for the program to be ended.
    #[display("ran out of time")]
    Stopped,
    /// The program kept running after its final line, and was ended.
    #[display("was ended after its last event")]
    Lingered,
    /// The program printed more than is kept, and was ended.
    #[display("was killed for printing more than {} MB", MAX_STDOUT_BYTES >> 20)]
    Flooded,
    #[display("could not start: {_0}")]
    NotStarted(String),
    /// The program's output could not be written, and it was ended.
    #[display("could not store its output: {_0}")]
    OutputLost(String),
    /// The program took too much of the machine, and was ended. With `ran_out`, others had to go without.
    #[display("was ended for taking most of the machine's {resource}")]
    OverLimit { resource: Resource, ran_out: bool },
    #[display("was at work when the machine ran out of {_0}")]
    Starved(Resource),
}

/// How a program ended, and what it printed.
pub struct Ended {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    pub logs: Vec<String>,
}
