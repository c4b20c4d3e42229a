//! The user's folder, and the copies of it that steps work in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{At, Error, Result};
use crate::settings::Settings;
use crate::store::files;

const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 2 << 30;

#[derive(Clone)]
pub struct Folder {
    pub dir: PathBuf,
    /// Keys, runs and the like, from the top of the folder. They neither go out nor come back.
    private: Vec<PathBuf>,
}

/// What a folder holds, from its top.
#[derive(Default)]
pub struct Contents {
    pub files: BTreeSet<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    folders: Vec<PathBuf>,
    /// Installed packages and git's history, which steps read where they are.
    shared: Vec<PathBuf>,
}

impl Folder {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let dir = settings.expand(path).canonicalize().ok().filter(|dir| dir.is_dir());
        let dir = dir.ok_or_else(|| {
            Error::fatal(format!("`{}` is not a folder", path.display()))
                .hint("give --workspace one that exists")
        })?;
        let within = |place: PathBuf| {
            Some(place.canonicalize().unwrap_or(place).strip_prefix(&dir).ok()?.to_owned())
        };
        let private = settings.private_places().into_iter().filter_map(|(_, place)| within(place));
        let folder =
            Self { private: private.chain([".env".into(), "harness2.toml".into()]).collect(), dir };
        folder.contents_of(&folder.dir).map(|_| folder)
    }

    /// `dir` is this folder or a copy of it.
    pub fn contents_of(&self, dir: &Path) -> Result<Contents> {
        let (mut contents, mut bytes) = (Contents::default(), 0);
        let mut entries = WalkDir::new(dir).follow_root_links(false).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry
                .map_err(|error| Error::failed(format!("cannot read the work's files: {error}")))?;
            let (name, kind) = (files::relative(entry.path(), dir), entry.file_type());
            let is_left_out =
                self.private.contains(&name) || files::is_litter(&files::name_of(&name));
            if !is_left_out && files::is_tool_folder(entry.file_name()) {
                contents.shared.push(name);
            } else if is_left_out || (kind.is_dir() && entry.path().join("CACHEDIR.TAG").exists()) {
            } else if kind.is_dir() {
                contents.folders.push(name);
                continue;
            } else if kind.is_file() {
                bytes += entry.metadata().at(entry.path())?.len();
                contents.files.insert(name);
            } else if kind.is_symlink() {
                contents.links.insert(name);
            }
            if kind.is_dir() {
                entries.skip_current_dir();
            }
            if contents.files.len() > MAX_FILES || bytes > MAX_BYTES {
                return Err(Error::failed(format!(
                    "the folder has over {MAX_FILES} files or {} GB, and each step works in a copy",
                    MAX_BYTES >> 30
                ))
                .hint("name a smaller --workspace, and give large data with --allow-read"));
            }
        }
        Ok(contents)
    }

    /// Gives what the copies link to, which a job must be allowed to read.
    pub fn copy_to(&self, copies: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let contents = self.contents_of(&self.dir)?;
        for copy in copies {
            files::create_dir(copy)?;
            contents.folders.iter().try_for_each(|name| files::create_dir(&copy.join(name)))?;
            contents
                .files
                .iter()
                .try_for_each(|name| files::copy(&self.dir.join(name), &copy.join(name)))?;
            contents.links.iter().try_for_each(|name| {
                files::link(&fs::read_link(self.dir.join(name)).at(name)?, &copy.join(name))
            })?;
            contents
                .shared
                .iter()
                .try_for_each(|name| files::link(&self.dir.join(name), &copy.join(name)))?;
        }
        Ok(contents
            .shared
            .iter()
            .filter(|name| !self.dir.join(name).is_symlink())
            .map(|name| self.dir.join(name))
            .collect())
    }
}
