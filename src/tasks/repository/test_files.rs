//! Which files of a repository are its tests.

use std::sync::LazyLock;

use globset::{Glob, GlobSet};

/// A hidden file with this ending holds the inline tests of the Rust file that has the rest of its name.
pub const INLINE_TESTS: &str = ".tests";

/// A hidden file with this ending deletes the file that has the rest of its name.
pub const DELETED: &str = ".deleted";

/// Each holds at the top and in any folder. A `*` also crosses a `/`, as it does for git.
const PATTERNS: [&str; 17] = [
    "[Tt]est/*",
    "[Tt]ests/*",
    "spec/*",
    "testdata/*",
    "__tests__/*",
    "__snapshots__/*",
    "__mocks__/*",
    "__fixtures__/*",
    "test_*.py",
    "*_test.py",
    "conftest.py",
    "pytest.ini",
    "*_test.go",
    "*.test.*",
    "*.spec.*",
    "test.*",
    "tests.*",
];

pub(super) fn patterns() -> impl Iterator<Item = String> {
    PATTERNS.into_iter().flat_map(|pattern| [pattern.to_owned(), format!("*/{pattern}")])
}

pub fn is_test_file(path: &str) -> bool {
    static ALL: LazyLock<GlobSet> = LazyLock::new(|| {
        let globs = patterns().flat_map(|pattern| Glob::new(&pattern));
        GlobSet::new(globs).expect("the patterns in the source are valid")
    });
    ALL.is_match(path)
}
