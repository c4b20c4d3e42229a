//! The user's folder, and the copies of it that steps work in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;

const MAX_FILES: usize = 100_000;
const MAX_BYTES: u64 = 2 << 30;
const ENV_EXAMPLES: [&str; 3] = [".env.example", ".env.sample", ".env.template"];

#[derive(Clone)]
pub struct Folder {
    pub dir: PathBuf,
    /// Relative paths of keys, runs and the like. Steps neither get them nor can change them.
    private: Vec<PathBuf>,
    /// The plan's files. A step may read but not change them, or it could remove a gate.
    fixed: Vec<PathBuf>,
    /// Whether the harness is read from this folder, so that steps may change it.
    pub holds_harness: bool,
}

/// What a folder holds, as relative paths.
#[derive(Default)]
pub struct Contents {
    pub files: BTreeSet<PathBuf>,
    pub links: BTreeSet<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
    /// Installed packages and git's history, which steps read where they are.
    pub shared: BTreeSet<PathBuf>,
    pub private: BTreeSet<PathBuf>,
}

impl Folder {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let dir = settings.expand(path).canonicalize().ok().filter(|dir| dir.is_dir());
        let missing = || Error::fatal(format!("`{}` is not a folder", path.display()));
        let dir = dir.ok_or_else(|| missing().hint("give --workspace one that exists"))?;
        let within = |place: PathBuf| {
            Some(place.canonicalize().unwrap_or(place).strip_prefix(&dir).ok()?.to_owned())
        };
        let private = settings.private_places().into_iter().filter_map(|(_, place)| within(place));
        let private = private.chain(["harness2.toml".into()]).collect();
        let folder = Self { private, fixed: Vec::new(), holds_harness: false, dir };
        folder.contents_of(&folder.dir).map(|_| folder)
    }

    /// Keeps changes to `file` from landing. It may be a link, or not be there yet.
    pub fn protect(&mut self, file: &Path) {
        let parent = file.parent().and_then(|parent| parent.canonicalize().ok());
        let places =
            [parent.map(|parent| parent.join(files::name_of(file))), file.canonicalize().ok()];
        let within = |place: PathBuf| Some(place.strip_prefix(&self.dir).ok()?.to_owned());
        self.fixed.extend(places.into_iter().flatten().filter_map(within));
    }

    pub fn is_fixed(&self, name: &Path) -> bool {
        self.fixed.iter().any(|fixed| fixed == name)
    }

    /// Installed packages that lead back to the folder's own files, as in an npm workspace or an
    /// editable install. In a step's copy they still point at the original files.
    pub fn packages_that_lead_back(&self) -> Result<Vec<String>> {
        let shared = self.contents_of(&self.dir)?.shared;
        let is_own = |place: &Path| {
            let name = place.strip_prefix(&self.dir);
            name.is_ok_and(|name| !shared.iter().any(|top| name.starts_with(top)))
        };
        let leads_back = |entry: &walkdir::DirEntry| {
            let (path, name) = (entry.path(), files::name_of(entry.path()));
            if entry.path_is_symlink() {
                return path.canonicalize().is_ok_and(|place| is_own(&place));
            }
            let names_own =
                |text: String| text.split(['\n', '\'', '"']).any(|at| is_own(at.as_ref()));
            (name.ends_with(".pth") || name.starts_with("__editable__"))
                && files::read_text(path).is_ok_and(names_own)
        };
        let entries = shared.iter().filter(|top| !top.ends_with(".git")).flat_map(|top| {
            // As deep as `@scope/name`, or `lib/python3/site-packages/name.pth`.
            let depth = if top.ends_with("node_modules") { 2 } else { 4 };
            WalkDir::new(self.dir.join(top)).min_depth(1).max_depth(depth).sort_by_file_name()
        });
        let found = entries.into_iter().flatten().filter(leads_back);
        let names = found.map(|entry| files::relative(entry.path(), &self.dir));
        Ok(names.map(|name| name.display().to_string()).collect())
    }

    /// Lists `dir`, which is this folder or a copy of it.
    pub fn contents_of(&self, dir: &Path) -> Result<Contents> {
        let (mut contents, mut bytes) = (Contents::default(), 0);
        let mut entries = WalkDir::new(dir).follow_root_links(false).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Err(error) if error.depth() > 0 && error.path().is_some_and(is_gone) => continue,
                entry => entry.map_err(|error| {
                    Error::failed(format!("cannot read the work's files: {error}"))
                })?,
            };
            let (name, kind) = (files::relative(entry.path(), dir), entry.file_type());
            let last = files::name_of(&name);
            let is_leftover = files::is_leftover(&last);
            if self.private.contains(&name) || may_hold_keys(&last) {
                contents.private.insert(name);
            } else if !is_leftover && files::is_tool_folder(entry.file_name()) {
                contents.shared.insert(name);
            } else if is_leftover || (kind.is_dir() && entry.path().join("CACHEDIR.TAG").exists()) {
            } else if kind.is_dir() {
                contents.folders.insert(name);
                continue;
            } else if kind.is_file() {
                bytes += entry.metadata().map_or(0, |file| file.len());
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

    /// Copies the folder. Gives the paths that the copies link to, which a job must be able to read.
    pub fn copy_to(&self, copies: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let contents = self.contents_of(&self.dir)?;
        // Each copy is made from the one before, so they are alike whatever the user saves meanwhile.
        for (source, copy) in [&self.dir].into_iter().chain(copies).zip(copies) {
            files::create_dir(copy)?;
            contents.folders.iter().try_for_each(|name| files::create_dir(&copy.join(name)))?;
            for name in contents.files.iter().chain(&contents.links) {
                let (from, to) = (source.join(name), copy.join(name));
                let copied = if contents.links.contains(name) {
                    fs::read_link(&from).at(name).and_then(|target| files::link(&target, &to))
                } else {
                    files::copy(&from, &to)
                };
                copied.or_else(|error| if is_gone(&from) { Ok(()) } else { Err(error) })?;
            }
            for name in &contents.shared {
                files::link(&self.dir.join(name), &copy.join(name))?;
            }
        }
        let shared = contents.shared.iter().map(|name| self.dir.join(name));
        Ok(shared.filter(|path| !path.is_symlink()).collect())
    }
}

/// Whether a listed file has vanished, as an editor's may while the user works in the folder.
fn is_gone(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn may_hold_keys(name: &str) -> bool {
    name == ".env" || (name.starts_with(".env.") && !ENV_EXAMPLES.contains(&name))
}
