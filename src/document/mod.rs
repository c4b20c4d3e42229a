//! Files as text for a model to read.

use std::fs;
use std::path::Path;

use crate::error::{At, Result};
use crate::store::files;
use crate::text;

/// Larger files are neither stored as deliverables nor opened as documents.
pub const MAX_BYTES: u64 = 100 << 20;

pub enum Document {
    Text(String),
    Binary { bytes: u64 },
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).at(path)?;
        let readable = metadata.is_file() && metadata.len() <= MAX_BYTES;
        let text = if readable { text::decode_strictly(&fs::read(path).at(path)?) } else { None };
        Ok(text.map_or(Self::Binary { bytes: metadata.len() }, Self::Text))
    }

    pub fn render(&self, limit: usize) -> String {
        match self {
            Self::Text(text) => text::cut(text, limit),
            Self::Binary { bytes } => format!("(binary file, {bytes} bytes)"),
        }
    }

    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }
}

/// Each file of a folder under a heading, in at most about `limit` characters. Short files take
/// what they need and long ones share the rest, so that one huge file cannot hide the others.
pub fn render_dir(dir: &Path, limit: usize) -> Result<String> {
    let mut by_size = Vec::new();
    for name in files::walk(dir)? {
        by_size.push((fs::metadata(dir.join(&name)).at(dir)?.len(), name));
    }
    by_size.sort();
    let mut sections = std::collections::BTreeMap::new();
    let mut room = limit;
    for (index, (_, name)) in by_size.iter().enumerate() {
        let body = Document::read(&dir.join(name))?.render(room / (by_size.len() - index));
        room = room.saturating_sub(text::length(&body));
        sections.insert(name, format!("=== {} ===\n{body}", name.display()));
    }
    Ok(sections.into_values().collect::<Vec<_>>().join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_does_not_hide_the_next() {
        let dir = tempfile::tempdir().unwrap();
        files::write(&dir.path().join("a.log"), "x".repeat(1000)).unwrap();
        files::write(&dir.path().join("b.md"), "the answer").unwrap();
        files::write(&dir.path().join("c.png"), b"\x89PNG\0").unwrap();
        let text = render_dir(dir.path(), 100).unwrap();
        assert!(text.starts_with("=== a.log ===\nxxx") && text.contains("render truncation"));
        assert!(
            text.ends_with("=== b.md ===\nthe answer\n\n=== c.png ===\n(binary file, 5 bytes)")
        );
    }
}
