//! A revision that has been checked out and set up, kept so that jobs need only copy it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, lock};
use super::history;
use super::kept::{self, FOLDERS, Kept};
use super::setup::{Products, Setup};
use super::steps::step;
use crate::base::error::Result;
use crate::base::store::scratch::WorkDir;
use crate::base::store::{FormatVersion, blocking, files};
use crate::runtime::Attempt;

const RECORD: &str = "snapshot.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    format_version: FormatVersion,
    /// Git's name for the files as the set-up left them.
    pub(super) tree: String,
    #[serde(flatten)]
    kept: Kept,
    /// The folder of what the set-up has made, which other revisions may share.
    #[serde(default)]
    products: Option<PathBuf>,
    #[serde(skip)]
    dir: PathBuf,
    #[serde(skip)]
    pub history: PathBuf,
}

impl Snapshot {
    /// Finds the snapshot in `dir`, or makes it there. The history beside it must be there, and end at `commit`.
    pub(super) async fn find_or_make(
        dir: PathBuf,
        origin: (&Path, &str),
        commit: &str,
        setup: Option<Setup<'_>>,
        attempt: &Attempt<'_>,
    ) -> Result<Self> {
        let history = dir.with_file_name(history::FOLDER);
        let _lock = lock(&dir, attempt).await?;
        match files::read_json::<Snapshot>(&dir.join(RECORD))? {
            Some(found) if found.products.iter().all(|products| dir.join(products).exists()) => {
                return Ok(Snapshot { dir, history, ..found });
            }
            _ => files::remove_dir(&dir)?,
        }
        let checkout = Checkout::of(origin, (&history, commit), attempt).await?;
        let products = match setup {
            Some(setup) => Some(setup.find_or_run(&checkout).await?),
            None => None,
        };
        let made = products.iter().flat_map(|products| &products.made);
        let tree = checkout.git(step("settle").args(made)).await?.trim().to_owned();
        let work = checkout.work;
        blocking(move || {
            let draft = files::draft_dir(files::create_parent(&dir)?)?;
            let kept = Kept::keep(&[work.workspace()], work.path(), draft.path())?;
            let products = products.map(|products| files::relative(&products.dir, &dir));
            let snapshot =
                Self { format_version: FormatVersion, tree, kept, products, dir, history };
            files::write_json(&draft.path().join(RECORD), &snapshot)?;
            kept::commit(draft, &snapshot.dir).map(|()| snapshot)
        })
        .await
    }

    /// The revision's own files.
    pub fn files(&self) -> PathBuf {
        self.dir.join(FOLDERS[0])
    }

    /// The names that the revision's Python packages and modules have where they are installed.
    pub fn python_packages(&self) -> Vec<String> {
        let is_package = |dir: &Path| dir.join("__init__.py").exists();
        let roots = ["", "src", "lib"].map(|dir| self.files().join(dir)).into_iter();
        let paths = roots
            .filter(|root| !is_package(root))
            .flat_map(|root| files::list(&root).unwrap_or_default());
        let names =
            paths.filter(|path| is_package(path) || path.extension().is_some_and(|it| it == "py"));
        names.map(|path| files::name_of(&path)).collect()
    }

    /// The folder of what the set-up has made, if there is one.
    pub fn products(&self) -> Option<PathBuf> {
        self.products.as_ref().map(|products| self.dir.join(products))
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.files().join(".git")
    }

    /// Fills a job's workspace and home.
    pub async fn copy_to(&self, work: &WorkDir) -> Result<()> {
        let (snapshot, to) = (self.clone(), work.path().to_owned());
        blocking(move || {
            if let Some(products) = snapshot.products() {
                Products::copy(&products, &to)?;
            }
            snapshot.kept.copy_to(&snapshot.dir, &to)
        })
        .await
    }
}
