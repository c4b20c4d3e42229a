//! `harness2.locked`: the files of a harness that no editor may change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use globset::GlobBuilder;
use walkdir::WalkDir;

use super::{Surface, export, validate};
use crate::error::{At, Error, Result};
use crate::store::files;

pub const FILE: &str = "harness2.locked";
/// Every rollout and every candidate holds a copy.
pub const MAX_BYTES: u64 = 20 << 20;
const MAX_FILES: usize = 2_000;

/// What all trees that come from one seed share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Locks {
    /// Components that are loaded like any other.
    pub components: BTreeSet<String>,
    /// Files that we do not understand, and pass on as they are.
    pub carried: BTreeMap<String, Vec<u8>>,
    /// The length of the seed's always-on text, if that is over the limit.
    pub oversize: usize,
}

impl Locks {
    /// Each line of the file is a path, a folder or a pattern.
    pub fn load(dir: &Path, surface: &Surface) -> Result<Self> {
        let (mut locks, Some(list)) = (Self::default(), files::find_ignoring_case(dir, FILE))
        else {
            return Ok(Self::default());
        };
        let list = files::read_text(&list)?;
        let entries = WalkDir::new(dir).follow_links(true).into_iter().filter_entry(|entry| {
            entry.file_name() != ".git" && !files::is_litter(&files::name_of(entry.path()))
        });
        let paths: Vec<_> = entries
            .flatten()
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| files::relative(entry.path(), dir).to_string_lossy().into_owned())
            .collect();
        let mut room = MAX_BYTES;
        let mut named = BTreeSet::new();
        for line in
            list.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let wanted =
                line.replace('\\', "/").trim_start_matches("./").trim_matches('/').to_lowercase();
            let glob = GlobBuilder::new(&wanted).build().map(|glob| glob.compile_matcher());
            let is_meant = |path: &&String| {
                let path = path.to_lowercase();
                Path::new(&path).starts_with(&wanted)
                    || glob.as_ref().is_ok_and(|glob| glob.is_match(&path))
            };
            let meant: Vec<_> = paths.iter().filter(is_meant).collect();
            if meant.is_empty() {
                return Err(Error::fatal(format!("`{line}` in {FILE} is no file of this harness"))
                    .hint("give paths from the top of the harness, one on each line"));
            }
            named.extend(
                meant
                    .into_iter()
                    .filter(|path| !path.eq_ignore_ascii_case(FILE) && *path != export::MANIFEST),
            );
        }
        for (number, name) in named.into_iter().enumerate() {
            let path = dir.join(name);
            room = room
                .checked_sub(path.metadata().at(&path)?.len())
                .filter(|_| number < MAX_FILES)
                .ok_or_else(|| {
                    Error::fatal(format!(
                        "a harness may lock at most {MAX_FILES} files, of {} MB in all",
                        MAX_BYTES >> 20
                    ))
                    .hint("keep large files outside it, and give --allow-read")
                })?;
            let (content, proper) = (fs::read(&path).at(&path)?, surface.respell(name));
            match validate::is_editable(surface, &proper, &content) {
                true => drop(locks.components.insert(proper)),
                false => drop(locks.carried.insert(name.clone(), content)),
            }
        }
        locks.carried.insert(FILE.to_owned(), list.into());
        Ok(locks)
    }

    /// Whether this is a file that is carried, or a folder on the way to one.
    pub fn leads_to(&self, name: &str) -> bool {
        let folder = format!("{name}/");
        self.carried.contains_key(name)
            || name.eq_ignore_ascii_case(FILE)
            || self
                .carried
                .range(folder.clone()..)
                .next()
                .is_some_and(|(path, _)| path.starts_with(&folder))
    }
}
