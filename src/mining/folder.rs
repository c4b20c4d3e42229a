//! Writes a mined task as an ordinary task folder.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::change::Change;
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::formats::test_results::Format;
use crate::tasks::custom::{ASSIGNMENT, CONFIG, CRITERIA, HIDDEN, SOLUTIONS, START, TESTS};

const FAILING: &str = "# These fail without the solution.";
const PASSING: &str = "# These pass with it and without.";
/// Keeps the list of tests below the limit on a typed file.
const MAX_LIST_BYTES: usize = 3 << 20;

/// A task's `task.toml`. Empty values keep it from inheriting those of the folders above.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
pub struct Config {
    pub repo: String,
    pub rev: String,
    pub setup: String,
    pub check: String,
    pub results: Option<Format>,
    pub timeout: Option<u64>,
    pub ignore_test_edits: Option<bool>,
    pub network: &'static str,
    pub date: Option<Timestamp>,
    pub planted: Option<bool>,
    pub group: String,
}

#[derive(Default)]
pub struct Folder<'a> {
    pub brief: &'a str,
    pub config: Config,
    pub change: Option<&'a Change>,
    pub start: Option<&'a [u8]>,
    pub criteria: Option<String>,
    /// The tests that fail without the solution, and those that pass both ways.
    pub tests: Option<[&'a [String]; 2]>,
}

impl Folder<'_> {
    /// The folder appears whole or not at all.
    pub fn write(&self, dir: &Path) -> Result<()> {
        let draft = files::draft_dir(files::create_parent(dir)?)?;
        let put = |name: &str, content: &[u8]| files::write(&draft.path().join(name), content);
        let config =
            toml::to_string(&self.config).map_err(|error| Error::failed(error.to_string()))?;
        put(ASSIGNMENT, format!("{}\n", self.brief.trim()).as_bytes())?;
        put(CONFIG, config.as_bytes())?;
        self.start.iter().try_for_each(|diff| put(START, diff))?;
        self.criteria.iter().try_for_each(|text| put(CRITERIA, text.as_bytes()))?;
        if let Some(change) = self.change {
            write_change(change, draft.path())?;
        }
        if let Some([failing, passing]) = self.tests {
            let list =
                format!("{FAILING}\n{}\n\n{PASSING}\n{}\n", failing.join("\n"), passing.join("\n"));
            let end =
                list[..list.floor_char_boundary(MAX_LIST_BYTES)].rfind('\n').unwrap_or_default();
            put(TESTS, &list.as_bytes()[..=end])?;
        }
        files::commit_dir(draft, dir)
    }
}

/// Writes a change's hidden files and its solution where a task in `dir` has them.
pub fn write_change(change: &Change, dir: &Path) -> Result<()> {
    for (path, content) in &change.hidden {
        files::write(&dir.join(HIDDEN).join(path), content)?;
    }
    files::write(&dir.join(SOLUTIONS[1]), &change.solution)
}

/// The name of a test without the parameters in brackets that pytest adds.
fn without_case(name: &str) -> &str {
    name.split_once('[')
        .filter(|(test, _)| !test.is_empty() && name.ends_with(']'))
        .map_or(name, |(test, _)| test)
}

/// Takes flaky tests off the list of the task in `dir`. Gives false if no test is left that fails without the solution.
pub fn strike_out(dir: &Path, flaky: &BTreeSet<String>) -> Result<bool> {
    let path = dir.join(TESTS);
    let Ok(list) = files::read_text(&path) else { return Ok(true) };
    // If one case of a test is flaky, its other cases may only have been lucky so far. Those that decide the task stay.
    let doubtful = BTreeSet::from_iter(flaky.iter().map(|name| without_case(name)));
    let deciding = list.lines().take_while(|line| *line != PASSING).count();
    let is_steady = |(place, line): &(usize, &str)| match *place < deciding {
        true => !flaky.contains(*line),
        false => !doubtful.contains(without_case(line)),
    };
    let kept = Vec::from_iter(list.lines().enumerate().filter(is_steady).map(|(_, line)| line));
    if kept.len() == list.lines().count() {
        return Ok(true);
    }
    let mut failing = kept.iter().take_while(|line| **line != PASSING);
    let has_failing = failing.any(|line| !line.is_empty() && !line.starts_with('#'));
    files::write_atomically(&path, kept.join("\n") + "\n").map(|()| has_failing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_other_cases_of_a_flaky_test_stay_only_where_they_decide() {
        let dir = tempfile::tempdir().unwrap();
        let list = dir.path().join(TESTS);
        files::write(&list, format!("{FAILING}\npage[a]\n{PASSING}\npage[b]\npage[c]\npager\n"))
            .unwrap();
        assert!(strike_out(dir.path(), &["page[b]".to_owned()].into()).unwrap());
        assert_eq!(
            files::read_text(&list).unwrap(),
            format!("{FAILING}\npage[a]\n{PASSING}\npager\n")
        );
        assert!(!strike_out(dir.path(), &["page[a]".to_owned()].into()).unwrap());
    }
}
