//! From one harness for each task to one harness for all, and evidence on tasks that it never saw.

pub mod evaluation;
pub mod general;
pub mod improve;
mod means;
pub mod parts;
mod survey;

use std::path::PathBuf;

use crate::harness::Tree;
use crate::harness::export::Ancestry;

/// A harness, where it lies, and what it has learned from.
pub struct Harness {
    pub tree: Tree,
    /// `None` for the built-in seed.
    pub dir: Option<PathBuf>,
    pub ancestry: Ancestry,
}
