//! Fingerprints of files that have not changed since they were last read, so that resuming a large run
//! does not read all its inputs again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files;
use super::hash::{Key, fingerprint_files};
use crate::error::{At, Result};

/// A file could change again within the same tick of its file system's clock.
const SETTLED_SECONDS: i64 = 3;

#[derive(Default)]
pub struct Stamps {
    /// `None` keeps nothing.
    path: Option<PathBuf>,
    known: RefCell<HashMap<String, String>>,
}

impl Stamps {
    /// The file is only a cache, so any trouble with it costs time and nothing else.
    pub fn at(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let whole = text.lines().filter_map(|line| line.strip_suffix('.')?.split_once(' '));
        Self {
            known: RefCell::new(
                whole.map(|(stamp, contents)| (stamp.to_owned(), contents.to_owned())).collect(),
            ),
            path: Some(path),
        }
    }

    /// Equals [`fingerprint_files`].
    pub fn fingerprint(&self, dir: &Path, names: &[PathBuf]) -> Result<String> {
        let Some(cache) = &self.path else { return fingerprint_files(dir, names) };
        let (mut stamp, mut latest) = (Key::default(), 0);
        for name in names {
            // No program can set the time of a change, as it can that of a modification.
            let file = fs::metadata(dir.join(name)).at(dir.join(name))?;
            let facts = [
                file.ino(),
                file.len(),
                file.mtime().cast_unsigned(),
                file.ctime().cast_unsigned(),
                file.ctime_nsec().cast_unsigned(),
            ];
            stamp = stamp
                .with(name.as_os_str().as_encoded_bytes())
                .with(facts.map(u64::to_le_bytes).concat());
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
