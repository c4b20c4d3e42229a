//! Logs that are files of JSON lines, one for each session.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ruzstd::decoding::StreamingDecoder;
use serde_json::Value;
use walkdir::WalkDir;

use super::session::{Logs, Session, is_in};
use crate::base::error::{At, Error, Result};
use crate::base::text;

const MAX_LOG_BYTES: usize = 256 << 20;
/// A log names its folder within so many records of its start.
const OPENING_RECORDS: usize = 50;

/// Reads each log down to `depth` in `place` whose records name a folder of `project` at `cwd`.
/// `read` gives `None` for a session that is no user's own.
pub(super) fn find(
    (place, depth): (PathBuf, usize),
    (project, cwd): (&Path, &str),
    read: fn(&[Value]) -> Option<Session>,
) -> Logs {
    let entries = WalkDir::new(&place).max_depth(depth).sort_by_file_name().into_iter().flatten();
    let paths = entries.map(walkdir::DirEntry::into_path).filter(|path| is_log(path));
    let of_project = paths.filter_map(|path| {
        let dir = records(open(&path).ok()?)
            .take(OPENING_RECORDS)
            .find_map(|it| Some(PathBuf::from(it.pointer(cwd)?.as_str()?)))?;
        let whole = || all_records(&path).map(|records| read(&records));
        let session = is_in(project, &dir).then(whole)?.transpose()?;
        Some((path, session.map(|session| Session { dir, ..session })))
    });
    let logs = of_project.collect();
    (place, logs)
}

/// Codex compresses old logs, and unpacks one beside its copy to go on with it.
fn is_log(path: &Path) -> bool {
    let name = path.to_string_lossy();
    name.ends_with(".jsonl") || name.ends_with(".jsonl.zst") && !path.with_extension("").exists()
}

fn open(path: &Path) -> Result<impl Read + use<>> {
    let file = BufReader::new(File::open(path).at(path)?);
    let log: Box<dyn Read> = match path.extension().is_some_and(|it| it == "zst") {
        true => Box::new(StreamingDecoder::new(file).map_err(io::Error::other).at(path)?),
        false => Box::new(file),
    };
    Ok(log.take(MAX_LOG_BYTES as u64 + 1))
}

fn all_records(path: &Path) -> Result<Vec<Value>> {
    let mut log = Vec::new();
    match open(path)?.read_to_end(&mut log).at(path)? {
        ..=MAX_LOG_BYTES => Ok(records(&log[..]).collect()),
        _ => Err(Error::failed(format!("it has more than {} MB", MAX_LOG_BYTES >> 20))),
    }
}

/// A program that was killed may have left half a line, which is passed over.
fn records(log: impl Read) -> impl Iterator<Item = Value> {
    let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| serde_json::from_str(&text::decode(&line)).ok())
}
