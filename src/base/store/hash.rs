//! Content hashes: keys of jobs, and the fingerprints of folders.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::files;
use crate::base::error::{At, Result};

/// A hash of a sequence of values. Each is framed, so that moving a boundary changes it.
#[derive(Clone, Default)]
pub struct Key(Sha256);

impl Key {
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        parts.into_iter().fold(Self::default(), Self::with)
    }

    pub fn with(mut self, part: impl AsRef<[u8]>) -> Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    /// Adds bytes with no frame, for one value that comes in pieces.
    pub fn continued(mut self, piece: impl AsRef<[u8]>) -> Self {
        self.0.update(piece);
        self
    }

    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..8])
    }
}

/// SHA-1 over path, NUL, bytes, NUL of each file, as the Python reference computes it.
#[derive(Default)]
pub struct Fingerprint(Sha1);

impl Fingerprint {
    pub fn add(&mut self, path: &Path, mut content: impl BufRead) -> std::io::Result<()> {
        self.0.update(path.as_os_str().as_bytes());
        self.0.update([0]);
        while let chunk @ [_, ..] = content.fill_buf()? {
            let size = chunk.len();
            self.0.update(chunk);
            content.consume(size);
        }
        self.0.update([0]);
        Ok(())
    }

    pub fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..8])
    }
}

pub fn fingerprint_dir(dir: &Path) -> Result<String> {
    if !dir.is_dir() {
        return Ok("absent".to_owned());
    }
    fingerprint_files(dir, &files::walk(dir)?)
}

pub fn fingerprint_files(dir: &Path, names: &[impl AsRef<Path>]) -> Result<String> {
    let mut fingerprint = Fingerprint::default();
    for name in names {
        let path = dir.join(name);
        fingerprint.add(name.as_ref(), BufReader::new(File::open(&path).at(&path)?)).at(&path)?;
    }
    Ok(fingerprint.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(contents: &[(&str, &str)]) -> String {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in contents {
            files::write(&dir.path().join(path), text).unwrap();
        }
        fingerprint_dir(dir.path()).unwrap()
    }

    #[test]
    fn fingerprints_match_the_reference() {
        let agents = ("AGENTS.md", "Be brief.\n");
        assert_eq!(fingerprint(&[]), "da39a3ee5e6b4b0d");
        assert_eq!(fingerprint(&[agents]), "40aedfe145e7b779");
        assert_eq!(fingerprint(&[agents, ("scripts/a.py", "print(1)\n")]), "d41e533b4b1bf8df");
        assert_eq!(fingerprint(&[("s/a-b/x", "2"), ("s/a/x", "1")]), "91e577a74e897335");
        assert_eq!(
            fingerprint(&[agents, ("__pycache__/a", "1"), ("b.pyc", "1")]),
            "40aedfe145e7b779"
        );
        assert_eq!(fingerprint_dir(Path::new("/no/such/folder")).unwrap(), "absent");
    }

    #[test]
    fn a_key_depends_on_where_its_parts_end() {
        assert_ne!(Key::of(["ab", "c"]).finish(), Key::of(["a", "bc"]).finish());
    }
}
