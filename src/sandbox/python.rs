//! Where the user's Python keeps its packages.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::environment::Variables;
use crate::base::text;

const PRINT_PATHS: &str =
    "import sys; print(sys.prefix, sys.base_prefix, sys.executable, *sys.path, sep='\\n')";

#[derive(Clone, Copy)]
pub enum Packages {
    /// Python is asked, outside the sandbox. Only it knows all its folders, editable installs included.
    AskPython,
    /// Only the folders that the variables name, for a Python that the agent may be able to change.
    ByVariables,
}

impl Packages {
    pub(super) fn places(self, python: &Path, variables: &Variables) -> Vec<PathBuf> {
        match self {
            Self::AskPython => {
                let mut command = Command::new(python);
                command.args(["-c", PRINT_PATHS]).env_clear().envs(variables).current_dir("/");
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
