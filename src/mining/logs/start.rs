//! The state of the repository in which a session began.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::scrubber::Scrubber;
use super::session::{Call, Session};
use crate::base::error::{At, Error, Result};
use crate::base::json::items;
use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::mining::reason::{Dropped, Reason};
use crate::mining::revision::Revision;
use crate::tasks::repository::git;

const MAX_DIFF_BYTES: usize = 1 << 20;

pattern!(LOOKING_TOOL, r"^(read|grep|glob|ls|list|find|todo\w+|update_plan|web\w+)$");
pattern!(
    LOOKING_COMMAND,
    r"^(ls|cat|rg|grep|pwd|head|tail|wc|nl|sed -n|git (status|log|diff|show))\b[^>;&]*$"
);
pattern!(PRINTS_FILE, r"^(?:cat|sed -n \S+|head(?: -n)?(?: -?\d+)?) ([\w./-]+)$");
pattern!(NUMBERED, r"^\s*\d+(?:\t|→|: |\| ?)(.*)$");

pub struct Start {
    pub commit: String,
    /// What was not yet committed, where the log has kept that.
    pub diff: Option<Vec<u8>>,
}

impl Call {
    fn command(&self) -> &str {
        let command = self.input.get("cmd").unwrap_or(&self.input["command"]);
        items(command).last().unwrap_or(command).as_str().unwrap_or_default().trim()
    }

    pub(super) fn only_looks(&self) -> bool {
        LOOKING_TOOL.is_match(&self.tool) || LOOKING_COMMAND.is_match(self.command())
    }

    fn file_read(&self) -> Option<&str> {
        let named =
            ["file_path", "filePath", "path"].iter().find_map(|key| self.input[key].as_str());
        let printed = || Some(PRINTS_FILE.captures(self.command())?.get(1)?.as_str());
        named.filter(|_| self.tool == "read").or_else(printed)
    }
}

impl Session {
    pub fn only_looked(&self) -> bool {
        self.calls.iter().all(Call::only_looks)
    }

    /// Each file of `project` that the agent read before it could have changed it, with what it saw.
    fn first_reads(&self, project: &Path) -> Vec<(String, &str)> {
        let (mut reads, mut edits) = (Vec::new(), String::new());
        for call in
            self.calls.iter().take_while(|call| call.only_looks() || call.command().is_empty())
        {
            if !call.only_looks() {
                edits += &call.input.to_string();
            } else if let Some((path, seen)) = call.file_read().zip(call.output.as_deref()) {
                let path = files::resolve(
                    &self.dir.join(call.input["workdir"].as_str().unwrap_or_default()).join(path),
                );
                let within = path
                    .strip_prefix(project)
                    .ok()
                    .filter(|_| !path.is_dir() && !edits.contains(&files::name_of(&path)));
                reads.extend(within.map(|within| (within.to_string_lossy().into_owned(), seen)));
            }
        }
        reads.retain(|(path, _)| !git::is_ignored(project, path));
        reads
    }
}

/// Whether the file at `path` has each line that a tool has `seen` of it.
fn agrees(revision: &Revision, path: &str, seen: &str) -> bool {
    let numbered = Vec::from_iter(
        seen.lines().filter_map(|line| Some(NUMBERED.captures(line)?.get(1)?.as_str())),
    );
    let lines = if numbered.is_empty() { seen.lines().collect() } else { numbered };
    let is_note = |line: &str| line.starts_with(['[', '<']) || line.contains("truncated");
    let text = revision.text(path);
    revision.has(path)
        && lines.into_iter().map(str::trim).all(|line| is_note(line) || text.contains(line))
}

/// The commit that was checked out at that second, by the repository's own record.
fn in_reflog(project: &Path, second: i64) -> Option<String> {
    let log = git::git(
        project,
        [
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "--date=unix",
            "--format=%H %gd",
            "HEAD",
            "--",
        ],
    )
    .ok()?;
    log.lines().find_map(|line| {
        let (commit, at) = line.trim_end_matches('}').split_once(" HEAD@{")?;
        (at.parse::<i64>().ok()? <= second).then(|| commit.to_owned())
    })
}

pub fn of(
    session: &Session,
    project: &Path,
    scrubber: &Scrubber,
) -> Result<Result<Start, Dropped>> {
    let (second, reads) = (session.started.as_second(), session.first_reads(project));
    let known = match &session.commit {
        Some(commit) => git::resolve(project, commit),
        None => in_reflog(project, second),
    };
    if let Some((commit, snapshot)) = known.as_ref().zip(session.snapshot.as_ref())
        && let Ok(diff) = uncommitted(project, commit, snapshot, scrubber)
        && diff.len() <= MAX_DIFF_BYTES
    {
        return Ok(Ok(Start {
            commit: commit.clone(),
            diff: Some(diff).filter(|diff| !diff.is_empty()),
        }));
    }
    // The newest commit of that time is a guess, which only the files that were read can bear out.
    let by_date = git::git(
        project,
        ["rev-list", "-1", "--first-parent", &format!("--before=@{second}"), "HEAD", "--"],
    )?;
    let by_date = Some(by_date).filter(|commit| !commit.is_empty() && !reads.is_empty());
    let mut detail = "neither the log nor the reflog names its commit".to_owned();
    for commit in known.into_iter().chain(by_date).unique() {
        let revision = Revision::of(project, &commit)?;
        match reads.iter().find(|(path, seen)| !agrees(&revision, path, seen)) {
            Some((path, _)) => detail = format!("`{path}` had changes that were not committed"),
            None => return Ok(Ok(Start { commit, diff: None })),
        }
    }
    Ok(Err(Reason::NoStart.because(detail)))
}

/// The diff from `commit` to a snapshot, without the new files that hold a secret or are no text. A snapshot
/// leaves files out by rules of its own, so none counts as deleted.
fn uncommitted(
    project: &Path,
    commit: &str,
    (stores, tree): &(Vec<PathBuf>, String),
    scrubber: &Scrubber,
) -> Result<Vec<u8>> {
    let both = tempfile::tempdir().at("the temporary folder")?;
    let dir = both.path();
    git::init_borrowing(dir, (project, commit), stores)?;
    let compare = |flags: &[&str], path: &[&str]| {
        let start = [
            "--literal-pathspecs",
            "diff-tree",
            "-r",
            "--no-renames",
            "--ignore-submodules",
            "--diff-filter=d",
        ];
        git::bytes_of(
            dir,
            [&start, flags, &["--end-of-options", commit, tree, "--"], path].concat(),
        )
    };
    let mut diff = Vec::new();
    for path in text::decode(&compare(&["--name-only", "-z"], &[])?).split_terminator('\0') {
        let part = compare(&["-p"], &[path])?;
        let added = text::decode(&part).lines().filter(|line| line.starts_with('+')).join("\n");
        let may_be_secret = added.is_empty()
            || scrubber.scrub(&added) != added
            || files::name_of(path.as_ref()).starts_with(".env");
        if diff.len() > MAX_DIFF_BYTES || may_be_secret && git::has(project, commit, path.as_ref())
        {
            return Err(Error::failed("the changes that were not committed cannot be kept"));
        }
        diff.extend(part.into_iter().filter(|_| !may_be_secret));
    }
    Ok(diff)
}
