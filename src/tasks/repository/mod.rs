//! Tasks in a git repository. Jobs get copies of one revision, and the user's own is only read.

mod checkout;
pub mod diagnosis;
pub mod git;
mod history;
mod indexes;
mod kept;
mod opened;
mod setup;
mod snapshot;
mod steps;
mod submodules;
mod test_files;
mod usage;
mod workspace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub use self::git::{is_ignored, is_url};
use self::indexes::Indexes;
pub use self::setup::MEND_SETUP;
use self::setup::Setup;
pub use self::snapshot::Snapshot;
pub use self::steps::shell;
pub use self::test_files::{DELETED, INLINE_TESTS, is_test_file};
pub use self::workspace::{AGENT_FILES, DIFF};
use crate::base::error::{Error, Kind, Result};
use crate::base::settings::Settings;
use crate::base::store::hash::Key;
use crate::base::store::{FormatVersion, blocking, files};
use crate::runtime::Attempt;

#[derive(Clone, Debug)]
pub struct Repository {
    /// A git folder on this machine that has the commit.
    source: PathBuf,
    pub commit: String,
    pub setup: Option<String>,
    /// A diff to the commit. With one, the agent gets the changed files as one fresh commit, and no history.
    start: Option<Vec<u8>>,
    indexes: Indexes,
    has_submodules: bool,
    /// A hash of the location and the revision as the user wrote them.
    name: String,
    cache: PathBuf,
    snapshot: OnceCell<Result<Snapshot>>,
}

/// The commit that each revision had when it was first run, so that the user's next commit does
/// not turn all tasks into new ones.
#[derive(Default, Serialize, Deserialize)]
struct Pins {
    format_version: FormatVersion,
    commits: BTreeMap<String, String>,
}

impl Pins {
    const FILE: &str = "revisions.json";

    fn load(runs: &Path) -> Result<Self> {
        Ok(files::read_json(&runs.join(Self::FILE))?.unwrap_or_default())
    }
}

impl Repository {
    /// `location` is an address or an absolute path. Also gives a notice if the revision has moved.
    pub fn open(
        location: &str,
        rev: &str,
        setup: Option<String>,
        settings: &Settings,
    ) -> Result<(Self, Option<String>)> {
        let name = Key::of([&settings.show(location.as_ref()), rev]).finish();
        let cache = settings.cache_dir();
        let pinned = Pins::load(&settings.runs_dir().join("custom"))?.commits.remove(&name);
        let source = match is_url(location) {
            true => git::mirror(location, pinned.as_deref().unwrap_or(rev), &cache)?,
            false => git::top_of(location.as_ref())?,
        };
        let current = git::resolve(&source, rev);
        let notice = pinned.as_ref().filter(|pinned| current.as_ref().is_some_and(|current| current != *pinned)).map(|pinned| {
            format!("`{rev}` has moved, and its tasks stay at {pinned:.12}, where they first ran; to move them, give the commit as `rev`")
        });
        let commit = pinned.or(current).ok_or_else(|| {
            Error::fatal(format!("the repository has no revision `{rev}`"))
                .hint("`rev` is a commit, a branch or a tag")
        })?;
        Ok((Self { name, ..Self::at(source, commit, setup, settings) }, notice))
    }

    /// A commit of a repository on this machine.
    pub fn at(source: PathBuf, commit: String, setup: Option<String>, settings: &Settings) -> Self {
        Self {
            has_submodules: git::has(&source, &commit, ".gitmodules".as_ref()),
            name: commit.clone(),
            source,
            commit,
            setup,
            start: None,
            indexes: Indexes::of(settings),
            cache: settings.cache_dir(),
            snapshot: OnceCell::new(),
        }
    }

    /// The same revision with `diff` applied, as one fresh commit.
    pub fn starting_from(&self, diff: Vec<u8>) -> Self {
        let diff = if diff.trim_ascii().is_empty() { Vec::new() } else { diff };
        Self { start: Some(diff), snapshot: OnceCell::new(), ..self.clone() }
    }

    /// Makes the history that jobs see, unless the cache has it. Gives its folder there, and its last commit.
    async fn history(&self, attempt: &Attempt<'_>) -> Result<(PathBuf, String)> {
        let Self { source, commit, start, cache, .. } = self.clone();
        let name = start.as_ref().map(|diff| format!("{commit}+{}", Key::of([diff]).finish()));
        let dir = cache.join(name.as_ref().unwrap_or(&commit));
        let making = blocking(move || {
            let to = dir.join(history::FOLDER);
            match &start {
                _ if to.exists() => {}
                Some(diff) => history::make_fresh(&source, &commit, diff, &to)?,
                None => history::make(&source, &commit, &cache)?,
            }
            let fresh = start.map(|_| git::git(&to, ["rev-parse", "main"])).transpose()?;
            Ok((dir, fresh.unwrap_or(commit)))
        });
        attempt.unless_interrupted(making).await?
    }

    /// The revision, checked out and set up. The first call of any process makes it.
    pub async fn snapshot(&self, attempt: &Attempt<'_>) -> Result<&Snapshot> {
        let Self { source, commit, setup, indexes, .. } = self;
        let setup = setup.as_deref().map(|command| Setup { command, indexes, cache: &self.cache });
        let make = async || {
            let (dir, last) = self.history(attempt).await?;
            let dir = dir.join(self.fingerprint());
            Snapshot::find_or_make(dir, (source, commit), &last, setup, attempt).await
        };
        // A failed set-up is kept, so that it runs once. One that met a passing fault is tried again.
        let lasting = async || match make().await {
            Err(error) if error.is_shortage() || error.kind == Kind::Transient => Err(error),
            made => Ok(made),
        };
        self.snapshot.get_or_try_init(lasting).await?.as_ref().map_err(Clone::clone)
    }

    pub fn pin(&self, runs: &Path) -> Result<()> {
        let mut pins = Pins::load(runs)?;
        match pins.commits.insert(self.name.clone(), self.commit.clone()) {
            Some(_) => Ok(()),
            None => files::write_json(&runs.join(Pins::FILE), &pins),
        }
    }

    pub fn fingerprint(&self) -> String {
        let submodules = self.has_submodules.then_some("submodules");
        let parts = [&*self.commit].into_iter().chain(self.setup.as_deref()).chain(submodules);
        self.start.iter().fold(Key::of(parts), Key::with).finish()
    }

    /// Whether the repository's latest commit has this path, or a submodule that it lies in.
    pub fn has_today(&self, path: &str) -> bool {
        let is_submodule =
            |dir: &Path| !dir.as_os_str().is_empty() && self.source.join(dir).join(".git").exists();
        Path::new(path).ancestors().any(is_submodule)
            || git::has(&self.source, "HEAD", path.as_ref())
    }

    /// Whether the commit has this path, given from the top or as it is on this machine.
    pub fn has(&self, path: &Path) -> bool {
        let real = match path.is_absolute() {
            true => path.canonicalize().unwrap_or_default(),
            false => self.source.join(path),
        };
        real.strip_prefix(&self.source)
            .is_ok_and(|within| git::has(&self.source, &self.commit, within))
    }
}
