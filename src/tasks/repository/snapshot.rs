//! A revision that has been checked out and set up, kept so that jobs need only copy it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::indexes::Indexes;
use super::{diagnosis, git};
use crate::base::error::{At, Error, Result};
use crate::base::store::scratch::WorkDir;
use crate::base::store::{FormatVersion, blocking, files};
use crate::base::{console, text};
use crate::runtime::Attempt;
use crate::sandbox::{self, Ended, Exit, Program};

const RECORD: &str = "snapshot.json";
const KEPT: [&str; 2] = ["ws", "home"];
const TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_REWRITTEN_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    format_version: FormatVersion,
    /// Git's name for the files as the set-up left them.
    pub(super) tree: String,
    /// The job's folder that the snapshot was made in.
    made_in: String,
    /// The files and links that name that folder, as a virtual environment's do.
    pointers: Vec<PathBuf>,
    #[serde(skip)]
    dir: PathBuf,
    #[serde(skip)]
    pub history: PathBuf,
}

impl Snapshot {
    /// Finds the snapshot in `dir`, or makes it there from the repository `source` with the command `setup`.
    pub(super) async fn find_or_make(
        dir: PathBuf,
        source: &Path,
        commit: &str,
        setup: Option<(&str, &Indexes)>,
        attempt: &Attempt<'_>,
    ) -> Result<Self> {
        let history = dir.with_file_name("history.git");
        let lock_path = dir.with_extension("lock");
        files::create_parent(&lock_path)?;
        let lock = File::create(&lock_path).at(&lock_path)?;
        let locking = blocking(move || lock.lock().map(|()| lock));
        let _lock = attempt.unless_interrupted(locking).await?.at(&lock_path)?;
        if !history.exists() {
            let (source, commit, to) = (source.to_owned(), commit.to_owned(), history.clone());
            let copying = blocking(move || git::copy_history(&source, &commit, &to));
            attempt.unless_interrupted(copying).await??;
        }
        if let Some(found) = files::read_json::<Snapshot>(&dir.join(RECORD))? {
            return Ok(Snapshot { dir, history, ..found });
        }
        let work = attempt.sandbox().work_dir()?;
        let run = async |program: Program| {
            attempt.run_in(&work, program.reading([history.clone()]), sandbox::after(TIMEOUT)).await
        };
        succeeded("the checkout", run(step("check_out").arg(&history).arg(commit)).await?)?;
        if let Some((command, indexes)) = setup {
            console::talk(format!("Setting up {commit:.12}: {}", text::one_line(command)));
            let ended = run(indexes.open_to(shell(command), &work.home())?).await?;
            indexes.withdraw(&work.home())?;
            let hint = diagnosis::of(&ended, attempt.sandbox(), work.path())
                .map_or("mend `setup` in task.toml".to_owned(), |found| found.advice);
            succeeded("`setup`", ended).map_err(|error| error.hint(hint))?;
        }
        let tree = succeeded("git", run(step("settle")).await?)?.trim().to_owned();
        blocking(move || {
            let draft = files::draft_dir(files::create_parent(&dir)?)?;
            copy(work.path(), draft.path())?;
            let made_in = work.path().to_string_lossy().into_owned();
            let pointers = pointers(draft.path(), &made_in);
            let snapshot =
                Self { format_version: FormatVersion, tree, made_in, pointers, dir, history };
            files::write_json(&draft.path().join(RECORD), &snapshot)?;
            rustix::fs::syncfs(File::open(draft.path()).at(draft.path())?).at(draft.path())?;
            files::place_dir(draft, &snapshot.dir).map(|()| snapshot)
        })
        .await
    }

    pub fn files(&self) -> PathBuf {
        self.dir.join(KEPT[0])
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.files().join(".git")
    }

    /// Fills a job's workspace and home. Paths into the folder that the snapshot was made in are rewritten.
    pub async fn copy_to(&self, work: &WorkDir) -> Result<()> {
        let (snapshot, to) = (self.clone(), work.path().to_owned());
        blocking(move || {
            copy(&snapshot.dir, &to)?;
            let relocate = |text: &str| text.replace(&snapshot.made_in, &to.to_string_lossy());
            for path in snapshot.pointers.iter().map(|name| to.join(name)) {
                if let Ok(target) = fs::read_link(&path) {
                    fs::remove_file(&path).at(&path)?;
                    files::link(relocate(&target.to_string_lossy()).as_ref(), &path)?;
                } else {
                    rewrite(&path, relocate).at(&path)?;
                }
            }
            Ok(())
        })
        .await
    }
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
fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut command = Command::new("cp");
    command.arg("-a").args(KEPT.map(|name| from.join(name))).arg(to);
    let output = command.stdin(Stdio::null()).output().at("cp")?;
    files::require_space(to)?;
    if !output.status.success() {
        let why = text::one_line(text::tail(&text::decode(&output.stderr), 300));
        return Err(Error::transient(format!("cannot copy the repository: {why}")));
    }
    Ok(())
}

/// One of the steps in `steps.sh`.
pub(super) fn step(name: &str) -> Program {
    Program::new("/bin/sh").args(["-c", include_str!("steps.sh"), "sh", name])
}

/// The program that runs a shell command of the user's.
pub fn shell(command: &str) -> Program {
    Program::new(Program::shell_path()).args(["-c", command])
}

/// Gives what a step printed, or an error that calls it `what` if it failed.
pub(super) fn succeeded(what: &str, ended: Ended) -> Result<String> {
    if ended.exit == Exit::Code(0) {
        return Ok(ended.stdout);
    }
    let said = if ended.stderr.trim().is_empty() { &ended.stdout } else { &ended.stderr };
    Err(Error::failed(format!("{what} {}: {}", ended.exit, text::one_line(text::tail(said, 400)))))
}
