//! WorkBuddy's data: one archive for each subset.

use std::path::Path;

use super::hub::{self, Entry, Hub};
use crate::bench::archive;
use crate::bench::data::Origin;
use crate::bench::wb::Subset;
use crate::container::DATASET_FILE;
use crate::error::{At, Error, Result};
use crate::settings::Settings;
use crate::store::files;
use crate::store::lock::Lock;
use crate::{console, text};

const SUMS: &str = "SHA256SUMS";
const MAX_UNPACKED_BYTES: u64 = 8 << 30;

/// The archive must match the published list of checksums, and `pinned` if that is given.
pub async fn fetch(
    subset: Subset,
    origin: &Origin,
    pinned: Option<&str>,
    settings: &Settings,
) -> Result<()> {
    let dir = subset.dir(settings);
    let root = files::create_parent(&dir)?;
    let _lock = Lock::acquire(&root.with_extension("lock"), "harness2 setup")
        .map_err(|error| error.hint("another setup is at work; wait for it"))?;
    if dir.join(DATASET_FILE).is_file() {
        return Ok(());
    }
    let (hub, downloads, name) =
        (Hub::new(origin)?, root.join(".downloads"), format!("{}.tar.gz", subset.folder()));
    let listed = hub.list("").await?;
    for name in [SUMS, &name] {
        let entry = listed.iter().find(|entry| entry.path == name);
        get(
            &hub,
            entry.ok_or_else(|| {
                Error::fatal(format!("revision {} has no `{name}`", origin.revision))
            })?,
            &downloads,
        )
        .await?;
    }
    let (path, sums) = (downloads.join(&name), files::read_text(&downloads.join(SUMS))?);
    let published = sums
        .lines()
        .find(|line| line.trim_end().ends_with(&name))
        .and_then(|line| line.split_whitespace().next());
    let found = hub::sha256(&path).unwrap_or_default();
    if published.into_iter().chain(pinned).any(|sum| !sum.eq_ignore_ascii_case(&found))
        || published.is_none()
    {
        return Err(Error::fatal(format!(
            "`{name}` does not match its checksum, so it is not unpacked"
        ))
        .hint("check --mirror; with --revision, only the published checksum counts"));
    }
    let draft = files::draft_dir(root)?;
    let left_out = archive::unpack(&path, draft.path(), MAX_UNPACKED_BYTES, |_| true)?;
    if !left_out.is_empty() {
        console::warn(format!("links in `{name}` are left out: {}", text::some_names(&left_out)));
    }
    let unpacked = [draft.path().join(subset.folder()), draft.path().to_owned()]
        .into_iter()
        .find(|dir| dir.join(DATASET_FILE).is_file());
    std::fs::rename(
        unpacked.ok_or_else(|| Error::fatal(format!("`{name}` holds no {DATASET_FILE}")))?,
        &dir,
    )
    .at(&dir)?;
    files::remove_dir(&downloads)
}

async fn get(hub: &Hub, entry: &Entry, downloads: &Path) -> Result<()> {
    let path = downloads.join(&entry.path);
    if entry.is_at(&path) {
        return Ok(());
    }
    let bar = hub::progress(entry.size);
    let fetched = hub.get(entry, &path, &downloads.join("partial"), &bar).await;
    bar.finish_and_clear();
    fetched
}
