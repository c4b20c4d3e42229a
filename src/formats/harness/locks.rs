//! `harness2.locked`: the files of a harness that no editor may change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use globset::GlobBuilder;
use walkdir::WalkDir;

use super::file_check::is_editable;
use super::imported;
use super::surface::{MANIFEST, Surface};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;

pub const FILE: &str = "harness2.locked";
/// The most that locked files may hold in all, since every rollout and every candidate has a copy.
pub const MAX_BYTES: u64 = 20 << 20;
const MAX_FILES: usize = 2_000;

/// The locked files of a seed, which all trees that come from it share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Locks {
    /// The paths of locked components, which are loaded like any other.
    pub components: BTreeSet<String>,
    /// Files that we do not understand, and pass on as they are.
    pub carried: BTreeMap<String, Vec<u8>>,
    /// The limit on the always-on text, if the seed's length raises it.
    pub raised_cap: usize,
}

impl Locks {
    /// Loads the locks of the harness in `dir`. Each line of `harness2.locked` is a path, a folder or a pattern.
    pub fn load(dir: &Path, surface: &Surface) -> Result<Self> {
        let Some(list) = files::find_ignoring_case(dir, FILE) else { return Ok(Self::default()) };
        let list = files::read_text(&list)?;
        let entries = WalkDir::new(dir).follow_links(true).into_iter().filter_entry(|entry| {
            entry.file_name() != ".git" && !files::is_leftover(&files::name_of(entry.path()))
        });
        let found = entries.flatten().filter(|entry| entry.file_type().is_file());
        let relative = found.map(|entry| files::relative(entry.path(), dir));
        let paths: Vec<_> = relative.map(|path| path.to_string_lossy().into_owned()).collect();
        let mut named = BTreeSet::new();
        let lines = list.lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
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
            named.extend(meant);
        }
        named.retain(|path| {
            !path.eq_ignore_ascii_case(FILE) && ![MANIFEST, imported::FILE].contains(&path.as_str())
        });
        let mut locks = Self::default();
        let mut bytes = 0;
        for (number, name) in named.into_iter().enumerate() {
            let path = dir.join(name);
            bytes += path.metadata().at(&path)?.len();
            if bytes > MAX_BYTES || number >= MAX_FILES {
                let most = format!("{MAX_FILES} files, of {} MB in all", MAX_BYTES >> 20);
                return Err(Error::fatal(format!("a harness may lock at most {most}"))
                    .hint("keep large files outside it, and give --allow-read"));
            }
            let (content, proper) = (fs::read(&path).at(&path)?, surface.respell(name));
            match is_editable(surface, &proper, &content) {
                true => drop(locks.components.insert(proper)),
                false => drop(locks.carried.insert(name.clone(), content)),
            }
        }
        locks.carried.insert(FILE.to_owned(), list.into());
        Ok(locks)
    }

    /// Locks that carry these files, and list them so that the tree reads back the same.
    pub fn carrying(mut carried: BTreeMap<String, Vec<u8>>, raised_cap: usize) -> Self {
        if !carried.is_empty() {
            let list: String = carried.keys().map(|path| format!("{path}\n")).collect();
            carried.insert(FILE.to_owned(), list.into());
        }
        Self { carried, raised_cap, ..Self::default() }
    }

    /// Whether `name` is a carried file, or a folder on the way to one.
    pub fn leads_to(&self, name: &str) -> bool {
        let folder = format!("{name}/");
        let next = self.carried.range(folder.clone()..).next();
        self.carried.contains_key(name)
            || name.eq_ignore_ascii_case(FILE)
            || next.is_some_and(|(path, _)| path.starts_with(&folder))
    }
}
