//! Whether a brief is fair, as far as its text can show: it has each name that the tests need, and
//! it quotes neither the fix nor the tests.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use super::change::{Change, Edit};
use super::revision::Revision;
use crate::base::text::{self, pattern};

/// A shorter line of code may well be said in passing.
const MIN_QUOTED: usize = 10;
/// An example may share a few lines with a test.
const MAX_TEST_LINES: usize = 4;
const MAX_NAMES: usize = 60;

pattern!(WORD, r"[A-Za-z_]\w{2,}");
pattern!(
    BOUND,
    r"^(?:(?:let|const|var|for|def|fn|func|function|class)\s+(?:mut\s+)?(\w+)|(\w+)\s+:?=\s)"
);
// What a user of the code sees too: a signature, a field, an import, a message or a plain value.
pattern!(
    INTERFACE,
    r#"(?x) ^((pub(\(\w+\))?|export|default|async|static|public)\s+)*(def|fn|func|function|class|struct|enum|trait|type|interface|import|from|use)\s
    | ^[@\#] | ^\w?["'`].*["'`][,;)]*$ | ^(pub\s+)?[\w.]+\??(\(\))?[,;:]?$ | ^(pub\s+)?\w+\??:\s.*[,;]$"#
);
pattern!(PARAMETERS, r"\bdef \w+\(([^)]*)\)");
pattern!(TEST_NAME, r"\b(?:def|fn|func)\s+((?i:test)\w{4,})");

pub struct Fairness {
    /// The new names that the tests use, which no agent could guess.
    pub needed: Vec<String>,
    fix_lines: Vec<String>,
    test_lines: Vec<String>,
    /// The names of the hidden tests and of their files.
    test_names: Vec<String>,
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

fn words(lines: &[String]) -> BTreeSet<&str> {
    lines.iter().flat_map(|line| WORD.find_iter(line)).map(|word| word.as_str()).collect()
}

fn has_word(text: &str, word: &str) -> bool {
    let is_edge = |next: Option<char>| next.is_none_or(|c| !c.is_alphanumeric() && c != '_');
    text.match_indices(word).any(|(at, _)| {
        is_edge(text[..at].chars().next_back()) && is_edge(text[at + word.len()..].chars().next())
    })
}

impl Fairness {
    pub fn of(change: &Change, before: &Revision) -> Self {
        let [fix, tests] = [&change.fix, &change.tests]
            .map(|it| Vec::from_iter(it.iter().flat_map(Edit::added_lines)));
        let bound = tests.iter().filter_map(|line| BOUND.captures(line));
        let mut bound =
            BTreeSet::from_iter(bound.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str())));
        let parameters = change.tests.iter().flat_map(|edit| PARAMETERS.find_iter(&edit.new));
        bound.extend(
            parameters.flat_map(|list| WORD.find_iter(list.as_str())).map(|word| word.as_str()),
        );
        let (in_fix, in_tests) = (words(&fix), words(&tests));
        let shared = in_fix.intersection(&in_tests).filter(|word| !bound.contains(*word));
        let is_known = |word: &&str| change.fix.iter().any(|edit| has_word(&edit.old, word));
        let unknown = shared.copied().filter(|word| !is_known(word)).take(MAX_NAMES);
        let new_files = change.fix.iter().map(|edit| &edit.path).filter(|path| {
            let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
            let has_tests = change.tests.iter().any(|tests| tests.path == **path);
            !before.has(path) && (has_tests || in_tests.contains(&*stem))
        });
        let needed =
            before.lacks(unknown.collect()).into_iter().chain(new_files.map(String::as_str));

        let shown = squeezed(&change.fix.iter().map(|edit| &edit.old).join("\n"));
        let in_tests = squeezed(&tests.concat());
        let is_telling = |line: &&String| {
            let plain = squeezed(line);
            plain.len() >= MIN_QUOTED && !INTERFACE.is_match(line) && !shown.contains(&plain)
        };
        let names = tests.iter().filter_map(|line| Some(TEST_NAME.captures(line)?[1].to_owned()));
        Self {
            needed: needed.map(str::to_owned).collect(),
            fix_lines: (fix.iter().filter(is_telling))
                .filter(|line| !in_tests.contains(&squeezed(line)))
                .cloned()
                .collect(),
            test_lines: tests.iter().filter(is_telling).unique().cloned().collect(),
            test_names: names.chain(change.hidden.keys().cloned()).collect(),
        }
    }

    pub fn missing_names(&self, brief: &str) -> Vec<&String> {
        let is_given = |name: &str| {
            // A new file may be named as the module that it is.
            let module = name.rsplit_once('.').map(|(stem, _)| stem.trim_start_matches("src/"));
            has_word(brief, name)
                || module
                    .is_some_and(|it| it.contains('/') && has_word(brief, &it.replace('/', ".")))
        };
        self.needed.iter().filter(|name| !is_given(name)).collect()
    }

    /// What `text` gives away, in words for its writer.
    pub fn leaks(&self, text: &str) -> Vec<String> {
        let plain = squeezed(text);
        let is_quoted =
            |line: &&String| plain.contains(squeezed(line).trim_end_matches([';', '{', ':']));
        let fix = self
            .fix_lines
            .iter()
            .filter(is_quoted)
            .map(|line| format!("It quotes the fix: `{line}`"));
        let names = self.test_names.iter().filter(|name| has_word(text, name));
        let names = names.map(|name| format!("It names a hidden test or its file: `{name}`"));
        let copied = Vec::from_iter(self.test_lines.iter().filter(is_quoted));
        let tests = (copied.len() > MAX_TEST_LINES)
            .then(|| format!("It copies lines of the tests: {}", text::some_names(&copied)));
        fix.chain(names).chain(tests).collect()
    }

    pub fn problems(&self, brief: &str) -> Vec<String> {
        let missing = self.missing_names(brief).into_iter();
        let missing =
            missing.map(|name| format!("It lacks `{name}`, a new name that the tests need"));
        missing.chain(self.leaks(brief)).collect()
    }
}
