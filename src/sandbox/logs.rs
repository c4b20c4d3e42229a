//! The logs that a program leaves. A job could have put anything there, so no link is followed.

use std::fs;

use walkdir::WalkDir;

use crate::base::store::scratch::WorkDir;
use crate::base::text;

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 1_000;

/// The JSON files in the job's folder of logs, in the order of their paths.
pub fn collect(work: &WorkDir) -> Vec<String> {
    let mut bytes_left = MAX_BYTES;
    let walk = WalkDir::new(work.logs()).follow_root_links(false).sort_by_file_name();
    let logs = walk.into_iter().flatten().filter(|entry| {
        entry.file_type().is_file()
            && entry.path().extension().is_some_and(|kind| kind == "json" || kind == "jsonl")
    });
    let texts = logs.take(MAX_FILES).filter_map(|log| {
        bytes_left = bytes_left.checked_sub(log.metadata().ok()?.len())?;
        Some(text::decode(&fs::read(log.path()).ok()?))
    });
    texts.collect()
}
