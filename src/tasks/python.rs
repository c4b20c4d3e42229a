//! The Python environment with the libraries that tasks expect.

use std::path::PathBuf;

use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::substrate::install::Step;

const REQUIREMENTS: &str = include_str!("../../benchmarks/requirements.txt");
/// A copy of the requirements, written once they are installed.
const INSTALLED: &str = "harness2-requirements.txt";
/// A file that exists once the user has asked for this Python on their own tasks too.
const FOR_CUSTOM: &str = "harness2-for-custom-tasks";

pub struct TaskPython(PathBuf);

impl TaskPython {
    pub fn of(settings: &Settings) -> Self {
        Self(settings.dependencies_dir().join("task-python"))
    }

    pub fn programs(&self) -> PathBuf {
        self.0.join("bin")
    }

    pub fn is_ready(&self) -> bool {
        self.0.join(INSTALLED).exists() && self.programs().join("python3").exists()
    }

    pub fn serves_custom(&self) -> bool {
        self.0.join(FOR_CUSTOM).exists()
    }

    /// The commands that are still needed to install the environment.
    pub fn steps(&self) -> Vec<Step> {
        let installed = files::read_text(&self.0.join(INSTALLED));
        if self.is_ready() && installed.is_ok_and(|installed| installed == REQUIREMENTS) {
            return Vec::new();
        }
        let needs = "Python 3.10 or later, with venv";
        let (dir, python) = (self.0.to_string_lossy(), self.programs().join("python3"));
        let packages = REQUIREMENTS.lines().filter(|line| !line.starts_with('#'));
        vec![
            Step::new(&["python3", "-m", "venv", &dir], needs),
            Step::new(&[&python.to_string_lossy(), "-m", "pip", "install"], needs).with(packages),
        ]
    }

    /// Records that the steps have been taken.
    pub fn finish(&self, serves_custom: bool) -> Result<()> {
        if serves_custom {
            files::write(&self.0.join(FOR_CUSTOM), "")?;
        }
        files::write_atomically(&self.0.join(INSTALLED), REQUIREMENTS)
    }
}
