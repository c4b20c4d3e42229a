//! Each document is converted by a process of its own, so that a bad one can take neither this
//! one's memory nor its life.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use super::{Document, Revisions, convert};
use crate::error::{At, Error, Result};
use crate::sandbox::Program;
use crate::store::files;
use crate::text;

pub const SUBCOMMAND: &str = "__convert";
/// Where an agent finds the script that prints documents.
pub const SCRIPT: &str = "scripts/read_doc.py";

/// Of processor time, so that a busy machine does not make a file unreadable.
const MAX_SECONDS: u64 = 30;
const MAX_MEMORY: u64 = 1 << 30;
const MAX_CHARACTERS: usize = 20_000_000;
const MARK_REVISIONS: &str = "--mark-revisions";
const PANIC_STATUS: i32 = 101;

pub(super) fn convert_apart(path: &Path, revisions: Revisions) -> Result<Document> {
    let program = Program::harness2(SUBCOMMAND)?;
    // Made here, since a converter that is killed cannot clear up.
    let scratch = tempfile::tempdir().at(std::env::temp_dir())?;
    let output = Command::new(&program.path)
        .args(&program.args)
        .arg(path)
        .args((revisions == Revisions::Marked).then_some(MARK_REVISIONS))
        .env_clear()
        .env("TMPDIR", scratch.path())
        .stdin(Stdio::null())
        .process_group(0)
        .output()
        .map_err(|error| Error::failed(format!("cannot start the document reader: {error}")))?;
    let died_of = |signal: Signal| output.status.signal() == Some(signal.as_raw());
    let why = if died_of(Signal::XCPU) {
        format!("it takes more than {MAX_SECONDS} s to convert")
    } else if died_of(Signal::ABORT) || died_of(Signal::SEGV) {
        format!("it is nested too deeply, or needs more than {} GB of memory", MAX_MEMORY >> 30)
    } else if output.status.code() == Some(PANIC_STATUS) {
        "it is damaged".to_owned()
    } else {
        return serde_json::from_slice(&output.stdout).map_err(|_| {
            let said = text::one_line(&text::decode(&output.stderr));
            Error::failed(format!("the document reader failed ({}): {said}", output.status))
        });
    };
    Ok(Document::Unreadable(why))
}

/// The converting process.
pub fn main() -> Result<()> {
    let mut args = std::env::args_os().skip(2);
    let path = PathBuf::from(args.next().unwrap_or_default());
    let revisions = if args.next().is_some() { Revisions::Marked } else { Revisions::Accepted };
    for (resource, most) in
        [(Resource::Cpu, MAX_SECONDS), (Resource::Data, MAX_MEMORY), (Resource::Core, 0)]
    {
        let limit = getrlimit(resource);
        let current = Some(limit.current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current, ..limit }).at("resource limits")?;
    }
    let document = match convert::file(&path, revisions)? {
        Ok(text) => Document::Converted(text::cut(&text, MAX_CHARACTERS)),
        Err(why) => Document::Unreadable(text::head(&text::one_line(&why), 300).to_owned()),
    };
    let json = serde_json::to_vec(&document).at("stdout")?;
    std::io::Write::write_all(&mut std::io::stdout(), &json).at("stdout")
}

/// Writes the script that prints documents. Gives the program that it runs, which the job must be granted.
pub fn install(at: &Path) -> Result<PathBuf> {
    let program = Program::harness2_file()?;
    let literal = serde_json::to_string(&program).at(&program)?;
    let script = include_str!("read_doc.py").replace("\"harness2\"", &literal);
    files::write(at, script).map(|()| program)
}
