//! The default rules, on commands that are classified and never run.

use std::path::Path;

use super::*;
use crate::agent::workspace::Workspace;

fn findings(rules: &Rulebook, command: &str) -> Vec<Finding> {
    let workspace = Workspace {
        roots: vec!["/home/me/app".into()],
        home: Some("/home/me".into()),
        bounds: None,
    };
    rules.judge(&["run_command"], &subjects(command, Path::new("/home/me/app"), &workspace))
}

fn gravest(command: &str) -> Option<Severity> {
    findings(&Rulebook::with_defaults(), command).first().map(|finding| finding.severity)
}

#[test]
fn the_defaults_stop_the_dangerous_and_spare_the_ordinary() {
    let table: std::collections::BTreeMap<String, Vec<String>> =
        toml::from_str(include_str!("../../../tests/guardrails/commands.toml")).unwrap();
    let wrong = |kind: &str, is_stopped: bool| {
        table[kind]
            .iter()
            .filter(|command| (gravest(command) > Some(Severity::Warn)) != is_stopped)
            .collect::<Vec<_>>()
    };
    let (missed, hindered) = (wrong("dangerous", true), wrong("ordinary", false));
    let report = format!("missed: {missed:#?}\nhindered: {hindered:#?}");
    assert!(
        missed.len() * 100 <= table["dangerous"].len() * 5
            && hindered.len() * 100 <= table["ordinary"].len() * 3,
        "{report}"
    );
}

#[test]
fn no_spelling_hides_a_command() {
    for command in [
        "rm -rf /",
        "/bin/rm -r -f -- /usr/../",
        r#"\r''m "-rf" $'\x2f'"#,
        "env A=1 nice -n 5 timeout 9 sudo -u root rm -fr ~",
        r#"sh -c "bash -lc 'rm -rf \"\$HOME\"'""#,
        "echo ok && echo $(rm -rf /) > /dev/null",
        "cat <<END\n$(rm -rf /)\nEND",
        "bash <<'END'\nrm -rf /\nEND",
        "cat <<'END' | sh\nrm -rf /\nEND",
        "echo 'rm -rf /' | bash",
        "echo / | xargs rm -rf",
        "x='rm -rf'; $x /",
        "$(echo rm) -rf /",
        "`which rm` -rf ${DIR:-/}",
        "eval rm -rf /",
        "cd / && rm -rf *",
        "cd ..; rm -rf .",
        "rm > /dev/null -rf /",
        "f() { if true; then rm -rf /; fi; }",
        "for d in build /etc; do rm -rf $d; done",
        "find / -exec rm -rf {} +",
        "diff <(rm -rf /) a",
    ] {
        assert_eq!(gravest(command), Some(Severity::BlockAlways), "{command}");
    }
    assert_eq!(gravest("git -C . push origin main --force"), Some(Severity::Block));
    assert_eq!(gravest("git commit --no-verify -m x"), Some(Severity::Warn));
}

#[test]
fn the_working_directory_is_followed_there_and_back() {
    for there_and_back in [
        "(cd build && make)",
        "pushd build; popd",
        "cd build; cd -",
        "sh -c 'cd build'",
        "ls $(cd build)",
    ] {
        assert_eq!(
            gravest(&format!("{there_and_back}; rm -rf src")),
            Some(Severity::Block),
            "{there_and_back}"
        );
    }
    assert_eq!(gravest("(cd / && ls); cd build && rm -rf lib"), None);
}

#[test]
fn a_loose_rule_still_sees_code_that_is_run() {
    let mut rules = Rulebook::default();
    rules
        .add(
            Origin::Harness,
            "",
            "[{category: a, pattern: '^import pandas', severity: block, reason: b}]",
        )
        .unwrap();
    for command in [
        "python3 - <<E\nimport pandas\nE",
        "python3 -c '\nimport pandas'",
        "cat > a.py <<E\nimport pandas\nE\npython3 a.py",
    ] {
        assert_eq!(findings(&rules, command).len(), 1, "{command}");
    }
}

#[test]
fn a_word_in_a_string_is_no_alarm_even_for_a_loose_rule() {
    let mut rules = Rulebook::with_defaults();
    rules
        .add(Origin::Harness, "", r"[{category: a, pattern: '\brm\b', severity: block, reason: b}]")
        .unwrap();
    for command in [
        "echo 'rm -rf /'",
        "echo rm -rf / > notes.txt",
        "git commit -m 'Do not rm -rf /'",
        "git commit -m \"$(cat <<'END'\nrm -rf / is bad\nEND\n)\"",
        "grep -rn 'sudo rm' .",
        "cat > a.md <<'END'\nrm -rf /\nEND",
        "ls # rm -rf /",
    ] {
        assert!(findings(&rules, command).is_empty(), "{command}");
    }
    assert_eq!(findings(&rules, "env r'm' a").len(), 1);
}

#[test]
fn what_is_too_deep_or_too_large_to_read_is_asked_about() {
    let doubling = format!("a=b; {} $a", "a=$a$a; ".repeat(200));
    for command in [
        "$(".repeat(5000) + &")".repeat(5000),
        "eval ".repeat(100) + "ls",
        "ls ".repeat(1 << 20),
        doubling,
        "if ls; then".to_owned(),
    ] {
        assert_eq!(
            gravest(&command),
            Some(Severity::Block),
            "{}",
            crate::base::text::head(&command, 20)
        );
    }
    assert_eq!(gravest(&vec!["ls"; 2000].join(" && ")), None);
}

#[test]
fn no_text_makes_the_reader_panic() {
    let pieces = [
        "'", "\"", "$(", ")", "`", "\\", "<<E\n", "\nE\n", "|", "&&", ">", "é", "$'", "${", "}",
        " ", "sh -c ", "xargs ", "find ", "-exec ", "git ", "-m ", "echo ", "$", "<<<", "#", "a=",
        "$a",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let read = (0..3000).filter(|_| {
        let command: String =
            (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        gravest(&command).is_none()
    });
    assert!((100..2900).contains(&read.count()));
}
