//! Version managers put shims on the PATH, which look in the user's home and folder for the version
//! to run. A job has neither, so the real programs are put before the shims on the PATH.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::Settings;
use crate::base::text;

const PRINT_OWN_PATH: [(&str, [&str; 2]); 2] = [
    ("python3", ["-c", "import sys; print(sys.executable)"]),
    ("node", ["-p", "process.execPath"]),
];

impl Settings {
    pub fn bypass_shims(&mut self) {
        for (name, args) in PRINT_OWN_PATH {
            if let Some(path) = self.path_with_real_program(name, args) {
                self.values.insert("PATH".to_owned(), path);
            }
        }
    }

    fn path_with_real_program(&self, name: &str, args: [&str; 2]) -> Option<String> {
        let shim = self.find_program(name)?;
        let shims =
            shim.parent().filter(|dir| dir.ends_with("shims") || dir.ends_with(".volta/bin"))?;
        let answer = Command::new(&shim).args(args).stdin(Stdio::null()).output().ok()?;
        let real = PathBuf::from(text::decode(&answer.stdout).trim());
        let mut dirs: Vec<_> = std::env::split_paths(self.get("PATH")?).collect();
        // Moving the system's own folder forward would hide other programs that the user chose.
        let real_dir =
            real.parent().filter(|dir| real.is_file() && !dirs.iter().any(|known| known == dir))?;
        dirs.insert(dirs.iter().position(|dir| dir == shims)?, real_dir.to_owned());
        std::env::join_paths(dirs).ok()?.into_string().ok()
    }
}
