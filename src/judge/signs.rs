//! Signs in a failed check's output that the check, and not the work, is what failed.

use std::path::Path;

use crate::base::store::files;
use crate::base::text::{self, pattern};
use crate::sandbox::{Ended, Resource};

// Python names no file when it is a Unix socket that is missing.
pattern!(
    NO_SERVICE,
    r"(?i)connection refused|ECONNREFUSED|(could not|couldn't|cannot|can't|failed to) connect to|could not resolve host|name or service not known|failure in name resolution|\bENOTFOUND\b|no route to host|is blocked in this run|network is unreachable|(urlopen error|TimeoutError:|socket\.timeout:) timed out|ConnectTimeout|ConnectionResetError|RemoteDisconnected|HTTP Error 50[0234]|50[0234] Server Error|^FileNotFoundError: \[Errno 2\] No such file or directory$"
);
pattern!(
    NO_FILE,
    r#"(?ix) (?: can't\ open\ file | no\ such\ file\ or\ directory(?::|,\ \w+) | not\ found: | cannot\ (?:find\ module|open|access) | could\ not\ find
              | no\ module\ named | no\ test\ target\ named | missing\ script: | no\ rule\ to\ make\ target ) \ +['"`]? (?<after>[^\s'"`,:]+)
    | (?<before>[^\s'"`:]+) ['"]? :\ (?: no\ such\ file | directory\ not\ found )"#
);
pattern!(NO_TESTS, r"(?i)\bno tests? (ran|found|files? found|were found)\b|\bRan 0 tests\b");
pattern!(
    TEST_NAME,
    r"(?i)(^|[/_.-])(tests?|specs?|check|verify|grader?|hidden|fixtures?)([/_.-]|$)"
);
pattern!(ANSWER_NAME, "(?i)^(expected|golden)");
pattern!(SCRIPT_NAME, r"\.(py|[cm]?[jt]sx?|sh|rb|go|rs)$");
pattern!(
    STARTS_PROGRAMS,
    r"subprocess|os\.(system|exec|spawn|fork)|runpy|importlib|threading|multiprocessing"
);
pattern!(
    ASKS_FOR_SERVER,
    r"(?i)\b(servers?|serves?|serving|service|listens?|listening|daemon|port|endpoints?)\b"
);
pattern!(ASKS_FOR_TESTS, r"(?i)\b(add|write|create)\b[^.]{0,40}\btests?\b");

pub struct Sign {
    /// What the check lacked, with the line of output that shows it.
    pub words: String,
    /// Whether that is a thing which the brief may ask the agent to make.
    pub may_be_the_works: bool,
}

/// What is known of a check that has failed.
pub struct Failed<'a> {
    pub ended: &'a Ended,
    pub brief: &'a str,
    /// The check's command, or the text of its script.
    pub source: &'a str,
    pub workspace: &'a Path,
    /// The folder of a `check.py` and its helpers. `None` for a command.
    pub own_dir: Option<&'a Path>,
}

impl Failed<'_> {
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.ended.stderr.lines().chain(self.ended.stdout.lines())
    }

    fn sign(what: &str, line: &str, may_be_the_works: bool) -> Sign {
        Sign {
            words: format!("{what} ({})", text::head(&text::one_line(line), 300)),
            may_be_the_works,
        }
    }

    /// A sign that the machine or a service has failed the check.
    pub fn outage(&self) -> Option<Sign> {
        let shortage = |line: &str| {
            let resource =
                Resource::ALL.into_iter().find(|resource| resource.is_missed_in(line))?;
            Some(Self::sign(&format!("ran out of {resource}"), line, false))
        };
        let can_start_one = self.own_dir.is_none() || STARTS_PROGRAMS.is_match(self.source);
        let service = || {
            let line = self.lines().find(|line| NO_SERVICE.is_match(line))?;
            let may_be_the_works = can_start_one && ASKS_FOR_SERVER.is_match(self.brief);
            let mut sign = Self::sign("could not reach a service", line, may_be_the_works);
            sign.words += "; one of your own needs --allow-host";
            Some(sign)
        };
        self.lines().find_map(shortage).or_else(service)
    }

    /// A sign that a part of the check itself is not there.
    pub fn missing_part(&self) -> Option<Sign> {
        let found = self
            .lines()
            .flat_map(|line| NO_FILE.captures_iter(line).map(move |found| (line, found)));
        let mut named = found
            .filter_map(|(line, found)| {
                Some((line, found.name("after").or(found.name("before"))?.as_str()))
            })
            .peekable();
        if named.peek().is_some() {
            let (line, _) = named.find(|(_, name)| self.is_own_part(name))?;
            return Some(Self::sign("names a file that is not there", line, false));
        }
        let line = self.lines().find(|line| NO_TESTS.is_match(line))?;
        Some(Self::sign("found no test", line, ASKS_FOR_TESTS.is_match(self.brief)))
    }

    /// Whether a name that was not found belongs to the check, and is nothing that the agent was to make.
    fn is_own_part(&self, name: &str) -> bool {
        let path = self.workspace.join(name);
        let last = files::name_of(&path);
        let mentions =
            [format!("{last}/"), format!("`{last}`"), format!("{last}.py"), format!("{last}.rs")];
        let is_asked_for = (last.contains('.') && self.brief.contains(&last))
            || mentions.iter().any(|mention| self.brief.contains(mention));
        if is_asked_for || path.exists() {
            return false;
        }
        let Ok(within) = path.strip_prefix(self.workspace) else {
            let is_in_tasks =
                self.own_dir.and_then(Path::parent).is_some_and(|tasks| path.starts_with(tasks));
            return is_in_tasks || self.source.contains(name);
        };
        let (is_test, is_script) =
            (TEST_NAME.is_match(&within.to_string_lossy()), SCRIPT_NAME.is_match(&last));
        let is_named = self.source.contains(&last);
        // Python reports a program that is not installed as a missing file.
        let is_tool =
            is_named && !name.contains(['/', '.']) && self.ended.stderr.contains("_execute_child");
        is_tool
            || ANSWER_NAME.is_match(&last)
            || (is_test && is_script)
            || (is_named && (is_test || (is_script && self.own_dir.is_none())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Exit;

    /// `None` where the work fails, and else whether the sign may be the work's.
    fn sign(brief: &str, command: &str, output: &str) -> Option<bool> {
        let ended = Ended {
            exit: Exit::Code(1),
            stdout: output.into(),
            stderr: String::new(),
            logs: Vec::new(),
        };
        let failed = Failed {
            ended: &ended,
            brief,
            source: command,
            workspace: "/no/ws".as_ref(),
            own_dir: None,
        };
        failed.outage().or(failed.missing_part()).map(|sign| sign.may_be_the_works)
    }

    #[test]
    fn each_runners_words_for_a_missing_test_are_known() {
        for (command, output) in [
            (
                "python3 test_a.py",
                "python3: can't open file '/no/ws/test_a.py': [Errno 2] No such file or directory",
            ),
            (
                "pytest tests/unit",
                "ERROR: file or directory not found: tests/unit\nno tests ran in 0.00s",
            ),
            ("python3 -m unittest test_a", "ModuleNotFoundError: No module named 'test_a'"),
            ("node run.js", "Error: Cannot find module '/no/ws/run.js'"),
            ("npm test", "npm error Missing script: \"test\""),
            ("npx jest", "No tests found, exiting with code 1"),
            ("make check", "sh: 0: cannot open tests/run.sh: No such file"),
            ("diff expected.txt out.txt", "diff: expected.txt: No such file or directory"),
            ("pytest", "E   MemoryError"),
            (
                "pytest",
                "psycopg2.OperationalError: connection to port 5432 failed: Connection refused",
            ),
        ] {
            assert_eq!(
                sign("Make the tests pass, and write out.txt.", command, output),
                Some(false),
                "{output}"
            );
        }
    }

    #[test]
    fn what_the_agent_was_to_make_is_no_part_of_the_check() {
        for (brief, command, output) in [
            ("Write sum.py.", "python3 sum.py", "python3: can't open file '/no/ws/sum.py'"),
            (
                "Add test_a.py.",
                "pytest test_a.py",
                "ERROR: file or directory not found: test_a.py\nno tests ran",
            ),
            ("One file a region.", "cat north.csv", "cat: north.csv: No such file or directory"),
            (
                "Mend it.",
                "pytest",
                "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/pytest-0/test_a0/out'",
            ),
            ("Mend it.", "pytest", "    except MemoryError:\nAssertionError: 1 != 2"),
        ] {
            assert_eq!(sign(brief, command, output), None, "{output}");
        }
        assert_eq!(
            sign("Serve it on port 80.", "./try.sh", "curl: (7) Failed to connect to localhost"),
            Some(true)
        );
    }
}
