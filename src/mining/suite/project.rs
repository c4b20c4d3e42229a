//! The folder of a repository that holds one language's project.

use std::path::Path;

use itertools::Itertools;

use crate::base::text::pattern;
use crate::formats::source::Language;
use crate::mining::revision::Revision;

const MAX_CI_FILES: usize = 12;

pattern!(
    CI_FILE,
    r"^(\.github/workflows/[^/]+\.ya?ml|\.(gitlab-ci|travis)\.yml|\.circleci/config\.yml|tox\.ini|noxfile\.py|Makefile|[Jj]ustfile)$"
);
pattern!(
    OTHER_WORK,
    r"(?i)/[^/]*(release|publish|deploy|docs|lint|bench|nightly|stale|lock|codeql|pre-commit)[^/]*$"
);

/// The commands for one project, to be run in its folder.
pub(super) struct Commands {
    pub setup: Vec<String>,
    /// What must be exported for the tests to find what the set-up has installed.
    pub variables: Vec<String>,
    pub test: String,
}

pub(super) struct Project<'a> {
    revision: &'a Revision,
    /// The revision that has the tests.
    later: &'a Revision,
    language: Language,
    /// Empty at the top of the repository, and otherwise ending in a slash.
    pub dir: String,
}

impl<'a> Project<'a> {
    /// The project that has the first of the `tests` in `language`. Python and JavaScript need no manifest.
    pub fn around(
        revision: &'a Revision,
        later: &'a Revision,
        language: Language,
        tests: &[&str],
    ) -> Option<Self> {
        let manifests: &[&str] = match language {
            Language::Python => &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
            Language::JavaScript => &["package.json"],
            Language::Rust => &["Cargo.toml"],
            Language::Go => &["go.mod"],
        };
        let own = tests.iter().filter(|path| Language::of(path) == Some(language));
        let test = own.min_by_key(|path| path.matches('/').count()).copied().unwrap_or_default();
        let above = Path::new(test).ancestors().skip(1).filter_map(Path::to_str).chain([""]);
        let mut dirs = (above
            .map(|dir| if dir.is_empty() { String::new() } else { format!("{dir}/") }))
        .filter(|dir| manifests.iter().any(|name| revision.has(&format!("{dir}{name}"))));
        // Go's modules stand alone, and the others' workspaces hold their members.
        let dir = match language {
            Language::Go => dirs.next()?,
            Language::Rust => dirs.last()?,
            _ => dirs.last().unwrap_or_default(),
        };
        Some(Self { revision, later, language, dir })
    }

    pub fn has(&self, name: &str) -> bool {
        self.revision.has(&format!("{}{name}", self.dir))
    }

    pub fn text(&self, name: &str) -> String {
        self.revision.text(&format!("{}{name}", self.dir))
    }

    /// Its files, from its own folder.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.revision.paths().filter_map(|path| path.strip_prefix(&self.dir))
    }

    /// Its test files in its language, from its own folder.
    pub fn tests(&self) -> Vec<&str> {
        let own = self
            .later
            .test_files()
            .into_iter()
            .filter(|path| Language::of(path) == Some(self.language));
        own.filter_map(|path| path.strip_prefix(&self.dir)).collect()
    }

    pub fn text_of_test(&self, name: &str) -> String {
        self.later.text(&format!("{}{name}", self.dir))
    }

    /// The text of the files that say how the repository's CI runs its tests.
    pub fn ci(&self) -> String {
        let paths = self
            .revision
            .paths()
            .filter(|path| CI_FILE.is_match(path) && !OTHER_WORK.is_match(path));
        paths.take(MAX_CI_FILES).map(|path| self.revision.text(path)).join("\n")
    }
}
