//! The submodules of a revision, each with a history of its own that ends at the commit which the revision names.

use std::path::{Path, PathBuf};

use super::git::{self, is_url};
use crate::base::console;
use crate::base::error::{Error, Result};

const MAX_DEPTH: usize = 8;

pub struct Submodule {
    /// From the top of the repository.
    pub path: String,
    pub commit: String,
    pub history: PathBuf,
}

/// Copies their histories into `history`, which is that of `source` up to `commit`. Gives them, each before its own.
pub fn copy_histories(source: &Path, commit: &str, history: &Path) -> Result<Vec<Submodule>> {
    let (mut found, mut pending) =
        (Vec::new(), vec![(source.to_owned(), commit.to_owned(), String::new(), 0)]);
    while let Some((source, commit, prefix, depth)) = pending.pop() {
        let entries = git::entries(&source, &commit)?;
        for (path, entry) in
            entries.into_iter().filter(|(_, entry)| entry.is_submodule && depth < MAX_DEPTH)
        {
            let (whole, own_history) =
                (format!("{prefix}{path}"), history.join("submodules").join(&entry.id));
            let own_source = match find(&source, &commit, (&path, &entry.id), history) {
                Ok(own_source) => own_source,
                Err(error) => {
                    console::warn(format!(
                        "the submodule `{whole}` stays empty ({error}); run `git submodule update --init --recursive`, and delete `{}`",
                        history.parent().unwrap_or(history).display()
                    ));
                    continue;
                }
            };
            if !own_history.exists() {
                super::history::copy(&own_source, &entry.id, &own_history, None)?;
            }
            pending.push((own_source, entry.id.clone(), format!("{whole}/"), depth + 1));
            found.push(Submodule { path: whole, commit: entry.id, history: own_history });
        }
    }
    Ok(found)
}

/// A repository that has the submodule's commit: the user's own copy, or else a mirror of its address.
fn find(source: &Path, commit: &str, (path, id): (&str, &str), history: &Path) -> Result<PathBuf> {
    let declared = git::submodule(source, commit, path);
    let is_repository = |dir: &PathBuf| dir.join(".git").exists() || dir.join("objects").is_dir();
    let stored = declared.iter().filter_map(|(name, _)| git::stored_submodule(source, name));
    let mut own = [source.join(path)].into_iter().chain(stored).filter(is_repository);
    if let Some(own) = own.find(|dir| git::resolve(dir, id).is_some()) {
        return Ok(own);
    }
    let url = declared.map(|(_, url)| match url.starts_with("../") {
        true => beside(&git::origin(source).unwrap_or_default(), &url),
        false => url,
    });
    // The repository's author chose this address, so it may not name a folder of the user's.
    let url = url.filter(|url| is_url(url) && !url.starts_with("file:") && !url.contains("::"));
    let url = url.ok_or_else(|| Error::fatal("it is not checked out in your repository"))?;
    let mirror = git::mirror(&url, id, history.ancestors().nth(2).unwrap_or(history))?;
    git::resolve(&mirror, id)
        .map(|_| mirror)
        .ok_or_else(|| Error::fatal("its address lacks the commit"))
}

/// The address that `relative` means, from the address `origin`.
fn beside(origin: &str, relative: &str) -> String {
    match (relative.strip_prefix("../"), origin.trim_end_matches('/').rsplit_once('/')) {
        (Some(rest), Some((parent, _))) => beside(parent, rest),
        _ => format!("{origin}/{relative}"),
    }
}
