//! Fingerprints of files that have not changed since they were last read, so that resuming a large run
//! does not read all its inputs again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files;
use super::hash::{Key, fingerprint_files};
use crate::base::error::{At, Result};

/// Newer files are not cached, since one could change again within the same tick of its file system's clock.
const SETTLED_SECONDS: i64 = 3;

#[derive(Default)]
pub struct Stamps {
    /// The cache file. With `None`, nothing is cached.
    path: Option<PathBuf>,
    known: RefCell<HashMap<String, String>>,
}

impl Stamps {
    /// Loads the cache at `path`. A missing or damaged one only costs time.
    pub fn at(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let whole = text.lines().filter_map(|line| line.strip_suffix('.')?.split_once(' '));
        let known = whole.map(|(stamp, contents)| (stamp.to_owned(), contents.to_owned()));
        Self { known: RefCell::new(known.collect()), path: Some(path) }
    }

    /// Gives what [`fingerprint_files`] gives, from the cache if no file has changed.
    pub fn fingerprint(&self, dir: &Path, names: &[PathBuf]) -> Result<String> {
        let Some(cache) = &self.path else { return fingerprint_files(dir, names) };
        let (mut stamp, mut latest) = (Key::default(), 0);
        for name in names {
            // The stamp includes `ctime`, which a program cannot set as it can `mtime`.
            let file = fs::metadata(dir.join(name)).at(dir.join(name))?;
            let times = [file.mtime(), file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes);
            let facts = [[file.ino(), file.len()].map(u64::to_le_bytes).concat(), times.concat()];
            stamp = stamp.with(name.as_os_str().as_encoded_bytes()).with(facts.concat());
            latest = latest.max(file.ctime());
        }
        let stamp = stamp.finish();
        if let Some(contents) = self.known.borrow().get(&stamp) {
            return Ok(contents.clone());
        }
        let is_settled = latest + SETTLED_SECONDS < jiff::Timestamp::now().as_second();
        let contents = fingerprint_files(dir, names)?;
        if is_settled {
            files::append_line(cache, &format!("{stamp} {contents}.")).ok();
            self.known.borrow_mut().insert(stamp, contents.clone());
        }
        Ok(contents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_keeps_the_size_and_the_date_is_still_seen() {
        let dir = tempfile::tempdir().unwrap();
        let (file, names, cache) = (dir.path().join("a"), ["a".into()], dir.path().join("stamps"));
        let fingerprint = || Stamps::at(cache.clone()).fingerprint(dir.path(), &names).unwrap();
        fs::write(&file, "1").unwrap();
        let (first, date) = (fingerprint(), file.metadata().unwrap().modified().unwrap());
        std::thread::sleep(std::time::Duration::from_secs(SETTLED_SECONDS as u64 + 1));
        assert!(fingerprint() == first && cache.exists() && fingerprint() == first);
        fs::write(&file, "2").unwrap();
        fs::File::open(&file).unwrap().set_modified(date).unwrap();
        assert_ne!(fingerprint(), first);
    }
}
