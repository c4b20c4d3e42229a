//! What a step has changed, and how that goes onto a folder that other steps may have changed too.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use walkdir::WalkDir;

use super::folder::Folder;
use crate::base::error::{At, Error, Result};
use crate::base::store::{files, users_file};
use crate::base::text;
use crate::project::merge::merge;
use crate::tasks::repository;

const BEFORE: &str = "before";
const AFTER: &str = "after";
const MAX_BYTES: usize = 500 << 20;
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(2);

/// The paths that a step has changed. Their old and new contents are in the job's folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Changes {
    pub paths: Vec<String>,
    /// Folders that are newly empty, which writing the files would not create.
    #[serde(default)]
    pub folders: Vec<String>,
    /// What changed in the copy, and cannot go into the user's folder.
    pub left_out: Vec<String>,
}

#[derive(PartialEq)]
pub struct Version {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// A path, and what it is to hold. `None` deletes it.
pub type Edit = (String, Option<Version>);

impl Version {
    pub fn at(path: &Path) -> Result<Option<Self>> {
        if !files::is_plain_file(path) {
            return Ok(None);
        }
        let bytes = fs::read(path).at(path)?;
        let is_executable = path.metadata().at(path)?.permissions().mode() & 0o100 != 0;
        Ok(Some(Self { bytes, is_executable }))
    }

    /// Writes the file. An existing one keeps its owner, and its mode but for a change in whether it runs.
    pub fn write(&self, path: &Path) -> Result<()> {
        users_file::replace_with_mode(path, &self.bytes, |mode| match self.is_executable {
            wanted if wanted == (mode & 0o100 != 0) => mode,
            true => mode | (mode & 0o444) >> 2,
            false => mode & !0o111,
        })
    }
}

impl Changes {
    /// Stores in `job` how the copy `after` differs from the copy `before`. What `is_kept` refuses is left out.
    pub fn take(
        folder: &Folder,
        [before, after]: [&Path; 2],
        is_kept: impl Fn(&str) -> bool,
        job: &Path,
    ) -> Result<Self> {
        let (old, new) = (folder.contents_of(before)?, folder.contents_of(after)?);
        let relinked = old.links.union(&new.links).filter(|name| {
            fs::read_link(before.join(name)).ok() != fs::read_link(after.join(name)).ok()
        });
        let left_out = relinked
            .chain(new.private.difference(&old.private))
            .chain(new.shared.difference(&old.shared));
        let left_out = left_out.map(|name| name.display().to_string()).collect();
        let (mut changes, mut bytes) = (Self { left_out, ..Self::default() }, 0);
        // What took the place of a link, or gave way to one, is left out with that link.
        let is_clear_of_links = |name: &&PathBuf| {
            !name.ancestors().any(|part| old.links.contains(part) || new.links.contains(part))
        };
        let is_kept = |path: &&str| is_kept(path) && !folder.is_fixed(Path::new(path));
        let is_empty =
            |dir: PathBuf| fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none());
        let emptied = new.folders.iter().filter(is_clear_of_links);
        let emptied =
            emptied.filter(|name| is_empty(after.join(name)) && !is_empty(before.join(name)));
        changes.folders =
            emptied.filter_map(|name| name.to_str()).filter(is_kept).map(str::to_owned).collect();
        // Only a listed file is read, since the way to another may lead through a link.
        let read = |dir: &Path, is_there: bool, name: &PathBuf| {
            if is_there { Version::at(&dir.join(name)) } else { Ok(None) }
        };
        for name in old.files.union(&new.files).filter(is_clear_of_links) {
            let versions = [
                read(before, old.files.contains(name), name)?,
                read(after, new.files.contains(name), name)?,
            ];
            if versions[0] == versions[1] {
                continue;
            }
            let Some(path) = name.to_str().filter(is_kept) else {
                changes.left_out.push(name.display().to_string());
                continue;
            };
            for (side, version) in [BEFORE, AFTER].into_iter().zip(&versions) {
                version.iter().try_for_each(|version| version.write(&job.join(side).join(path)))?;
                bytes += version.as_ref().map_or(0, |version| version.bytes.len());
            }
            if bytes > MAX_BYTES {
                let megabytes = MAX_BYTES >> 20;
                return Err(Error::failed(format!("it changed over {megabytes} MB of files")));
            }
            changes.paths.push(path.to_owned());
        }
        Ok(changes)
    }

    fn versions(path: &str, job: &Path) -> Result<[Option<Version>; 2]> {
        Ok([Version::at(&job.join(BEFORE).join(path))?, Version::at(&job.join(AFTER).join(path))?])
    }

    /// Gives the edits that bring these changes onto `dir`, and a description of each conflict.
    pub fn fit(&self, job: &Path, dir: &Path) -> Result<(Vec<Edit>, Vec<String>)> {
        let (mut edits, mut conflicts) = (Vec::new(), Vec::new());
        let is_deleted = |name: &Path| {
            let path = self.paths.iter().find(|path| Path::new(path) == name);
            path.is_some_and(|path| {
                matches!((Self::versions(path, job), Version::at(&dir.join(path))), (Ok([before, None]), Ok(current)) if before == current)
            })
        };
        for path in &self.paths {
            if is_obstructed(path, dir, is_deleted) {
                conflicts.push(format!("{path}: a link or a folder is in its way"));
                continue;
            }
            let [before, after] = Self::versions(path, job)?;
            let current = Version::at(&dir.join(path))?;
            if current == before {
                edits.push((path.clone(), after));
                continue;
            }
            let [base, theirs, ours] = [&before, &current, &after]
                .map(|version| version.as_ref().map(|version| version.bytes.as_slice()));
            let is_executable =
                [&current, &after].into_iter().flatten().any(|version| version.is_executable);
            match merge(path, base, theirs, ours) {
                Ok(merged) => {
                    edits.push((path.clone(), merged.map(|bytes| Version { bytes, is_executable })))
                }
                // Ignored files are build output, where no agent could mend a conflict.
                Err(_) if repository::is_ignored(dir, path) => edits.push((path.clone(), after)),
                Err(_) => conflicts.push(self.diff_of(path, job)?),
            }
        }
        Ok((edits, conflicts))
    }

    fn diff_of(&self, path: &str, job: &Path) -> Result<String> {
        let texts = Self::versions(path, job)?.map(|version| {
            text::decode_strictly(&version.map(|version| version.bytes).unwrap_or_default())
        });
        let [Some(before), Some(after)] = texts else {
            return Ok(format!("{path}: a binary file"));
        };
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after);
        Ok(diff.unified_diff().header(path, path).to_string())
    }
}

/// Whether a link, a folder or a file is in the way of the file `path`, even after the deletions.
pub fn is_obstructed(path: &str, dir: &Path, is_deleted: impl Fn(&Path) -> bool) -> bool {
    let kind = |name: &Path| dir.join(name).symlink_metadata().ok().map(|found| found.file_type());
    let is_emptied = || {
        let is_removable = |entry: walkdir::DirEntry| {
            let kind = entry.file_type();
            kind.is_dir() || kind.is_file() && is_deleted(&files::relative(entry.path(), dir))
        };
        WalkDir::new(dir.join(path)).into_iter().all(|entry| entry.is_ok_and(is_removable))
    };
    let mut parents =
        Path::new(path).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    parents.any(|parent| {
        kind(parent).is_some_and(|kind| !(kind.is_dir() || kind.is_file() && is_deleted(parent)))
    }) || kind(path.as_ref()).is_some_and(|kind| !(kind.is_file() || kind.is_dir() && is_emptied()))
}

/// Deletions go first, since a folder may take a file's place, and a file a folder's.
pub fn apply(edits: &[Edit], folders: &[String], dir: &Path) -> Result<()> {
    for (path, version) in edits {
        if version.is_none() && files::is_plain_file(&dir.join(path)) {
            files::remove_with_parents(dir, path.as_ref())?;
        }
    }
    for (path, version) in edits {
        let (Some(version), path) = (version, dir.join(path)) else { continue };
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            for emptied in WalkDir::new(&path).contents_first(true) {
                fs::remove_dir(emptied.at(&path)?.path()).at(&path)?;
            }
        }
        version.write(&path)?;
    }
    let is_free =
        |name: &Path| dir.join(name).symlink_metadata().ok().is_none_or(|found| found.is_dir());
    let mut creatable = folders.iter().filter(|name| Path::new(name).ancestors().all(is_free));
    creatable.try_for_each(|name| files::create_dir(&dir.join(name)))
}
