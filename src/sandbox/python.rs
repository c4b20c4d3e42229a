//! Where the user's Python keeps its packages.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::environment::Environment;
use crate::text;

const QUESTION: &str =
    "import sys; print(sys.prefix, sys.base_prefix, sys.executable, *sys.path, sep='\\n')";

#[derive(Clone, Copy)]
pub enum Packages {
    /// Only Python knows them all, editable installs included. It is asked outside the sandbox.
    AskPython,
    /// Those that the variables name. For a Python that may lie where the agent can change it.
    ByVariables,
}

impl Packages {
    pub(super) fn places(self, python: &Path, environment: &Environment) -> Vec<PathBuf> {
        let variables = environment.variables();
        match self {
            Self::AskPython => {
                let mut command = Command::new(python);
                command.args(["-c", QUESTION]).env_clear().envs(variables).current_dir("/");
                let output = command.stdin(Stdio::null()).output().map(|output| output.stdout);
                text::decode(&output.unwrap_or_default()).lines().map(PathBuf::from).collect()
            }
            Self::ByVariables => {
                let of_user = variables.get("PYTHONUSERBASE").map(|dir| Path::new(dir).join("lib"));
                let listed = variables.get("PYTHONPATH").into_iter();
                listed.flat_map(std::env::split_paths).chain(of_user).collect()
            }
        }
    }
}
