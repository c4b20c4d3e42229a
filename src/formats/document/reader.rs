//! Documents are converted by a child process, so that a bad one cannot crash this one or use up its memory.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tempfile::TempDir;

use super::convert::{self, Conversion, Revisions};
use crate::base::error::{At, Error, Result};
use crate::base::store::files;
use crate::base::text;
use crate::sandbox::Program;

pub const SUBCOMMAND: &str = "__convert";
/// Where an agent finds the script that prints documents.
pub const SCRIPT: &str = "scripts/read_doc.py";

/// The converter's limit of processor time. With clock time, a busy machine could make a file unreadable.
const MAX_SECONDS: u64 = 30;
const MAX_MEMORY: u64 = 1 << 30;
const MAX_CHARACTERS: usize = 20_000_000;
const MARK_REVISIONS: &str = "--mark-revisions";
const PANIC_STATUS: i32 = 101;
const STDERR: &str = "stderr";

/// Reads files one after another. Starting a process takes longer than most documents do, so one serves many.
pub struct Reader {
    revisions: Revisions,
    converter: Option<Converter>,
}

struct Converter {
    process: Child,
    replies: BufReader<ChildStdout>,
    /// The converter's temporary folder, which is made here since a killed converter cannot remove it.
    scratch: TempDir,
}

impl Reader {
    pub fn new(revisions: Revisions) -> Self {
        Self { revisions, converter: None }
    }

    pub(super) fn convert(&mut self, path: &Path) -> Result<Conversion> {
        // A document is blamed only for ending a converter that had read nothing else.
        if let Some(conversion) = self.converter.as_mut().and_then(|used| used.ask(path)) {
            return Ok(conversion);
        }
        let fresh = self.converter.insert(Converter::start(self.revisions)?);
        fresh.ask(path).map_or_else(|| fresh.cause_of_end().map(Err), Ok)
    }
}

impl Converter {
    fn start(revisions: Revisions) -> Result<Self> {
        let program = Program::harness2(SUBCOMMAND)?;
        let scratch = tempfile::tempdir().at(std::env::temp_dir())?;
        let mut process = Command::new(&program.path)
            .args(&program.args)
            .args((revisions == Revisions::Marked).then_some(MARK_REVISIONS))
            .env_clear()
            .env("TMPDIR", scratch.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(scratch.path().join(STDERR)).at(scratch.path())?)
            .process_group(0)
            .spawn()
            .map_err(|error| Error::failed(format!("cannot start the document reader: {error}")))?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, replies, scratch })
    }

    /// Has one file converted. Gives `None` if the converter has ended.
    fn ask(&mut self, path: &Path) -> Option<Conversion> {
        let request = [path.as_os_str().as_bytes(), &[0]].concat();
        self.process.stdin.as_mut()?.write_all(&request).ok()?;
        let mut reply = Vec::new();
        self.replies.read_until(b'\n', &mut reply).ok()?;
        serde_json::from_slice(&reply).ok()
    }

    /// Says how the document ended the converter. Gives an error if the document was not the cause.
    fn cause_of_end(&mut self) -> Result<String> {
        drop(self.process.stdin.take());
        io::copy(&mut self.replies, &mut io::sink()).at("the document reader")?;
        let status = self.process.wait().at("the document reader")?;
        let died_of = |signal: Signal| status.signal() == Some(signal.as_raw());
        if died_of(Signal::XCPU) {
            Ok(format!("it takes more than {MAX_SECONDS} s to convert"))
        } else if died_of(Signal::ABORT) || died_of(Signal::SEGV) {
            let gigabytes = MAX_MEMORY >> 30;
            Ok(format!("it is nested too deeply, or needs more than {gigabytes} GB of memory"))
        } else if status.code() == Some(PANIC_STATUS) {
            Ok("it is damaged".to_owned())
        } else {
            let said = text::one_line(&files::read_text(&self.scratch.path().join(STDERR))?);
            Err(Error::failed(format!("the document reader failed ({status}): {said}")))
        }
    }
}

impl Drop for Converter {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// The converting process. It answers each path, which ends in a zero byte, with a line of JSON.
pub fn main() -> Result<()> {
    let is_marked = std::env::args_os().nth(2).is_some();
    let revisions = if is_marked { Revisions::Marked } else { Revisions::Accepted };
    // The time limit covers all documents of this process. The one that meets it is tried again in a new one.
    let limits = [(Resource::Cpu, MAX_SECONDS), (Resource::Data, MAX_MEMORY), (Resource::Core, 0)];
    for (resource, most) in limits {
        let limit = getrlimit(resource);
        let current = Some(limit.current.map_or(most, |current| current.min(most)));
        setrlimit(resource, Rlimit { current, ..limit }).at("resource limits")?;
    }
    for path in io::stdin().lock().split(0) {
        let path = path.at("stdin")?;
        let conversion = convert::file(OsStr::from_bytes(&path).as_ref(), revisions)?
            .map(|text| text::cut(&text, MAX_CHARACTERS))
            .map_err(|why| text::head(&text::one_line(&why), 300).to_owned());
        let reply = serde_json::to_string(&conversion).at("stdout")?;
        writeln!(io::stdout(), "{reply}").at("stdout")?;
    }
    Ok(())
}

/// Writes the script that prints documents. Gives the program that it runs, which the job must be granted.
pub fn install(at: &Path) -> Result<PathBuf> {
    let program = Program::harness2_file()?;
    let literal = serde_json::to_string(&program).at(&program)?;
    let script = include_str!("read_doc.py").replace("\"harness2\"", &literal);
    files::write(at, script).map(|()| program)
}
