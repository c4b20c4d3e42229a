//! Where jobs work: one folder for this process, and a private one inside it for each job.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::files;
use crate::base::error::{At, Error, Result};

const PREFIX: &str = "h2-";
const OWNER: &str = "harness2-owner.lock";

pub struct Scratch {
    dir: WorkDir,
    _owner: File,
}

impl Scratch {
    pub fn create(root: &Path) -> Result<Self> {
        check_root(root)?;
        if !root.exists() {
            files::create_dir(root)?;
            // Like the system's temporary folder, the root may serve several users.
            fs::set_permissions(root, Permissions::from_mode(0o1777)).at(root)?;
        }
        let root = root.canonicalize().at(root)?;
        for abandoned in files::list(&root)?.into_iter().filter(|dir| is_abandoned(dir)) {
            drop(WorkDir(abandoned));
        }
        let dir = WorkDir::create(&root, PREFIX)?;
        // The owner's file is locked before it gets its name, so that no other process takes the folder for abandoned.
        let owner = tempfile::NamedTempFile::new_in(dir.path()).at(dir.path())?;
        owner.as_file().lock().at(dir.path())?;
        let owner = owner.persist(dir.path().join(OWNER)).at(dir.path())?;
        Ok(Self { dir, _owner: owner })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn work_dir(&self) -> Result<WorkDir> {
        files::require_space(self.dir.path())?;
        WorkDir::create(self.dir.path(), "")
    }
}

/// Whether programs can be run from a folder, which need not exist yet.
pub fn allows_programs(dir: &Path) -> bool {
    const NOEXEC: u64 = 8;
    let disk = dir.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
    cfg!(not(target_os = "linux")) || disk.is_none_or(|disk| disk.f_flag.bits() & NOEXEC == 0)
}

/// Refuses a root in which no script can run, and one within a git repository, whose instructions
/// agent programs would load.
pub fn check_root(root: &Path) -> Result<()> {
    let root = root.canonicalize().or_else(|_| std::path::absolute(root)).at(root)?;
    if !allows_programs(&root) {
        return Err(Error::fatal(format!(
            "the scratch folder `{}` is mounted noexec, so no script could run in it",
            root.display()
        ))
        .hint("set HARNESS2_SCRATCH to a folder on another file system"));
    }
    let Some(repository) = root.ancestors().find(|dir| dir.join(".git").exists()) else {
        return Ok(());
    };
    let place = format!("lies in the git repository `{}`", repository.display());
    Err(Error::fatal(format!("the scratch folder `{}` {place}", root.display()))
        .hint("set HARNESS2_SCRATCH to a folder outside any repository"))
}

fn is_abandoned(dir: &Path) -> bool {
    files::name_of(dir).starts_with(PREFIX)
        && File::open(dir.join(OWNER)).is_ok_and(|owner| owner.try_lock().is_ok())
}

/// A folder that is removed when dropped, even if an agent made parts of it read-only.
pub struct WorkDir(PathBuf);

impl WorkDir {
    pub fn create(parent: &Path, prefix: &str) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(prefix).permissions(Permissions::from_mode(0o700));
        Ok(Self(builder.tempdir_in(parent).at(parent)?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The folder that the job's program starts in.
    pub fn workspace(&self) -> PathBuf {
        self.0.join("ws")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Where the job's program is told to keep logs, which are read when it has ended.
    pub fn logs(&self) -> PathBuf {
        self.home().join("logs")
    }

    /// The folders that the job may write in.
    pub fn own_folders(&self) -> [PathBuf; 3] {
        [self.workspace(), self.home(), self.tmp()]
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_ok() {
            return;
        }
        for entry in WalkDir::new(&self.0).into_iter().flatten() {
            if entry.file_type().is_dir() {
                fs::set_permissions(entry.path(), Permissions::from_mode(0o700)).ok();
            }
        }
        fs::remove_dir_all(&self.0).ok();
    }
}
