//! A task's source files, frozen. Jobs read this copy, so that editing a task during a run cannot
//! store a result under the key of other contents.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::{Environment, Task};
use crate::base::error::{At, Result};
use crate::base::store::hash::{Key, fingerprint_dir};
use crate::base::store::stamps::Stamps;
use crate::base::store::{blocking, files};
use crate::formats::document;
use crate::sandbox::{Sandbox, View};

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The frozen copy. `None` for a task without source files.
    pub dir: Option<PathBuf>,
    /// The fingerprint of the task's text and source files together.
    pub fingerprint: String,
    /// The fingerprint of the task's container or repository, if it has one.
    pub environment: String,
    /// Some of the files need converting before a model can read them.
    pub has_documents: bool,
    is_read_only: bool,
}

impl Inputs {
    /// The fingerprint that a task has now.
    pub fn fingerprint_of(task: &Task, answer_keys: &GlobSet) -> Result<String> {
        Ok(combine(task, &scan(task, answer_keys, &Stamps::default())?.1, &environment(task)?))
    }

    /// Copies the source files into `store`, unless these very contents are there.
    pub fn freeze(
        task: &Task,
        answer_keys: &GlobSet,
        is_read_only: bool,
        store: &Path,
        stamps: &Stamps,
    ) -> Result<Self> {
        let (names, mut contents) = scan(task, answer_keys, stamps)?;
        let environment = environment(task)?;
        let Some(source) = task.source.as_ref().filter(|_| !names.is_empty()) else {
            let fingerprint = combine(task, &contents, &environment);
            return Ok(Self { fingerprint, environment, ..Self::default() });
        };
        let frozen = store.join(&contents);
        // Only a damaged copy is removed. Another command may place a sound one at any moment.
        if frozen.is_dir() && stamps.fingerprint(&frozen, &files::walk(&frozen)?)? != contents {
            files::remove_dir(&frozen)?;
        }
        if !frozen.is_dir() {
            let draft = files::draft_dir(store)?;
            for name in &names {
                let copy = draft.path().join(name);
                files::copy(&source.join(name), &copy)?;
                if is_read_only {
                    fs::set_permissions(&copy, Permissions::from_mode(0o444)).at(&copy)?;
                }
            }
            contents = fingerprint_dir(draft.path())?;
            files::place_dir(draft, &store.join(&contents))?;
        }
        Ok(Self {
            fingerprint: combine(task, &contents, &environment),
            environment,
            dir: Some(store.join(contents)),
            has_documents: names.iter().any(|name| document::is_document(name)),
            is_read_only,
        })
    }

    /// Makes the files appear at `at` in a workspace. A view must be granted to the job's program.
    pub async fn place(&self, sandbox: &Sandbox, at: PathBuf) -> Result<Option<View>> {
        match self.dir.clone() {
            None => files::create_dir(&at).map(|()| None),
            // Only a sandbox can keep a job from changing what the others read.
            Some(dir) if self.is_read_only && sandbox.terms.confines_files() => {
                sandbox.view(dir, at).map(Some)
            }
            Some(dir) => blocking(move || files::copy_dir(&dir, &at)).await.map(|()| None),
        }
    }
}

/// The source files that are no answer keys, and their fingerprint.
fn scan(task: &Task, answer_keys: &GlobSet, stamps: &Stamps) -> Result<(Vec<PathBuf>, String)> {
    let names = source_files(task, answer_keys)?;
    let fingerprint =
        stamps.fingerprint(task.source.as_deref().unwrap_or(Path::new("")), &names)?;
    Ok((names, fingerprint))
}

pub(super) fn source_files(task: &Task, answer_keys: &GlobSet) -> Result<Vec<PathBuf>> {
    let mut names = task.source.as_deref().map(files::walk).transpose()?.unwrap_or_default();
    names.retain(|name| !answer_keys.is_match(name));
    Ok(names)
}

pub(super) fn environment(task: &Task) -> Result<String> {
    let place = match &task.environment {
        Environment::Folder => String::new(),
        Environment::Container(spec) => spec.fingerprint()?,
        Environment::Repository(repository) => repository.fingerprint(),
    };
    Ok(if task.is_offline { place + " offline" } else { place })
}

fn combine(task: &Task, contents: &str, environment: &str) -> String {
    let key = Key::of([task.text.as_str(), contents]);
    if environment.is_empty() { key.finish() } else { key.with(environment).finish() }
}
