//! Folders of a job that are kept, so that other jobs can start from a copy of them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text;

const MAX_REWRITTEN_BYTES: u64 = 1 << 20;
/// The names of a job's workspace and home.
pub const FOLDERS: [&str; 2] = ["ws", "home"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    /// The job's folder that they were made in.
    made_in: String,
    /// The files and links that name that folder, as a virtual environment's do.
    pointers: Vec<PathBuf>,
}

impl Kept {
    /// Copies `folders`, which were made in the job's folder `made_in`, into `to`.
    pub fn keep(folders: &[PathBuf], made_in: &Path, to: &Path) -> Result<Self> {
        copy(folders, to)?;
        let made_in = made_in.to_string_lossy().into_owned();
        Ok(Self { pointers: pointers(to, &made_in), made_in })
    }

    /// Copies the workspace and the home that are kept in `dir` into the job's folder `to`.
    pub fn copy_to(&self, dir: &Path, to: &Path) -> Result<()> {
        let mut folders = Vec::from(FOLDERS.map(|name| dir.join(name)));
        folders.retain(|folder| folder.exists());
        copy(&folders, to)?;
        for path in self.pointers.iter().map(|name| to.join(name)) {
            if let Ok(target) = fs::read_link(&path) {
                fs::remove_file(&path).at(&path)?;
                files::link(self.relocate(&target.to_string_lossy(), to).as_ref(), &path)?;
            } else {
                rewrite(&path, |text| self.relocate(text, to)).at(&path)?;
            }
        }
        Ok(())
    }

    pub fn relocate(&self, text: &str, to: &Path) -> String {
        text.replace(&self.made_in, &to.to_string_lossy())
    }
}

/// Puts a finished draft in place, once its bytes would survive a power cut.
pub fn commit(draft: tempfile::TempDir, dir: &Path) -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(draft.path()).at(draft.path())?).at(draft.path())?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    files::place_dir(draft, dir)
}

/// Keeps the file's time, or a build tool would start over.
fn rewrite(path: &Path, change: impl Fn(&str) -> String) -> std::io::Result<()> {
    let (before, text) = (path.metadata()?, fs::read_to_string(path)?);
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    fs::write(path, change(&text))?;
    File::open(path)?.set_modified(before.modified()?)?;
    fs::set_permissions(path, before.permissions())
}

fn pointers(dir: &Path, made_in: &str) -> Vec<PathBuf> {
    let points_there = |path: &Path| match path.symlink_metadata() {
        Ok(file) if file.is_symlink() => {
            fs::read_link(path).is_ok_and(|target| target.starts_with(made_in))
        }
        Ok(file) if file.is_file() && file.len() <= MAX_REWRITTEN_BYTES => fs::read_to_string(path)
            .is_ok_and(|text| text.contains(made_in) && !text.contains('\0')),
        _ => false,
    };
    let entries =
        WalkDir::new(dir).into_iter().flatten().filter(|entry| points_there(entry.path()));
    entries.map(|entry| files::relative(entry.path(), dir)).collect()
}

/// `cp` keeps links, modes and times, and shares the blocks where the file system can.
fn copy(folders: &[PathBuf], to: &Path) -> Result<()> {
    let mut command = Command::new("cp");
    command.arg("-a").args(folders).arg(to);
    let output = command.stdin(Stdio::null()).output().at("cp")?;
    files::require_space(to)?;
    if !output.status.success() {
        let why = text::one_line(text::tail(&text::decode(&output.stderr), 300));
        return Err(Error::transient(format!("cannot copy the repository: {why}")));
    }
    Ok(())
}
