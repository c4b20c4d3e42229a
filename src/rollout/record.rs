//! A stored rollout, and what it delivered.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::label::{Label, LabelKind};
use crate::base::error::{At, Result};
use crate::base::store::files;
use crate::base::store::hash::{Key, fingerprint_files};
use crate::base::text;
use crate::formats::document;
use crate::formats::document::{Document, TextLimits};
use crate::runtime::{Done, Run};
use crate::tasks::deliverables::{Delivery, OUTPUT};

#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutResult {
    pub label: Label,
    #[serde(flatten)]
    pub run: Run,
    #[serde(flatten)]
    pub delivery: Delivery,
    pub(super) harness_fingerprint: String,
}

pub type Rollout = Done<RolloutResult>;

impl Rollout {
    pub fn label(&self) -> Label {
        self.result.label
    }

    pub fn output(&self) -> PathBuf {
        self.dir.join(OUTPUT)
    }

    pub fn names(&self) -> Vec<PathBuf> {
        self.result.delivery.deliverables.iter().map(PathBuf::from).collect()
    }

    /// Reads one of the deliverables.
    pub fn document(&self, name: &Path) -> Result<Document> {
        document(&self.dir, name)
    }

    /// All the deliverables as one text.
    pub fn render(&self, limits: TextLimits) -> Result<String> {
        document::render_files(&self.output(), &self.names(), limits, |name| self.document(name))
    }

    pub fn delivered_same(&self, other: &Self) -> Result<bool> {
        let of = |rollout: &Self| fingerprint_files(&rollout.output(), &rollout.names());
        Ok(of(self)? == of(other)?)
    }

    pub fn is_base(&self) -> bool {
        self.label().kind == LabelKind::Base
    }

    pub fn delivered(&self) -> bool {
        !self.result.delivery.deliverables.is_empty() && !self.result.delivery.is_slight
    }
}

/// Documents are converted once, so that every later job sees the same text and keeps its key.
pub(super) fn keep_texts(dir: &Path, delivery: &Delivery) -> Result<()> {
    for name in
        delivery.deliverables.iter().map(Path::new).filter(|name| document::is_document(name))
    {
        // A reader that could not start must not cost the rollout. It is tried again when needed.
        if let Ok(document) = Document::read(&dir.join(OUTPUT).join(name)) {
            files::write(&text_path(dir, name), serde_json::to_vec(&document).at(name)?)?;
        }
    }
    Ok(())
}

/// Whether the deliverables have fewer than `least` characters in all.
pub(super) fn is_slight(dir: &Path, delivery: &Delivery, least: usize) -> bool {
    let length = |name: &String| {
        document(dir, name.as_ref())
            .map_or(0, |document| document.text().map_or(least, text::length))
    };
    delivery.deliverables.iter().take(least).map(length).sum::<usize>() < least
}

fn document(dir: &Path, name: &Path) -> Result<Document> {
    files::read_json(&text_path(dir, name))?
        .map_or_else(|| Document::read(&dir.join(OUTPUT).join(name)), Ok)
}

/// Where the text of a delivered document is kept.
pub fn text_path(dir: &Path, name: &Path) -> PathBuf {
    dir.join(format!("text/{}.json", Key::of([name.as_os_str().as_encoded_bytes()]).finish()))
}
