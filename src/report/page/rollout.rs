//! One rollout for the page: what it delivered, and its trajectory, within a number of characters.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::records::Records;
use crate::base::text;
use crate::formats::document::images::{self, Image};
use crate::formats::document::{self, Document};
use crate::formats::trajectory::{Trajectory, render};
use crate::runtime::Run;
use crate::tasks::deliverables::OUTPUT;

const MAX_FILES: usize = 50;
/// With fewer characters than this, an entry says nothing, and it is better to leave some out.
const LEAST_ENTRY: usize = 160;

#[derive(Deserialize)]
struct Stored {
    deliverables: Vec<String>,
    #[serde(default)]
    refused: Vec<String>,
}

/// The view of the rollout in `dir`, or `None` if that folder is gone.
pub fn of(records: &Records, dir: &Path, chars: usize) -> Option<Value> {
    let Stored { deliverables, refused } = records.json(&dir.join("result.json"))?;
    let each = chars / 2 / deliverables.len().clamp(1, MAX_FILES);
    let files =
        deliverables.iter().take(MAX_FILES).map(|name| deliverable(records, dir, name, each));
    let trajectory = records.json::<Trajectory>(&dir.join(Run::TRAJECTORY));
    Some(json!({
        "deliverables": Vec::from_iter(files),
        "more_files": deliverables.len().saturating_sub(MAX_FILES),
        "refused": refused.iter().take(MAX_FILES).collect::<Vec<_>>(),
        "steps": steps(trajectory.as_ref().map(render::for_people).unwrap_or_default(), chars / 2),
    }))
}

fn deliverable(records: &Records, dir: &Path, name: &str, chars: usize) -> Value {
    let Some(path) = records.file(&dir.join(OUTPUT).join(name)) else {
        return json!({"name": name, "text": "(this file is gone)"});
    };
    let picture = images::is_image(&path)
        .then(|| Image::new(name.to_owned(), std::fs::File::open(&path).ok()?))
        .flatten();
    if let Some(Image { media_type, base64, .. }) =
        picture.filter(|picture| picture.base64.len() <= chars)
    {
        return json!({"name": name, "picture": format!("data:{media_type};base64,{base64}")});
    }
    let converted = document::is_document(&path)
        .then(|| records.json(&crate::rollout::text_path(dir, name.as_ref())))
        .flatten();
    let document = converted.map_or_else(|| Document::read(&path), Ok);
    json!({"name": name, "text": document.map_or_else(|error| error.message, |document| document.render(chars))})
}

/// Short entries leave their share to long ones. If there are too many, the start and the end are kept.
fn steps(mut entries: Vec<(String, String)>, chars: usize) -> Vec<(String, String)> {
    let half = (chars / LEAST_ENTRY / 2).max(1);
    if entries.len() > 2 * half + 1 {
        let gap =
            (String::new(), format!("{} entries are left out here.", entries.len() - 2 * half));
        entries.splice(half..entries.len() - half, [gap]);
    }
    let mut lengths: Vec<_> = entries.iter().map(|(_, said)| text::length(said)).collect();
    lengths.sort_unstable();
    let (mut left, mut limit) = (chars, usize::MAX);
    for (done, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - done);
        if *length > share {
            limit = share.max(LEAST_ENTRY);
            break;
        }
        left -= length;
    }
    entries.into_iter().map(|(tag, said)| (tag, text::cut(&said, limit))).collect()
}
