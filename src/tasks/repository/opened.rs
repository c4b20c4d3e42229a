//! Finds out which files of a folder a program opens.

use std::collections::BTreeSet;
use std::path::Path;

/// Runs `work`, and gives the paths within `root` of all that was opened, moved or removed meanwhile in `folders`.
/// `None` if that is not known.
#[cfg(target_os = "linux")]
pub async fn during<T>(
    root: &Path,
    folders: &BTreeSet<&str>,
    work: impl Future<Output = T>,
) -> (T, Option<BTreeSet<String>>) {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;
    use std::time::Duration;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    let start = || {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let kinds =
            WatchFlags::OPEN | WatchFlags::MOVED_FROM | WatchFlags::DELETE | WatchFlags::ATTRIB;
        let watches = folders
            .iter()
            .map(|dir| Ok((inotify::add_watch(&queue, root.join(dir), kinds)?, *dir)));
        let watches = watches.collect::<rustix::io::Result<HashMap<_, _>>>()?;
        rustix::io::Result::Ok((queue, watches))
    };
    let Ok((queue, watches)) = start() else { return (work.await, None) };
    let (mut opened, mut is_whole) = (BTreeSet::new(), true);
    let mut take_events = || {
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let mut events = inotify::Reader::new(&queue, &mut buffer);
        while let Ok(event) = events.next() {
            is_whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let parts = [
                watches.get(&event.wd()).copied(),
                event.file_name().and_then(|name| name.to_str().ok()),
            ];
            opened.insert(
                Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty()))
                    .join("/"),
            );
        }
    };
    let mut work = std::pin::pin!(work);
    let result = loop {
        let ended = tokio::time::timeout(Duration::from_millis(20), &mut work).await;
        take_events();
        if let Ok(result) = ended {
            break result;
        }
    };
    (result, is_whole.then_some(opened))
}

#[cfg(not(target_os = "linux"))]
pub async fn during<T>(
    _: &Path,
    _: &BTreeSet<&str>,
    work: impl Future<Output = T>,
) -> (T, Option<BTreeSet<String>>) {
    (work.await, None)
}
