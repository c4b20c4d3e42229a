//! Which produced file stands for each name that a LAB task expects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::formats::document::extension;

/// Exact names first, then the others in sorted order. No file is taken twice.
pub fn resolve<'e, 'p>(
    expected: &BTreeSet<&'e str>,
    produced: &'p [PathBuf],
) -> BTreeMap<&'e str, &'p PathBuf> {
    let (mut left, mut matches) = (Vec::from_iter(produced), BTreeMap::new());
    for pick in [by_path, by_name, by_likeness] {
        for name in expected {
            if !matches.contains_key(name)
                && let Some(position) = pick(Path::new(name), &left)
            {
                matches.insert(*name, left.remove(position));
            }
        }
    }
    matches
}

fn by_path(name: &Path, left: &[&PathBuf]) -> Option<usize> {
    left.iter().position(|file| *file == name)
}

/// Matches the name in any folder, since agents write paths like `output/output/memo.docx`.
fn by_name(name: &Path, left: &[&PathBuf]) -> Option<usize> {
    left.iter().position(|file| file.ends_with(name))
}

/// The only file of its kind, else the one that shares most words with the name.
fn by_likeness(name: &Path, left: &[&PathBuf]) -> Option<usize> {
    let of_its_kind =
        |at: &usize| extension(left[*at]) == extension(name) && stem(left[*at]) != "output";
    match (0..left.len()).filter(of_its_kind).collect::<Vec<_>>()[..] {
        [only] => Some(only),
        ref several => {
            let shared = |at: &usize| words(left[*at]).intersection(&words(name)).count();
            several.iter().copied().rev().filter(|at| shared(at) > 0).max_by_key(shared)
        }
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn words(path: &Path) -> BTreeSet<String> {
    stem(path).split(['-', '_', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(expected: &[&str], produced: &[&str]) -> String {
        let produced: Vec<_> = produced.iter().map(PathBuf::from).collect();
        let matches = resolve(&expected.iter().copied().collect(), &produced);
        let pairs = matches.iter().map(|(name, file)| format!("{name}={}", file.display()));
        pairs.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_step_takes_only_what_the_one_before_left() {
        assert_eq!(matched(&["a.docx", "b.docx"], &["b.docx"]), "b.docx=b.docx");
        assert_eq!(matched(&["a.docx"], &["a/a.docx", "a.docx"]), "a.docx=a.docx");
        assert_eq!(matched(&["a.docx"], &["a-1.docx", "output/a.docx"]), "a.docx=output/a.docx");
        assert_eq!(matched(&["a.docx"], &["output.docx", "x.DOCX", "a.md"]), "a.docx=x.DOCX");
        assert_eq!(
            matched(&["privilege-log.docx"], &["call log.docx", "Privilege_Log v2.docx"]),
            "privilege-log.docx=Privilege_Log v2.docx"
        );
        assert_eq!(matched(&["a.docx"], &["x.docx", "y.docx"]), "");
    }
}
