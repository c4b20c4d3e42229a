//! A logged session, in the same form for every agent program.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use crate::base::error::Result;
use crate::base::json::string;
use crate::base::store::files;
use crate::base::text;

/// Only the start of a tool's output is needed.
const MAX_OUTPUT: usize = 20_000;

/// Where a program keeps its logs, and each session of the project that they hold, with its file.
pub(super) type Logs = (PathBuf, Vec<(PathBuf, Result<Session>)>);

#[derive(Default)]
pub struct Session {
    pub program: &'static str,
    pub id: String,
    /// When the first request was made.
    pub started: Timestamp,
    /// The folder in which the agent worked.
    pub dir: PathBuf,
    /// The commit that was checked out, if the log says.
    pub commit: Option<String>,
    /// The folders of git objects that may hold the working files, and their tree.
    pub snapshot: Option<(Vec<PathBuf>, String)>,
    /// What the user typed, in order, each with the number of the calls before it.
    pub requests: Vec<(String, usize)>,
    pub calls: Vec<Call>,
}

pub struct Call {
    id: String,
    /// In lower case.
    pub tool: String,
    pub input: Value,
    /// `None` if the call has failed, or has no result.
    pub output: Option<String>,
}

impl Session {
    /// Notes what the user said, unless it is the program's own text in the user's name.
    pub(super) fn said(&mut self, text: &str, at: Option<Timestamp>) {
        let text = text.trim();
        let is_tagged = text.starts_with('<') && text.ends_with('>');
        if text.is_empty() || is_tagged || text.starts_with("[Request interrupted by user") {
            return;
        }
        if self.requests.is_empty() {
            self.started = at.unwrap_or(self.started);
        }
        self.requests.push((text.to_owned(), self.calls.len()));
    }

    pub(super) fn called(&mut self, id: &Value, tool: &Value, input: Value) {
        let (id, tool) = (string(id).to_owned(), string(tool).to_lowercase());
        self.calls.push(Call { id, tool, input, output: None });
    }

    pub(super) fn answered(&mut self, id: &Value, output: &str) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.id == string(id)) {
            call.output = Some(text::head(output, MAX_OUTPUT).to_owned());
        }
    }
}

pub(super) fn time_of(record: &Value) -> Option<Timestamp> {
    string(&record["timestamp"]).parse().ok()
}

/// Whether `dir` is in the repository `project`, and not in another one or a worktree within it.
pub(super) fn is_in(project: &Path, dir: &Path) -> bool {
    let real = files::resolve(dir);
    let mut between = real.ancestors().take_while(|dir| *dir != project);
    dir.is_absolute() && real.starts_with(project) && !between.any(|dir| dir.join(".git").exists())
}

/// The records that lead to the last one, where each names one before it. The others were taken back by the user.
pub(super) fn last_branch<'v>(records: &[&'v Value], id: &str, parents: &[&str]) -> Vec<&'v Value> {
    let mut unseen: HashMap<_, _> = records.iter().map(|it| (string(&it[id]), *it)).collect();
    let (mut branch, mut next) = (Vec::new(), records.last().map(|last| string(&last[id])));
    while let Some(record) = next.and_then(|id| unseen.remove(id)) {
        branch.push(record);
        next = parents.iter().find_map(|key| record[key].as_str());
    }
    branch.reverse();
    branch
}
