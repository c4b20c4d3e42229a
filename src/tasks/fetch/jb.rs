//! JobBench's tasks, from the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::hub::{self, Hub};
use super::{Download, announce};
use crate::base::error::Result;
use crate::base::store::blocking;
use crate::tasks::jb::{FOLDER, RUBRICS};

const REMOTE: &str = "dataset";
const AT_ONCE: usize = 4;

pub async fn fetch(mut download: Download) -> Result<()> {
    let hub = Hub::new(&download.origin, download.root.join("partial"))?;
    let mut by_domain = BTreeMap::<String, (BTreeSet<String>, Vec<_>)>::new();
    for file in hub.list(REMOTE).await? {
        // The other files give answers away, and nothing needs them.
        let parts: Vec<_> = file.path.split('/').collect();
        if let [REMOTE, domain, task, FOLDER | RUBRICS, ..] = parts[..] {
            let (tasks, files) = by_domain.entry(domain.to_owned()).or_default();
            tasks.insert(task.to_owned());
            files.push((download.tasks_dir.join(parts[1..].join("/")), file));
        }
    }
    let domains = download.choose(by_domain.keys())?;
    let sizes = domains.iter().flat_map(|domain| &by_domain[domain].1).map(|(_, file)| file.size);
    let bar = hub::progress(sizes.sum());
    for (position, domain) in domains.iter().enumerate() {
        let (tasks, files) = by_domain.remove(domain).unwrap_or_default();
        announce(position, &domains, tasks.len());
        let (there, missing): (Vec<_>, Vec<_>) =
            blocking(|| files.into_iter().partition(|(path, file)| file.is_at(path))).await;
        bar.inc(there.iter().map(|(_, file)| file.size).sum());
        download.mark(domain, missing.is_empty())?;
        let fetching = stream::iter(&missing).map(|(path, file)| hub.get(file, path, &bar));
        fetching.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        download.mark(domain, true)?;
    }
    bar.finish_and_clear();
    Ok(())
}
