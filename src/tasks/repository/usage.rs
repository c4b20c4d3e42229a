//! Which parts of a revision the products of a set-up may depend on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

use super::git::Entry;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text::pattern;

pattern!(
    LOCK_FILE,
    r"(?i)(^|/)([^/]*[.-]lock(b|\.json|\.yaml|file)?|pylock[^/]*\.toml|npm-shrinkwrap\.json|go\.sum|(requirements|constraints)[^/]*\.txt)$"
);
pattern!(
    MANIFEST,
    r"(?i)(^|/)(package\.json|pnpm-workspace\.yaml|\.(npm|yarn)rc[^/]*|pyproject\.toml|setup\.(py|cfg)|Cargo\.toml|go\.(mod|work)|Gemfile|pom\.xml)$"
);
pattern!(NOTICE, r"(?i)(^|/)(README|LICEN[SC]E|COPYING|NOTICE|AUTHORS|\.gitignore)[^/]*$");
pattern!(FILE_NAME, r"[\w.+@-]+");

pub type Entries = BTreeMap<String, Entry>;

pub fn is_lock_file(path: &str) -> bool {
    LOCK_FILE.is_match(path)
}

pub fn is_manifest(path: &str) -> bool {
    MANIFEST.is_match(path)
}

pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    Path::new(path).ancestors().skip(1).filter_map(Path::to_str)
}

/// The files that a set-up has `opened` or linked in `workspace`, and the folders whose lists of names matter to its `products`.
pub fn used(
    opened: &BTreeSet<String>,
    entries: &Entries,
    workspace: &Path,
    products: &Path,
) -> BTreeSet<String> {
    let is_linked = |path: &str| {
        workspace.join(path).symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1)
    };
    let is_read = |path: &&String| opened.contains(*path) || is_linked(path);
    let is_code =
        |path: &&String| ![&LOCK_FILE, &MANIFEST, &NOTICE].iter().any(|it| it.is_match(path));
    let noted = names_in(products);
    // A set-up that has listed a folder, and opened or noted its code, would do so with a new file too.
    let code = entries
        .keys()
        .filter(is_code)
        .filter(|path| is_read(path) || noted.contains(&files::name_of(path.as_ref())));
    let listed = code.flat_map(|path| folders_above(path).take_while(|dir| opened.contains(*dir)));
    listed.map(str::to_owned).chain(entries.keys().filter(is_read).cloned()).collect()
}

/// The words in the text files under `dir`, but for those of installed packages.
fn names_in(dir: &Path) -> HashSet<String> {
    let entries = WalkDir::new(dir)
        .into_iter()
        .filter_entry(|entry| !files::is_tool_folder(entry.file_name()));
    let texts = entries
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .flat_map(|entry| files::read_text(entry.path()));
    texts
        .flat_map(|text| {
            Vec::from_iter(FILE_NAME.find_iter(&text).map(|name| name.as_str().to_owned()))
        })
        .collect()
}

/// Hashes the content of each used file, and the names in each used folder.
pub fn sources(used: Option<&BTreeSet<String>>, entries: &Entries) -> String {
    let is_used = |path: &str| used.is_none_or(|used| used.contains(path));
    let contents = entries
        .iter()
        .filter(|(path, _)| is_used(path))
        .flat_map(|(path, entry)| [path.as_str(), &entry.id]);
    let all = entries.keys().flat_map(|path| folders_above(path).chain([path.as_str()]));
    let names =
        BTreeSet::from_iter(all.filter(|path| folders_above(path).next().is_some_and(is_used)));
    Key::of(contents.chain(names)).finish()
}
