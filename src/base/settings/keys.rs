//! The keys that `harness2 key` stores, in a file of the user's config folder that only the user can read.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{At, Error, Result};
use crate::base::store::{FormatVersion, files};

/// The stored keys. There is no `Debug`, so that they cannot reach a log by accident.
#[derive(Default, Serialize, Deserialize)]
pub struct Keys {
    #[serde(default)]
    format_version: FormatVersion,
    /// Each key, by the name of the environment variable that it replaces.
    pub keys: BTreeMap<String, String>,
}

impl Keys {
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        // The parser's own message may quote a key.
        serde_json::from_str(&files::read_text(path)?).map_err(|error| {
            let (path, line) = (path.display(), error.line());
            Error::fatal(format!("`{path}` is damaged at line {line}, or is from a newer harness2"))
                .hint("mend it, or delete it and set the keys again")
        })
    }

    /// Loads, changes and stores the keys, under a lock.
    pub fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let dir = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)?;
        let _lock = File::open(dir).and_then(|dir| dir.lock().map(|()| dir)).at(dir)?;
        let mut keys = Self::load(path)?;
        let value = change(&mut keys)?;
        files::write_privately(path, &keys).map(|()| value)
    }

    pub fn is_open_to_others(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    }
}
