//! Writes a harness into the task's working directory, and removes it again before the grading.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::{At, Result};
use crate::base::store::files;

#[derive(Default, Serialize, Deserialize)]
pub struct Overlay {
    /// Each file of the harness, with what was written and what was there.
    files: BTreeMap<PathBuf, (Vec<u8>, Before)>,
    /// The folders that were made for the harness, the outer first.
    folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
enum Before {
    Nothing,
    File(Vec<u8>),
    Link(PathBuf),
}

impl Overlay {
    pub fn apply(harness: &Path, workdir: &Path) -> Result<Self> {
        let (mut overlay, mut ignored) = (Self::default(), String::new());
        for name in files::walk(harness)? {
            let content = fs::read(harness.join(&name)).at(&name)?;
            if !content.is_empty() {
                overlay.put(workdir.join(&name), content, workdir)?;
                ignored += &format!("\n/{}\n", name.display());
            }
        }
        // Git is told to ignore the harness, or an agent that commits everything would commit it.
        if workdir.join(".git").is_dir() {
            let exclude = workdir.join(".git/info/exclude");
            let content = [fs::read(&exclude).unwrap_or_default(), ignored.into()].concat();
            overlay.put(exclude, content, workdir)?;
        }
        Ok(overlay)
    }

    fn put(&mut self, path: PathBuf, content: Vec<u8>, workdir: &Path) -> Result<()> {
        let before = match fs::read_link(&path) {
            Ok(target) => fs::remove_file(&path).at(&path).map(|()| Before::Link(target))?,
            Err(_) => fs::read(&path).map_or(Before::Nothing, Before::File),
        };
        let new: Vec<_> =
            path.ancestors().take_while(|part| !part.exists()).map(Path::to_owned).collect();
        files::write_runnable(&path, &content)?;
        let owner = workdir.metadata().at(workdir)?;
        new.iter()
            .try_for_each(|part| chown(part, Some(owner.uid()), Some(owner.gid())).at(part))?;
        self.folders.extend(new.into_iter().skip(1).rev());
        self.files.insert(path, (content, before));
        Ok(())
    }

    /// Whether this is a file of ours, rather than one of the task's that the agent has rewritten.
    pub fn has(&self, path: &Path) -> bool {
        self.files.get(path).is_some_and(|(ours, before)| {
            matches!(before, Before::Nothing)
                || (files::is_plain_file(path) && fs::read(path).is_ok_and(|now| now == *ours))
        })
    }

    pub fn undo(&self) -> Result<()> {
        for (path, (_, before)) in self.files.iter().filter(|(path, _)| self.has(path)) {
            match before {
                Before::Nothing => drop(fs::remove_file(path)),
                Before::File(content) => files::write(path, content)?,
                Before::Link(target) => {
                    fs::remove_file(path).at(path).and_then(|()| files::link(target, path))?
                }
            }
        }
        self.folders.iter().rev().for_each(|dir| drop(fs::remove_dir(dir)));
        Ok(())
    }
}
