//! Makes a test runner report each test, and go on after a failure.

use regex::Regex;

use crate::formats::test_results::Format;

/// A pattern for the words that start a runner, the flags to put after them, and what it then reports.
const RUNNERS: [(&str, &str, Format); 9] = [
    (
        r"py\.?test",
        r#"--maxfail=0 --continue-on-collection-errors --junitxml="$TEST_REPORT""#,
        Format::Junit,
    ),
    (r"-m unittest( discover)?", "-v", Format::Unittest),
    (r"cargo( \+\S+)? test", "--no-fail-fast 2>&1", Format::Cargo),
    (r"go test", "-v -count=1", Format::Go),
    (
        r"vitest( run)?",
        r#"--reporter=default --reporter=junit --outputFile.junit="$TEST_REPORT""#,
        Format::Junit,
    ),
    (r"jest(\.js)?", r#"--json --outputFile="$TEST_REPORT""#, Format::Jest),
    (r"_?mocha", r#"--reporter xunit --reporter-option output="$TEST_REPORT""#, Format::Junit),
    (
        r"(node|tsx)( [^&|;]*?)? --test",
        r#"--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination="$TEST_REPORT""#,
        Format::Junit,
    ),
    (r"ava", "--tap", Format::Tap),
];

/// Where a known runner's own words end in `command`, its flags and its format.
fn runner(command: &str) -> Option<(usize, &'static str, Format)> {
    RUNNERS.into_iter().find_map(|(words, flags, format)| {
        let pattern = Regex::new(&format!(r"(?:^|[\s/;&(])({words})(?:[\s;&|)]|$)"));
        let pattern = pattern.expect("a pattern in the source is valid");
        Some((pattern.captures_iter(command).last()?.get(1)?.end(), flags, format))
    })
}

pub(super) fn is_known(command: &str) -> bool {
    runner(command).is_some()
}

/// The command with the flags that make it report each test, and the format of that if there is one.
pub(super) fn reporting(command: &str) -> (String, Option<Format>) {
    match runner(command) {
        Some((end, flags, format)) => {
            // Cargo refuses a flag that is given twice.
            let flags = match command.contains("--no-fail-fast") {
                true => flags.trim_start_matches("--no-fail-fast "),
                false => flags,
            };
            (format!("{} {flags}{}", &command[..end], &command[end..]), Some(format))
        }
        None => {
            let prints_tap = command.split_whitespace().any(|word| ["tap", "tape"].contains(&word));
            (command.to_owned(), prints_tap.then_some(Format::Tap))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_go_after_the_runners_own_words_and_other_commands_stay() {
        let of = |command: &str| reporting(command);
        assert_eq!(
            of("cd x && go test ./..."),
            ("cd x && go test -v -count=1 ./...".into(), Some(Format::Go))
        );
        assert_eq!(
            of("python3 -m unittest discover -s t").0,
            "python3 -m unittest discover -v -s t"
        );
        assert!(
            of("pip install pytest && .venv/bin/pytest")
                .0
                .starts_with("pip install pytest && .venv/bin/pytest --max")
        );
        assert_eq!(of("cargo test --no-fail-fast").0, "cargo test 2>&1 --no-fail-fast");
        for other in ["make test", "sh run-pytest.sh", "cargo testify", "java -jar t.jar"] {
            assert_eq!(of(other), (other.to_owned(), None));
        }
    }
}
