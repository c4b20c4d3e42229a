//! A change, split into its tests and its fix.

use std::collections::{BTreeMap, HashSet};

use super::history::Commit;
use super::reason::Reason;
use super::revision::{Revision, is_code};
use crate::base::error::Result;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::text;
use crate::formats::source;
use crate::tasks::repository::{DELETED, INLINE_TESTS, git, is_test_file};

/// The text of one file's code, or of its tests, before and after a change.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: String,
    pub old: String,
    pub new: String,
}

impl Edit {
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.old, &self.new);
        let names = ["a", "b"].map(|side| format!("{side}/{}", self.path));
        diff.unified_diff().context_radius(6).header(&names[0], &names[1]).to_string()
    }

    /// The lines of code that only the new text has, without their indentation.
    pub fn added_lines(&self) -> Vec<String> {
        let [old, new] =
            [&self.old, &self.new].map(|text| source::without_comments(&self.path, text));
        let old = HashSet::<_>::from_iter(old.lines().map(str::trim));
        let added =
            new.lines().map(str::trim).filter(|line| !line.is_empty() && !old.contains(line));
        added.map(str::to_owned).collect()
    }
}

#[derive(Clone, Default)]
pub struct Change {
    pub fix: Vec<Edit>,
    pub tests: Vec<Edit>,
    /// A diff of all that is no test file.
    pub solution: Vec<u8>,
    /// The files that are laid over the work before it is checked.
    pub hidden: BTreeMap<String, Vec<u8>>,
}

impl Change {
    /// `before` is the commit's first parent.
    pub fn of(
        commit: &Commit,
        before: &Revision,
        after: &Revision,
    ) -> Result<Result<Self, Reason>> {
        let (mut change, mut others) = (Self::default(), Vec::new());
        for (path, _) in &commit.files {
            // Git lets a commit name a file `..`, and the hidden files are written outside the sandbox.
            if !files::is_plain(path) {
                return Ok(Err(Reason::BadPath));
            }
            let edit = |old: String, new: String| {
                (old != new).then(|| Edit { path: path.clone(), old, new })
            };
            if is_test_file(path) {
                let Some(content) = after.bytes(path) else {
                    change.hidden.insert(format!("{path}{DELETED}"), Vec::new());
                    continue;
                };
                change.tests.extend(edit(before.text(path), text::decode(&content)));
                change.hidden.insert(path.clone(), content);
                continue;
            }
            others.push(format!(":(literal){path}"));
            if is_code(path) {
                let [(old, old_tests), (new, new_tests)] =
                    [before, after].map(|it| source::split_inline_tests(path, &it.text(path)));
                change.fix.extend(edit(old, new).filter(|it| it.old.trim() != it.new.trim()));
                if let Some(tests) = edit(old_tests, new_tests) {
                    change.hidden.insert(format!("{path}{INLINE_TESTS}"), tests.new.clone().into());
                    change.tests.push(tests);
                }
            }
        }
        if change.fix.is_empty() {
            return Ok(Err(Reason::NoFix));
        } else if change.tests.iter().all(|edit| edit.new.is_empty()) {
            return Ok(Err(Reason::NoTests));
        }
        let diff = [
            "diff-tree",
            "-r",
            "-p",
            "--binary",
            "--no-renames",
            "--ignore-submodules",
            &before.commit,
            &after.commit,
            "--",
        ];
        change.solution = git::bytes_of(
            &before.source,
            diff.into_iter().chain(others.iter().map(String::as_str)),
        )?;
        Ok(Ok(change))
    }

    /// A hash of each line that it adds or removes, with blanks between. They stay the same on another parent.
    pub fn likeness(&self) -> String {
        let lines = |edits: &[Edit]| {
            let diffs = String::from_iter(edits.iter().map(Edit::diff));
            let changed = diffs.lines().filter(|line| line.starts_with(['+', '-']));
            Vec::from_iter(changed.map(|line| Key::of([line]).finish()[..8].to_owned()))
        };
        let mut hashes = lines(&self.fix);
        // Two small fixes may be the same words for other reasons, which their tests tell.
        if hashes.len() < 10 {
            hashes.extend(lines(&self.tests));
        }
        hashes.join(" ")
    }

    /// Whether the history up to `before` has had the fix's longest line, as that of a revert or a second landing has.
    pub fn is_in_history(&self, before: &Revision) -> bool {
        let lines = self
            .fix
            .iter()
            .flat_map(|edit| edit.added_lines().into_iter().map(move |line| (line, &edit.path)));
        // A fix that only deletes may go back to any earlier version.
        let Some((line, path)) = lines.max_by_key(|(line, _)| line.len()) else { return true };
        let (line, path) = (format!("-S{}", text::head(&line, 200)), format!(":(literal){path}"));
        let search = [
            "log",
            "-1",
            "--format=%H",
            "--no-textconv",
            "--no-show-signature",
            &line,
            &before.commit,
            "--",
            &path,
        ];
        git::git(&before.source, search).is_ok_and(|found| !found.is_empty())
    }
}
