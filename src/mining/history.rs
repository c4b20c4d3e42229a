//! The changes in a repository's history. A merged branch is one change, unless it holds several.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use jiff::Timestamp;

use super::reason::Reason;
use super::revision::is_code;
use crate::base::error::Result;
use crate::base::text::pattern;
use crate::formats::source::Language;
use crate::tasks::repository::{git, is_test_file};

/// Only the newest commits are read.
const MAX_COMMITS: usize = 5_000;
/// The most files of code and tests that one task may change.
const MAX_FILES: usize = 15;
/// The most lines of code that one task may add and remove.
const MAX_LINES: usize = 400;

pattern!(PULL_REQUEST, r"^Merge pull request |\(#\d+\)$");
pattern!(
    SHARED_BRANCH,
    r"^Merge (remote-tracking branch|tag|branch '(main|master|trunk|dev(elop)?|stable|release[^']*|v?\d[^']*)'|branch '[^']+' of )"
);

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    /// Never earlier than that of an ancestor.
    pub date: Timestamp,
    /// For a merge, the messages of its branch too.
    pub message: String,
    /// Each file that differs from the first parent's, with the number of its changed lines.
    pub files: Vec<(String, usize)>,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    fn is_too_large(&self) -> bool {
        let files = self.files.iter().filter(|(path, _)| is_code(path) || is_test_file(path));
        let code = self.files.iter().filter(|(path, _)| is_code(path));
        files.count() > MAX_FILES || code.map(|(_, lines)| lines).sum::<usize>() > MAX_LINES
    }

    /// Why the names of its files alone rule it out.
    fn flaw(&self) -> Option<Reason> {
        let changes = |is_kind: fn(&str) -> bool| self.files.iter().any(|(path, _)| is_kind(path));
        if !changes(is_code) {
            Some(Reason::NoFix)
        } else if !changes(|path| is_test_file(path) || Language::of(path) == Some(Language::Rust))
        {
            Some(Reason::NoTests)
        } else {
            self.is_too_large().then_some(Reason::TooLarge)
        }
    }
}

/// Each change up to `head`, the newest first, with what rules it out if anything does.
pub fn changes(source: &Path, head: &str) -> Result<Vec<(Commit, Option<Reason>)>> {
    let commits = log(source, head)?;
    let mut changes = as_changes(&commits, head);
    let order: HashMap<_, _> = commits.iter().map(|commit| &commit.id).zip(0..).collect();
    changes.sort_by_key(|change| order[&change.id]);
    Ok(changes
        .into_iter()
        .map(|change| (change.flaw(), change))
        .map(|(flaw, change)| (change, flaw))
        .collect())
}

/// The newest first, and none before a commit that descends from it.
fn log(source: &Path, head: &str) -> Result<Vec<Commit>> {
    let flags = "log -z --date-order --numstat --diff-merges=first-parent --no-renames --no-ext-diff --no-textconv \
        --no-show-signature --no-color --encoding=UTF-8 --format=%x1e%H%x1f%P%x1f%ct%x1f%B%x1f";
    let most = format!("--max-count={MAX_COMMITS}");
    let printed = git::git(source, flags.split_whitespace().chain([&*most, head, "--"]))?;
    let mut commits = Vec::from_iter(printed.split('\x1e').filter_map(parse));
    let mut dates = HashMap::<String, Timestamp>::new();
    for commit in commits.iter_mut().rev() {
        let earlier = commit.parents.iter().filter_map(|parent| dates.get(parent).copied());
        commit.date = earlier.fold(commit.date, Timestamp::max);
        dates.insert(commit.id.clone(), commit.date);
    }
    Ok(commits)
}

fn parse(entry: &str) -> Option<Commit> {
    let [id, parents, date, message, files] = *Vec::from_iter(entry.split('\x1f')) else {
        return None;
    };
    let file = |line: &str| {
        let mut parts = line.trim_start().splitn(3, '\t');
        let lines = parts.by_ref().take(2).flat_map(str::parse::<usize>).sum();
        Some((parts.next()?.to_owned(), lines))
    };
    Some(Commit {
        id: id.to_owned(),
        parents: parents.split_whitespace().map(str::to_owned).collect(),
        date: Timestamp::from_second(date.parse().ok()?).ok()?,
        message: message.trim().to_owned(),
        files: files.split('\0').filter_map(file).collect(),
    })
}

/// Goes along first parents, and into each merged branch that is no single change.
fn as_changes(commits: &[Commit], head: &str) -> Vec<Commit> {
    let mut unseen: HashMap<_, _> = commits.iter().map(|commit| (&*commit.id, commit)).collect();
    // The commits from `tip` back to one that an earlier line has, the oldest first.
    let mut line_to = |tip: &str| {
        let mut line = Vec::from_iter(unseen.remove(tip));
        while let Some(parent) =
            line.last().and_then(|last| unseen.remove(&**last.parents.first()?))
        {
            line.push(parent);
        }
        line.into_iter().rev()
    };
    let (mut changes, mut pending) = (Vec::new(), VecDeque::from_iter(line_to(head)));
    while let Some(commit) = pending.pop_front() {
        let Some((_, merged)) = commit.parents.split_first() else { continue };
        let branch = Vec::from_iter(merged.iter().flat_map(|tip| line_to(tip)));
        let holds_several = merged.len() > 1
            || commit.is_too_large()
            || SHARED_BRANCH.is_match(commit.subject())
            || branch.iter().any(|commit| PULL_REQUEST.is_match(commit.subject()));
        if merged.is_empty() {
            changes.push(commit.clone());
        } else if holds_several {
            pending.extend(branch);
        } else if !branch.is_empty() {
            let own = branch.iter().filter(|commit| commit.parents.len() == 1);
            let messages = Vec::from_iter([commit].iter().chain(own).map(|it| &*it.message));
            changes.push(Commit { message: messages.join("\n\n"), ..commit.clone() });
        }
    }
    changes
}
