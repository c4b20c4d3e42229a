//! A task's `setup`, and what it makes. Revisions share that if they have the same lock files, and the same text in
//! each file that the set-up has opened. One that builds or copies the code therefore runs again when that code changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, lock};
use super::indexes::Indexes;
use super::kept::{self, FOLDERS, Kept};
use super::steps::{shell, step, succeeded};
use super::usage::{self, Entries, folders_above, is_lock_file, is_manifest, sources};
use super::{diagnosis, git, opened};
use crate::base::console;
use crate::base::error::{At, Error, Result};
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, blocking, files};
use crate::base::text::{self, pattern};

pub const MEND_SETUP: &str = "mend `setup` in task.toml";
const RECORD: &str = "setup.json";
const CHANGES: &str = "changes.diff";

// Git reads the history, and not the files.
pattern!(USES_GIT, r"\bgit\s");

pub struct Setup<'a> {
    pub command: &'a str,
    pub indexes: &'a Indexes,
    pub cache: &'a Path,
}

/// What a set-up has left in the copy and in the home.
#[derive(Serialize, Deserialize)]
pub struct Products {
    format_version: FormatVersion,
    kept: Kept,
    /// The new files and folders.
    pub made: Vec<String>,
    /// The files and folders of the revision that they may depend on. `None` for all.
    used: Option<BTreeSet<String>>,
    /// A hash of the files and folders in `used`.
    sources: String,
    #[serde(skip)]
    pub dir: PathBuf,
}

impl Setup<'_> {
    /// Gives the products for a fresh checkout, which gets the set-up's changes to its files.
    pub async fn find_or_run(&self, checkout: &Checkout<'_>) -> Result<Products> {
        let entries = git::entries(checkout.history, checkout.commit)?;
        let shelf = self.cache.join("setups").join(self.key(&entries, checkout.commit));
        let turn = lock(&shelf, checkout.attempt).await?;
        let earlier = files::folders(&shelf).unwrap_or_default();
        if let Some(products) =
            earlier.iter().flat_map(|dir| Products::load(dir)).find(|it| it.fit(&entries))
        {
            return products.change(checkout).await.map(|()| products);
        }
        // Other revisions wait only for the first set-up: once one could not be shared, the next may not be either.
        let _turn = earlier.is_empty().then_some(turn);
        let opened = self.run(checkout, &entries).await?;
        let aside = checkout.work.path().join("aside");
        files::create_dir(&aside)?;
        let mut setting_aside = step("set_aside").arg(&aside);
        setting_aside.grants.write.push(aside.clone());
        let made =
            checkout.git(setting_aside).await?.split_terminator('\0').map(str::to_owned).collect();
        let used = opened.map(|opened| {
            usage::used(&opened, &entries, &checkout.work.workspace(), &aside.join(FOLDERS[0]))
        });
        let (sources, work) = (sources(used.as_ref(), &entries), checkout.work.path().to_owned());
        blocking(move || {
            let draft = files::draft_dir(&shelf)?;
            let kept =
                Kept::keep(&[aside.join(FOLDERS[0]), work.join(FOLDERS[1])], &work, draft.path())?;
            files::copy(&aside.join(CHANGES), &draft.path().join(CHANGES))?;
            let dir = shelf.join(Key::of([&sources].into_iter().chain(&made)).finish());
            let products =
                Products { format_version: FormatVersion, kept, made, used, sources, dir };
            files::write_json(&draft.path().join(RECORD), &products)?;
            kept::commit(draft, &products.dir).map(|()| products)
        })
        .await
    }

    fn key(&self, entries: &Entries, commit: &str) -> String {
        let mut key =
            Key::of([self.command, if USES_GIT.is_match(self.command) { commit } else { "" }]);
        let words = self.command.split(|c: char| !c.is_alphanumeric() && !"._-/@+".contains(c));
        let mut named =
            BTreeSet::from_iter(words.map(|word| word.trim_start_matches("./").trim_matches('/')));
        for (path, entry) in entries {
            if entry.is_submodule || is_lock_file(path) {
                key = key.with(path).with(&entry.id);
            } else if is_manifest(path) {
                key = key.with(path);
            }
            // The command may only test whether it is there, which opens nothing.
            for path in folders_above(path).chain([path.as_str()]).filter(|path| named.remove(path))
            {
                key = key.with(path);
            }
        }
        key.finish()
    }

    /// Runs the command, and gives what it has opened of the revision.
    async fn run(
        &self,
        checkout: &Checkout<'_>,
        entries: &Entries,
    ) -> Result<Option<BTreeSet<String>>> {
        let (work, workspace) = (&checkout.work, checkout.work.workspace());
        console::talk(format!(
            "Setting up {:.12}: {}",
            checkout.commit,
            text::gist(self.command, 70)
        ));
        let program = self.indexes.open_to(shell(self.command), &work.home())?;
        let folders = entries.keys().flat_map(|path| folders_above(path)).collect();
        let (ended, opened) = opened::during(&workspace, &folders, checkout.run(program)).await;
        let ended = ended?;
        self.indexes.withdraw(&work.home())?;
        let hint = diagnosis::of(&ended, checkout.attempt.sandbox(), work.path())
            .map_or(MEND_SETUP.to_owned(), |found| found.advice);
        succeeded("`setup`", ended).map_err(|error| error.hint(hint))?;
        Ok(opened)
    }
}

impl Products {
    fn load(dir: &Path) -> Result<Self> {
        let found: Option<Self> = files::read_json(&dir.join(RECORD))?;
        let gone = || Error::transient(format!("`{}` is gone", dir.display()));
        found.map(|found| Self { dir: dir.to_owned(), ..found }).ok_or_else(gone)
    }

    /// Copies the products in `dir` into a job's folder.
    pub fn copy(dir: &Path, to: &Path) -> Result<()> {
        Self::load(dir)?.kept.copy_to(dir, to)
    }

    fn fit(&self, entries: &Entries) -> bool {
        let made = BTreeSet::from_iter(self.made.iter().map(|path| path.trim_end_matches('/')));
        let is_in_the_way =
            |path: &String| folders_above(path).chain([path.as_str()]).any(|it| made.contains(it));
        self.sources == sources(self.used.as_ref(), entries) && !entries.keys().any(is_in_the_way)
    }

    /// Changes the files of another checkout as the set-up did its own.
    async fn change(&self, checkout: &Checkout<'_>) -> Result<()> {
        let (file, work) = (self.dir.join(CHANGES), &checkout.work);
        let diff = std::fs::read(&file).at(&file)?;
        if diff.is_empty() {
            return Ok(());
        }
        let relocated =
            str::from_utf8(&diff).map(|diff| self.kept.relocate(diff, work.path()).into_bytes());
        files::write(&work.tmp().join(CHANGES), relocated.as_ref().unwrap_or(&diff))?;
        checkout.git(step("apply_diff").arg(work.tmp().join(CHANGES))).await.map(drop)
    }
}
