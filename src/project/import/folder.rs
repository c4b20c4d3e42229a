//! A user's project as files, with the links among them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::base::settings::tracked::is_tracked;
use crate::base::store::files;
use crate::formats::harness::export::MANIFEST;
use crate::tasks::custom::ASSIGNMENT;

pub struct Folder {
    pub dir: PathBuf,
    /// The links on the way to each file that has been located, with their targets.
    pub links: BTreeMap<String, String>,
}

/// `name` within `dir`, which is empty for the top of the project. `None` if that leads out of the project.
pub fn joined(dir: &str, name: &str) -> Option<String> {
    let mut path = PathBuf::new();
    for part in Path::new(dir).join(name).components() {
        match part {
            Component::Normal(name) if name != ".git" => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    path.into_os_string().into_string().ok()
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(dir, _)| dir)
}

impl Folder {
    /// Where `path` really lies. `None` if a link leads it out of the project.
    pub fn real(&self, path: &str) -> Option<String> {
        let real = files::resolve(&self.dir.join(path));
        joined("", real.strip_prefix(&self.dir).ok()?.to_str()?)
    }

    /// Like [`Self::real`], and notes the links on the way.
    pub fn locate(&mut self, path: &str) -> Option<String> {
        let mut place = String::new();
        for name in path.split('/') {
            place = joined(&place, name)?;
            if self.dir.join(&place).is_symlink() {
                let target = self.real(&place).filter(|target| !target.is_empty())?;
                self.links.insert(std::mem::replace(&mut place, target.clone()), target);
            }
        }
        Some(place)
    }

    /// The file at `path`, or those within it, by the paths that an agent finds them at. A link that may not be followed stands for itself.
    pub fn files_at(&self, path: &str) -> Vec<String> {
        let is_content = |entry: &walkdir::DirEntry| {
            !files::is_tool_folder(entry.file_name())
                && !files::is_leftover(&files::name_of(entry.path()))
        };
        let walk = WalkDir::new(self.dir.join(path)).follow_links(true).sort_by_file_name();
        let (mut entries, mut found) = (walk.into_iter().filter_entry(is_content), Vec::new());
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let is_barred = entry.file_type().is_dir()
                && entry.path_is_symlink()
                && !self.may_follow(entry.path());
            if is_barred {
                entries.skip_current_dir();
            }
            found.extend(
                self.name_of(entry.path()).filter(|_| is_barred || entry.file_type().is_file()),
            );
        }
        found
    }

    /// Whether each link on the way to `path` stays within the repository, or is one that the user has made.
    /// One that came with a repository could lead to any of the user's files.
    pub fn may_follow(&self, path: &Path) -> bool {
        let top = self.dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&self.dir);
        let mut links =
            path.ancestors().take_while(|part| *part != self.dir).filter(|part| part.is_symlink());
        links.all(|link| {
            let itself = files::resolve(link.parent().unwrap_or(link))
                .join(link.file_name().unwrap_or_default());
            files::resolve(link).starts_with(top) || !is_tracked(&itself, None)
        })
    }

    /// The subfolders with the project's own work: not what git ignores, other repositories, tasks or harnesses.
    pub fn subfolders(&self, skipped: &[PathBuf]) -> Vec<String> {
        let skipped = skipped.to_vec();
        let is_own = move |entry: &ignore::DirEntry| {
            let is_foreign = || {
                [".git", MANIFEST, ASSIGNMENT, "CACHEDIR.TAG"]
                    .iter()
                    .any(|it| entry.path().join(it).exists())
            };
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && !files::is_tool_folder(entry.file_name())
                && !skipped.iter().any(|dir| dir == entry.path())
                && !is_foreign()
        };
        let mut walk = ignore::WalkBuilder::new(&self.dir);
        walk.hidden(false)
            .ignore(false)
            .git_global(false)
            .filter_entry(is_own)
            .sort_by_file_name(Ord::cmp);
        walk.build().flatten().skip(1).filter_map(|entry| self.name_of(entry.path())).collect()
    }

    /// The files that a pattern from the top of the project matches.
    pub fn matching(&self, pattern: &str) -> Vec<String> {
        let pattern = pattern.trim_start_matches("./");
        let Ok(glob) = globset::GlobBuilder::new(pattern).literal_separator(true).build() else {
            return Vec::new();
        };
        let fixed = parent(pattern.split(['*', '?', '[', '{']).next().unwrap_or_default());
        let (glob, mut found) = (
            glob.compile_matcher(),
            joined("", fixed).map(|dir| self.files_at(&dir)).unwrap_or_default(),
        );
        found.retain(|path| glob.is_match(path));
        found
    }

    fn name_of(&self, path: &Path) -> Option<String> {
        files::relative(path, &self.dir).into_os_string().into_string().ok()
    }
}
