//! The result of each test, as test runners report it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::{items, string};
use crate::base::text::{self, pattern};

pattern!(CARGO_TARGET, r"^\s*(?:Running (?:unittests )?(\S+) \(.*/(\S+)-[0-9a-f]+\)|Doc-tests )");
pattern!(CARGO_TEST, r"^test (\S+)(?: - should panic)? \.\.\. (ok|FAILED|ignored)");
pattern!(GO_TEST, r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$");
pattern!(GO_PACKAGE, r"^(?:ok|FAIL) *\t(\S+)");
pattern!(TAP_TEST, r"^\s*(ok|not ok)\b *\d* *(?:- )?(.*?) *(?:# *((?i:skip|todo))?.*)?$");
pattern!(UNITTEST_START, r"^(\w+) \(([\w.]+)\)(?: \.\.\. |$)");
pattern!(UNITTEST_END, r"(?:^|\.\.\. )(ok|FAIL|ERROR|skipped|expected failure)(?: ['\x22].*)?$");
pattern!(UNITTEST_FAILURE, r"^(?:FAIL|ERROR): (\w+) \(([\w.]+)\)");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// JUnit's XML, in the report file.
    Junit,
    /// Jest's JSON, in the report file.
    Jest,
    Cargo,
    /// What `go test -v` prints.
    Go,
    Tap,
    /// What `python -m unittest -v` prints.
    Unittest,
}

/// Where tests share a name, the greatest of their results holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Skipped,
    Passed,
    Failed,
}

/// Each test that was reported, by its name.
pub type Results = BTreeMap<String, Status>;

type Found = Vec<(String, Status)>;

impl Format {
    /// Reads what a runner has `printed`, or written as its `report`.
    pub fn read(self, printed: &str, report: &str) -> Results {
        let found = match self {
            Self::Junit => junit(report),
            Self::Jest => jest(report),
            Self::Cargo => cargo(printed),
            Self::Go => go(printed),
            Self::Tap => tap(printed),
            Self::Unittest => unittest(printed),
        };
        let mut results = Results::new();
        for (name, status) in found {
            // A list of tests has a name on each line, and comments that start with `#`.
            let name = text::one_line(name.trim_start_matches(['#', ' ']));
            let known = results.entry(name).or_insert(status);
            *known = status.max(*known);
        }
        results.remove("");
        results
    }
}

fn status(word: &str) -> Status {
    match word {
        "ok" | "PASS" | "passed" => Status::Passed,
        "not ok" | "FAIL" | "FAILED" | "ERROR" | "failed" | "failure" | "error" => Status::Failed,
        _ => Status::Skipped,
    }
}

fn junit(report: &str) -> Found {
    // Runners copy colour codes into their reports, and XML does not allow those.
    let report =
        report.replace(|c: char| c.is_control() && !c.is_whitespace(), "").replace("&#x1B;", "");
    let Ok(document) = roxmltree::Document::parse(&report) else {
        return Vec::new();
    };
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let read = |case: roxmltree::Node| {
        let name = case.attribute("name").unwrap_or_default();
        // Node.js gives all tests the class `test`, and tells them apart by their suites.
        let class = case.attribute("classname").filter(|class| *class != "test");
        let class = class.or_else(|| case.parent()?.attribute("name")).unwrap_or_default();
        let marks = case.children().map(|child| child.tag_name().name());
        let marks = marks.filter(|tag| ["failure", "error", "skipped"].contains(tag));
        let name = if class.is_empty() { name.to_owned() } else { format!("{class}::{name}") };
        (name, marks.map(status).max().unwrap_or(Status::Passed))
    };
    cases.map(read).collect()
}

fn jest(report: &str) -> Found {
    let report: Value = serde_json::from_str(report).unwrap_or_default();
    let tests = items(&report["testResults"]).flat_map(|file| {
        items(&file["assertionResults"]).map(|test| {
            let name = format!("{}::{}", string(&file["name"]), string(&test["fullName"]));
            (name, status(string(&test["status"])))
        })
    });
    tests.collect()
}

/// Tests in doc comments are left out: they lie in the code that the agent writes.
fn cargo(printed: &str) -> Found {
    let (mut found, mut target) = (Vec::new(), None);
    for line in printed.lines() {
        if let Some(started) = CARGO_TARGET.captures(line) {
            target = started.get(1).map(|path| format!("{} ({})", path.as_str(), &started[2]));
        } else if let Some((test, target)) = CARGO_TEST.captures(line).zip(target.as_ref()) {
            found.push((format!("{target}::{}", &test[1]), status(&test[2])));
        }
    }
    found
}

fn go(printed: &str) -> Found {
    let (mut found, mut of_package) = (Vec::new(), Vec::new());
    for line in printed.lines() {
        if let Some(test) = GO_TEST.captures(line) {
            of_package.push((test[2].to_owned(), status(&test[1])));
        } else if let Some(package) = GO_PACKAGE.captures(line) {
            let named = |(name, status)| (format!("{}::{name}", &package[1]), status);
            found.extend(of_package.drain(..).map(named));
        }
    }
    found
}

fn tap(printed: &str) -> Found {
    let tests = printed.lines().filter_map(|line| TAP_TEST.captures(line));
    let read = |test: regex::Captures| {
        (test[2].to_owned(), test.get(3).map_or(status(&test[1]), |_| Status::Skipped))
    };
    tests.map(read).collect()
}

/// A test's docstring, and what it prints, may stand between its name and its result.
fn unittest(printed: &str) -> Found {
    let name = |test: regex::Captures| {
        let class = test[2].strip_suffix(&format!(".{}", &test[1])).unwrap_or(&test[2]);
        format!("{class}::{}", &test[1])
    };
    let (mut found, mut running) = (Vec::new(), None);
    for line in printed.lines() {
        running = UNITTEST_START.captures(line).map(name).or(running);
        if let Some(end) = UNITTEST_END.captures(line) {
            found.extend(running.take().map(|name| (name, status(&end[1]))));
        }
        found.extend(UNITTEST_FAILURE.captures(line).map(|test| (name(test), Status::Failed)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::Status::*;
    use super::*;

    #[track_caller]
    fn reads(format: Format, text: &str, expected: &[(&str, Status)]) {
        let expected = expected.iter().map(|(name, status)| (name.to_string(), *status));
        assert_eq!(format.read(text, text), Results::from_iter(expected));
    }

    #[test]
    fn a_report_gives_each_test_and_a_shared_name_fails_with_any() {
        let xml = "<a><testsuite name='s'><testcase classname='m' name='a[x\ny]'/>\
            <testcase classname='test' name='b'><skipped/></testcase>\
            <testcase classname='m' name='c'><failure>\u{1b}[31m</failure></testcase>\
            <testcase classname='m' name='c'/></testsuite></a>";
        reads(Format::Junit, xml, &[("m::a[x y]", Passed), ("s::b", Skipped), ("m::c", Failed)]);
        reads(Format::Junit, "<cut", &[]);
        let json = r#"{"testResults": [{"name": "f", "assertionResults":
            [{"fullName": "a", "status": "passed"}, {"fullName": "b", "status": "pending"}]}]}"#;
        reads(Format::Jest, json, &[("f::a", Passed), ("f::b", Skipped)]);
    }

    #[test]
    fn printed_results_are_named_by_their_target_or_package() {
        let cargo = "  Running unittests src/lib.rs (target/debug/deps/k-0a1b)\ntest m::a ... ok\n\
            test b - should panic ... FAILED\n Doc-tests k\ntest x ... ok\n";
        let expected = [("src/lib.rs (k)::m::a", Passed), ("src/lib.rs (k)::b", Failed)];
        reads(Format::Cargo, cargo, &expected);
        let go = "noise--- PASS: TestA (0.00s)\nok  \tm/a\t0.1s\n    --- FAIL: TestA/x (0.00s)\nFAIL\tm/b\t1s\n";
        reads(Format::Go, go, &[("m/a::TestA", Passed), ("m/b::TestA/x", Failed)]);
        let tap = "ok 1 - a # time=3ms\nnot ok 2 b\nok 3 - c # SKIP\nokay\n";
        reads(Format::Tap, tap, &[("a", Passed), ("b", Failed), ("c", Skipped)]);
    }

    #[test]
    fn unittest_may_put_a_result_on_a_later_line() {
        let printed = "test_a (m.C.test_a)\nIts docstring ... ok\ntest_b (m.C) ... noise\nok\n\
            test_c (m.C.test_c) ... \n  test_c (m.C.test_c) (i=1) ... FAIL\n\
            test_d (m.C.test_d) ... skipped 'why'\nFAIL: test_c (m.C.test_c) (i=1)\n";
        let expected = [
            ("m.C::test_a", Passed),
            ("m.C::test_b", Passed),
            ("m.C::test_c", Failed),
            ("m.C::test_d", Skipped),
        ];
        reads(Format::Unittest, printed, &expected);
    }
}
