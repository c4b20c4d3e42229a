//! WorkBuddy's data: one archive for each subset.

use std::path::Path;

use super::hub::{self, Entry, Hub};
use crate::base::error::{At, Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::{console, text};
use crate::runtime::container::DATASET_FILE;
use crate::tasks::archive;
use crate::tasks::data::Origin;
use crate::tasks::wb::Subset;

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
    let _lock = super::lock(root)?;
    if dir.join(DATASET_FILE).is_file() {
        return Ok(());
    }
    let downloads = root.join(".downloads");
    let hub = Hub::new(origin, downloads.join("partial"))?;
    let name = format!("{}.tar.gz", subset.folder());
    let listed = hub.list("").await?;
    for name in [SUMS, &name] {
        let entry = listed.iter().find(|entry| entry.path == name);
        let missing = || Error::fatal(format!("revision {} has no `{name}`", origin.revision));
        get(&hub, entry.ok_or_else(missing)?, &downloads).await?;
    }
    let (path, sums) = (downloads.join(&name), files::read_text(&downloads.join(SUMS))?);
    let line = sums.lines().find(|line| line.trim_end().ends_with(&name));
    let published = line.and_then(|line| line.split_whitespace().next());
    let found = hub::sha256(&path).unwrap_or_default();
    let is_right = |sum: &str| sum.eq_ignore_ascii_case(&found);
    if !published.is_some_and(is_right) || !pinned.is_none_or(is_right) {
        let message = format!("`{name}` does not match its checksum, so it is not unpacked");
        let hint = "check --mirror; with --revision, only the published checksum counts";
        return Err(Error::fatal(message).hint(hint));
    }
    let draft = files::draft_dir(root)?;
    let left_out = archive::unpack(&path, draft.path(), MAX_UNPACKED_BYTES, |_| true)?;
    if !left_out.is_empty() {
        console::warn(format!("links in `{name}` are left out: {}", text::some_names(&left_out)));
    }
    let unpacked = [draft.path().join(subset.folder()), draft.path().to_owned()]
        .into_iter()
        .find(|dir| dir.join(DATASET_FILE).is_file())
        .ok_or_else(|| Error::fatal(format!("`{name}` holds no {DATASET_FILE}")))?;
    std::fs::rename(unpacked, &dir).at(&dir)?;
    files::remove_dir(&downloads)
}

async fn get(hub: &Hub, entry: &Entry, downloads: &Path) -> Result<()> {
    let path = downloads.join(&entry.path);
    if entry.is_at(&path) {
        return Ok(());
    }
    let bar = hub::progress(entry.size);
    let fetched = hub.get(entry, &path, &bar).await;
    bar.finish_and_clear();
    fetched
}
