//! A task's source files, frozen. Jobs read this copy, so that editing a task during a run cannot
//! store a result under the key of other contents.

use std::path::{Path, PathBuf};

use globset::GlobSet;

use super::Task;
use crate::error::Result;
use crate::store::files;
use crate::store::hash::{Key, fingerprint_dir, fingerprint_files};

#[derive(Clone, Debug)]
pub struct Inputs {
    /// `None` for a task without source files.
    pub dir: Option<PathBuf>,
    /// Of the task's text and source files together.
    pub fingerprint: String,
}

impl Inputs {
    /// The fingerprint that a task has now.
    pub fn fingerprint_of(task: &Task, answer_keys: &GlobSet) -> Result<String> {
        Ok(combine(task, &scan(task, answer_keys)?.1))
    }

    /// Copies the source files into `store`, unless these very contents are there.
    pub fn freeze(task: &Task, answer_keys: &GlobSet, store: &Path) -> Result<Self> {
        let (names, mut contents) = scan(task, answer_keys)?;
        let Some(source) = task.source.as_ref().filter(|_| !names.is_empty()) else {
            return Ok(Self { dir: None, fingerprint: combine(task, &contents) });
        };
        if fingerprint_dir(&store.join(&contents))? != contents {
            files::remove_dir(&store.join(&contents))?;
            let draft = files::draft_dir(store)?;
            names
                .iter()
                .try_for_each(|name| files::copy(&source.join(name), &draft.path().join(name)))?;
            contents = fingerprint_dir(draft.path())?;
            files::commit_dir(draft, &store.join(&contents))?;
        }
        Ok(Self { fingerprint: combine(task, &contents), dir: Some(store.join(contents)) })
    }
}

/// The source files that are no answer keys, and their fingerprint.
fn scan(task: &Task, answer_keys: &GlobSet) -> Result<(Vec<PathBuf>, String)> {
    let mut names = task.source.as_deref().map(files::walk).transpose()?.unwrap_or_default();
    names.retain(|name| !answer_keys.is_match(name));
    let fingerprint = fingerprint_files(task.source.as_deref().unwrap_or(Path::new("")), &names)?;
    Ok((names, fingerprint))
}

fn combine(task: &Task, contents: &str) -> String {
    Key::of([task.text.as_str(), contents]).finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::answer_key_globs;

    #[test]
    fn answer_keys_are_left_out_at_any_depth() {
        let (source, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for name in
            ["data.csv", "RUBRICS.json", "a/RUBRICS.json", "a/expected/deep/x", "unexpected/x"]
        {
            files::write(&source.path().join(name), name).unwrap();
        }
        let task = Task {
            id: "a/b".into(),
            domain: "a".into(),
            text: "t".into(),
            source: Some(source.path().into()),
            check: None,
        };
        let keys = answer_key_globs(&["RUBRICS.json", "expected/**"]);
        let inputs = Inputs::freeze(&task, &keys, store.path()).unwrap();
        assert_eq!(
            files::walk(&inputs.dir.unwrap()).unwrap(),
            ["data.csv", "unexpected/x"].map(PathBuf::from)
        );
        assert_eq!(inputs.fingerprint, Inputs::fingerprint_of(&task, &keys).unwrap());
    }
}
