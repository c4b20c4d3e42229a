//! The files of one commit, read from git without a checkout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::text::{self, pattern};
use crate::formats::source::Language;
use crate::tasks::repository::git::{self, Entry};
use crate::tasks::repository::is_test_file;

pattern!(
    NO_CODE,
    r"(?ix) \.(md|mdx|rst|txt|adoc|png|jpe?g|gif|svg|lock|sum)$ | (^|/)\.[^/]+ | ^(docs?|examples?)/
    | (^|/)(CHANGE(S|LOG)|HISTORY|NEWS|AUTHORS|LICEN[SC]E|README)$ | -lock\.(json|yaml)$"
);

/// Whether a change to this file can be a fix.
pub fn is_code(path: &str) -> bool {
    !is_test_file(path) && !NO_CODE.is_match(path)
}

pub struct Revision {
    pub source: PathBuf,
    pub commit: String,
    entries: BTreeMap<String, Entry>,
}

impl Revision {
    pub fn of(source: &Path, commit: &str) -> Result<Self> {
        let mut entries = git::entries(source, commit)?;
        entries.retain(|_, entry| !entry.is_submodule);
        Ok(Self { source: source.to_owned(), commit: commit.to_owned(), entries })
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn has(&self, path: &str) -> bool {
        self.entries.contains_key(path)
    }

    pub fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        git::bytes_of(&self.source, ["cat-file", "blob", &self.entries.get(path)?.id]).ok()
    }

    /// Empty for a file that is not there.
    pub fn text(&self, path: &str) -> String {
        text::decode(&self.bytes(path).unwrap_or_default())
    }

    /// The files that tell how the tests are run. Rust may have tests in any file.
    pub fn test_files(&self) -> Vec<&str> {
        let is_rust = |path: &str| Language::of(path) == Some(Language::Rust);
        self.paths().filter(|path| is_test_file(path) || is_rust(path)).collect()
    }

    /// Those of `words` that no file has as a whole word.
    pub fn lacks<'w>(&self, words: Vec<&'w str>) -> Vec<&'w str> {
        let has = |word: &&str| {
            git::git(&self.source, ["grep", "-qIwF", "-e", word, &self.commit, "--"]).is_ok()
        };
        words.into_iter().filter(|word| !has(word)).collect()
    }
}
