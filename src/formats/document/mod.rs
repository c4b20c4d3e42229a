//! Files as text for a model to read.

mod convert;
pub mod images;
pub mod reader;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::convert::Format;
pub use self::convert::{Revisions, extension};
pub use self::reader::Reader;
use crate::base::error::{At, Result};
use crate::base::text;

/// Larger files are neither stored as deliverables nor opened as documents.
pub const MAX_BYTES: u64 = 100 << 20;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Document {
    /// The content of a text file.
    Text(String),
    /// The text of a report, a workbook or the like.
    Converted(String),
    /// Why a file gave no text.
    Unreadable(String),
    Binary {
        bytes: u64,
    },
}

/// Whether the file's name says that it needs converting.
pub fn is_document(path: &Path) -> bool {
    Format::of(path).is_some()
}

impl Document {
    /// Reads a file. An error is a fault of ours or the machine's, never of the file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, &mut Reader::new(Revisions::Accepted))
    }

    pub fn read_with(path: &Path, reader: &mut Reader) -> Result<Self> {
        let metadata = fs::metadata(path).at(path)?;
        let binary = Self::Binary { bytes: metadata.len() };
        if !metadata.is_file() {
            Ok(binary)
        } else if metadata.len() > MAX_BYTES {
            Ok(Self::Unreadable(format!("it is larger than {} MB", MAX_BYTES >> 20)))
        } else if is_document(path) {
            Ok(reader.convert(path)?.map_or_else(Self::Unreadable, Self::Converted))
        } else {
            Ok(text::decode_strictly(&fs::read(path).at(path)?).map_or(binary, Self::Text))
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Converted(text) => Some(text),
            Self::Unreadable(_) | Self::Binary { .. } => None,
        }
    }

    pub fn render(&self, limit: usize) -> String {
        match self {
            Self::Text(text) | Self::Converted(text) => text::cut(text, limit),
            Self::Unreadable(why) => format!("(this file cannot be read: {why})"),
            Self::Binary { bytes } => format!("(binary file, {bytes} bytes)"),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.text().is_some_and(|text| text.trim().is_empty())
    }
}

/// The most characters of text to show, for all files together and for each.
#[derive(Clone, Copy)]
pub struct TextLimits {
    pub total: usize,
    pub each: usize,
}

/// The files of a folder, each under a heading. Small ones take what they need and large ones share
/// the rest, so that one huge file cannot hide the others.
pub fn render_files(
    dir: &Path,
    names: &[PathBuf],
    limits: TextLimits,
    read: impl Fn(&Path) -> Result<Document>,
) -> Result<String> {
    let sizes = names.iter().map(|name| Ok((fs::metadata(dir.join(name)).at(dir)?.len(), name)));
    let mut by_size = sizes.collect::<Result<Vec<_>>>()?;
    by_size.sort();
    let (mut sections, mut left) = (BTreeMap::new(), limits.total);
    for (index, (_, name)) in by_size.iter().enumerate() {
        let body = read(name)?.render(limits.each.min(left / (by_size.len() - index)));
        left = left.saturating_sub(text::length(&body));
        sections.insert(name, format!("=== {} ===\n{body}", name.display()));
    }
    Ok(sections.into_values().join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::store::files;

    #[test]
    fn a_huge_file_does_not_hide_the_next() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("a.log"), "x".repeat(1000)).unwrap();
        files::write(&dir.path().join("b.md"), "the answer").unwrap();
        files::write(&dir.path().join("c.png"), b"\x89PNG\0").unwrap();
        let (names, limits) =
            (files::walk(dir.path()).unwrap(), TextLimits { total: 100, each: 100 });
        let read = |name: &Path| Document::read(&dir.path().join(name));
        let text = render_files(dir.path(), &names, limits, read).unwrap();
        assert!(text.starts_with("=== a.log ===\nxxx") && text.contains("render truncation"));
        let rest = "=== b.md ===\nthe answer\n\n=== c.png ===\n(binary file, 5 bytes)";
        assert!(text.ends_with(rest));
    }
}
