//! Reads for the page. A runs folder may come from someone else, so no path or link in it leads out.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::formats::harness::imported::{self, Imported};
use crate::formats::harness::{Surface, Tree};
use crate::tasks::deliverables::inside;

pub struct Records(PathBuf);

impl Records {
    pub fn within(root: &Path) -> Result<Self> {
        root.canonicalize().map(Self).at(root)
    }

    /// The real path of an ordinary file, if it lies within.
    pub fn file(&self, path: &Path) -> Option<PathBuf> {
        inside(path, &self.0).filter(|real| real.is_file())
    }

    pub fn json<T: DeserializeOwned>(&self, path: &Path) -> Option<T> {
        files::read_json(&self.file(path)?).ok()?
    }

    pub fn text(&self, path: &Path) -> Option<String> {
        files::read_text(&self.file(path)?).ok()
    }

    pub fn tree(&self, dir: &Path, surface: &'static Surface) -> Option<Tree> {
        let imported =
            self.file(&dir.join(imported::FILE)).and_then(|_| Imported::load(dir).ok()?);
        let surface = imported.map_or(surface, |imported| surface.with_imported(imported));
        Some(Tree::new::<String>(surface, []).read_edited(&inside(dir, &self.0)?).ok()?.tree)
    }
}
