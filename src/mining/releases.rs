//! Finds a copy of a fix among what a set-up has installed, as a later release of the project would be.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::change::Edit;
use crate::base::store::files;

/// Shorter lines are found in any code.
const MIN_LINE: usize = 12;

/// A file under `products` that is the edited one, as the `fix` leaves it or with most of the lines that it adds.
pub fn copy_of(fix: &[Edit], products: &Path) -> Option<PathBuf> {
    let is_long = |line: &&str| line.len() >= MIN_LINE;
    let has_most = |text: &str, lines: &[&str]| {
        !lines.is_empty()
            && 2 * lines.iter().filter(|line| text.contains(**line)).count() > lines.len()
    };
    let is_fixed = |path: &Path, edit: &Edit| {
        let Ok(text) = files::read_text(path) else { return false };
        let (all, added) = (edit.new.lines().map(str::trim), edit.added_lines());
        has_most(&text, &Vec::from_iter(all.filter(is_long)))
            && (text == edit.new
                || has_most(
                    &text,
                    &Vec::from_iter(added.iter().map(String::as_str).filter(is_long)),
                ))
    };
    let installed =
        WalkDir::new(products).into_iter().flatten().filter(|it| it.file_type().is_file());
    installed.map(walkdir::DirEntry::into_path).find_map(|path| {
        let mut namesakes =
            fix.iter().filter(|edit| Path::new(&edit.path).file_name() == path.file_name());
        namesakes.any(|edit| is_fixed(&path, edit)).then(|| files::relative(&path, products))
    })
}
