//! The harnesses of a climb, by their fingerprints.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::base::text;
use crate::formats::harness::{Tree, validate};
use crate::project::merge::merge;

pub struct Harnesses<'a> {
    dir: PathBuf,
    seed: &'a Tree,
    known: RefCell<HashMap<String, Tree>>,
}

impl<'a> Harnesses<'a> {
    pub fn new(layout: &Layout, seed: &'a Tree) -> Self {
        let known = RefCell::new([(seed.fingerprint(), seed.clone())].into());
        Self { dir: layout.run_dir().join("_harnesses"), seed, known }
    }

    pub fn get(&self, name: &str) -> Result<Tree> {
        if let Some(tree) = self.known.borrow().get(name) {
            return Ok(tree.clone());
        }
        let dir = self.dir.join(name);
        let tree = self.seed.read_edited(&dir)?.tree;
        if tree.fingerprint() != name {
            return Err(Error::fatal(format!(
                "the harness in `{}` has been changed or removed",
                dir.display()
            ))
            .hint("put it back, or start another run with --variant NAME"));
        }
        self.known.borrow_mut().insert(name.to_owned(), tree.clone());
        Ok(tree)
    }

    /// Gives its fingerprint.
    pub fn keep(&self, tree: &Tree) -> Result<String> {
        if self.known.borrow().contains_key(&tree.fingerprint()) {
            return Ok(tree.fingerprint());
        }
        let draft = files::draft_dir(&self.dir)?;
        tree.write(draft.path())?;
        // It is named as a later command will read it.
        let name = self.seed.read_edited(draft.path())?.tree.fingerprint();
        files::commit_dir(draft, &self.dir.join(&name)).map(|()| name)
    }

    /// Makes the change from `start` to `edited` in `onto`. `None` if the result is no valid harness.
    pub fn rebase(&self, start: &str, edited: &str, onto: &str) -> Result<Option<String>> {
        if start == onto {
            return Ok(Some(edited.to_owned()));
        }
        let (start, edited, onto) = (self.get(start)?, self.get(edited)?, self.get(onto)?);
        let mut merged = onto.clone();
        for path in BTreeSet::from_iter(start.files().chain(edited.files()).map(|(path, _)| path)) {
            let [base, current, wanted] =
                [&start, &onto, &edited].map(|tree| tree.get(path).map(str::as_bytes));
            merged = match merge(path, base, current, wanted) {
                Ok(Some(content)) => merged.with(path, text::decode(&content)),
                Ok(None) => merged.without(|other| other == path),
                Err(_) => return Ok(None),
            };
        }
        let is_valid = validate::problems_of_proposal(&merged, &onto, |_| true).is_empty();
        is_valid.then(|| self.keep(&merged)).transpose()
    }
}
