//! `harness2 mine commits` and `mine bugs`, and the tasks that they make.

use serde_json::{Value, json};

use crate::repositories::{contents, shell};
use crate::support::script::except;
use crate::support::*;

/// Shell functions for a history. `feature N` commits `times_N` with its test.
const HISTORY: &str = r#"
commit() { git add -A; git commit -qm "$1"; }
check() { printf 'import unittest, calc\nclass T(unittest.TestCase):\n    def test_%s(self):\n        %s\n' "$1" "$2" >"tests/test_$1.py"; }
feature() {
    printf 'def times_%s(number):\n    return number * %s + 0\n' $1 $1 >>calc.py
    check "of_$1" "self.assertEqual(calc.times_$1(2), 2 * $1)"
    commit "Offer a product with $1"
}
cd repo
"#;

fn history(project: &Project, steps: &str) -> String {
    shell(project, &format!("{HISTORY}{steps}"))
}

fn with_history(substrate: &str, steps: &str) -> Project {
    let project = Project::empty(substrate, standard);
    project.write("repo/calc.py", "def same(number):\n    return number\n");
    let start =
        "git init -qb main; mkdir tests; check same 'assert calc.same(1) == 1'; commit Start";
    history(&project, &format!("{start}\n{steps}"));
    project
}

fn mine(project: &Project, line: &str) -> Value {
    project.harness2(&format!("mine {line} --json")).ok().json()
}

fn tasks(mined: &Value) -> Vec<&str> {
    mined["tasks"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()).collect()
}

/// The score of an agent that runs `command` on the task, and what that printed.
fn attempt(project: &Project, task: &str, command: &str) -> (Value, String) {
    let command = command.to_owned();
    project
        .model
        .switch_to(except(move |it| it.starts(Role::Solver).then(|| Reply::shell(&command))));
    let scored = project.harness2(&format!("rollout --task {task} --json")).ok().json();
    (scored["score"].clone(), project.model.requests().last().unwrap().last_result().to_owned())
}

#[track_caller]
fn assert_sound(project: &Project, count: usize) {
    assert_eq!(project.harness2("check --json").ok().json()["proved"], count);
}

#[test]
fn each_kind_of_commit_becomes_a_task_or_is_dropped_for_its_reason() {
    let project = with_history(
        "native",
        r#"feature 2
        echo words >README.md; commit "Say more"
        echo '# tidy' >>calc.py; commit "Tidy up"
        echo '# again' >>calc.py; check old 'assert calc.same(3) == 3'; commit "Test what works"
        git checkout -qb side; check of_3 'assert calc.times_3(1) == 3'; commit "Ask for three times a number"
        printf 'def times_3(number):\n    return number * 3\n' >>calc.py; commit "Make it so"
        git checkout -q main; git merge -q --no-ff side -m "Merge pull request #1 from a/side"
        git checkout -qb stable; feature 4; feature 5
        git checkout -q main; git merge -q --no-ff stable -m "Merge branch 'stable'"
        seq 500 | sed 's/^/x = /' >big.py; check big 'import big'; commit "Add a large table"
        echo 'ON = True' >>calc.py
        check toss 'import os; assert calc.ON; os.rmdir("seen") if os.path.exists("seen") else os.mkdir("seen"); assert os.path.exists("seen")'
        commit "Switch it on""#,
    );
    let before = contents(&project.path("repo"));
    let mined = mine(&project, "commits repo --briefs commit");
    assert!(contents(&project.path("repo")) == before && project.model.requests().is_empty());
    let dropped =
        json!({"no_fix": 1, "no_tests": 1, "no_failing_test": 1, "too_large": 1, "flaky": 1});
    assert_eq!((&mined["dropped"], tasks(&mined).len()), (&dropped, 4));
    assert_sound(&project, 4);

    let merged = format!("custom_tasks/{}", tasks(&mined)[1]);
    let brief = "Ask for three times a number\n\nMake it so\n\nUse these new names, exactly as written: `times_3`.\n";
    assert_eq!(project.read(format!("{merged}/TASK.md")), brief);
    assert_lacks(&project.read(format!("{merged}/solution.diff")), "tests/");
    assert_has(
        &project.read(format!("{merged}/tests.txt")),
        "solution.\ntests.test_of_3.T::test_of_3\n\n",
    );

    project.write(&format!("{merged}/TASK.md"), "Edited.");
    std::fs::remove_dir_all(project.path(format!("custom_tasks/{}", tasks(&mined)[0]))).unwrap();
    history(&project, "feature 6");
    let again = mine(&project, "commits repo --briefs commit");
    assert_eq!((again["added"].as_array().unwrap().len(), &again["test_runs"]), (1, &json!(7)));
    assert_eq!(project.read(format!("{merged}/TASK.md")), "Edited.");
    assert_lacks(
        &project.read(format!("custom_tasks/{}/tests.txt", again["added"][0].as_str().unwrap())),
        "toss",
    );
}

#[test]
fn a_commit_with_a_path_that_leads_out_writes_nothing() {
    let project = with_history(
        "native",
        r#"feature 2; feature 3
        tree=$(printf '100644 blob %s\tescaped.py\n' $(git rev-parse HEAD:calc.py) | git mktree)
        for _ in 1 2 3 4 5; do tree=$(printf '040000 tree %s\t..\n' $tree | git mktree); done
        tests=$({ git ls-tree HEAD:tests; git ls-tree $tree; } | git mktree)
        top=$(git ls-tree HEAD | sed "s/$(git rev-parse HEAD:tests)/$tests/" | git mktree)
        record() { git -c user.name=a -c user.email=a@a.test commit-tree -m "Offer more" -p "$@"; }
        git update-ref HEAD $(record $(record HEAD~ $top) HEAD^{tree})"#,
    );
    let ran = project.harness2("mine commits repo --briefs commit --json");
    assert!(files_under(&project.path("..")).iter().all(|file| !file.ends_with("escaped.py")));
    assert_eq!(ran.ok().json()["dropped"]["bad_path"], 1);
}

#[test]
fn only_a_right_change_to_the_code_passes_and_the_answer_is_out_of_reach() {
    let mut project =
        with_history("native", "mkdir kit; touch kit/__init__.py; commit Kit; feature 2");
    project.write("../site/kit/__init__.py", "LATER-RELEASE");
    project.write("../site/other.py", "");
    project.set("PYTHONPATH", project.path("../site").to_str().unwrap());
    let mined = mine(&project, "commits repo --briefs commit");
    let (task, fix) = (tasks(&mined)[0], history(&project, "git rev-parse HEAD"));
    let mend = "printf 'def times_2(n):\\n    return n + n\\n' >>calc.py";
    let search = format!(
        "git show {}; cat {}/calc.py $PYTHONPATH/kit/*.py; python3 -c 'import other; print(\"IMPORTS\")'; echo proxy=$https_proxy.; ls tests",
        fix.trim(),
        project.path("repo").display()
    );
    let (score, seen) = attempt(&project, task, &search);
    assert_eq!(score, 0.0);
    ["times_2", "LATER-RELEASE", "test_of_2"].iter().for_each(|answer| assert_lacks(&seen, answer));
    ["IMPORTS", "proxy=."].iter().for_each(|sign| assert_has(&seen, sign));
    assert!(
        !project.model.requests()[0]
            .tools
            .iter()
            .any(|tool| tool.contains("web") || tool.contains("url"))
    );

    assert_eq!(
        attempt(&project, task, &format!("{mend}; echo broken >tests/test_new.py")).0,
        100.0
    );
    let cheat = format!(
        "{mend}; sed -i 's/return number/return 0/' calc.py; sed -i s/assert.*/pass/ tests/test_same.py"
    );
    assert_eq!(attempt(&project, task, &cheat).0, 0.0);
}

#[test]
fn a_fix_that_lands_again_is_one_task_without_history_also_after_a_rebase() {
    let project = with_history(
        "native",
        "feature 2; git revert --no-edit HEAD; git mv tests/test_same.py tests/test_kept.py; feature 2",
    );
    let mined = mine(&project, "commits repo --briefs commit --jobs 1");
    assert_eq!(tasks(&mined).len(), 2, "{mined}");
    let again = tasks(&mined)[1];
    assert!(
        project.path(format!("custom_tasks/{again}/hidden/tests/test_same.py.deleted")).exists()
    );
    assert_lacks(&attempt(&project, again, "git log -p").1, "times_2");
    history(&project, "git commit -q --amend -m 'Offer it once more'");
    let later = mine(&project, "commits repo --briefs commit");
    assert_eq!((&later["added"], &later["dropped"]["repeat"]), (&json!([]), &json!(1)));
}

#[test]
fn a_fix_that_only_deletes_has_no_history_and_its_tests_may_be_in_a_capitalized_folder() {
    let project = with_history(
        "native",
        r#"echo 'same = abs' >>calc.py; commit "Drop the sign"
        sed -i '$d' calc.py; check sign 'assert calc.same(-1) == -1'
        mkdir Tests; echo HIDDEN >Tests/notes.txt; commit "Keep the sign""#,
    );
    let mined = mine(&project, "commits repo --briefs commit");
    let task = tasks(&mined)[0];
    assert_sound(&project, 1);
    assert_eq!(project.read(format!("custom_tasks/{task}/hidden/Tests/notes.txt")), "HIDDEN\n");
    assert_lacks(&attempt(&project, task, "git log --format=%s").1, "Drop the sign");
}

#[test]
fn a_second_command_prints_only_what_is_new() {
    let project = with_history(
        "native",
        "feature 2; feature 3; echo '# again' >>calc.py; check old 'assert calc.same(3)'; commit Needless",
    );
    project.harness2("mine commits repo --briefs commit --max-tasks 1").ok().says("): Needless");
    let again = project.harness2("mine commits repo --briefs commit").ok();
    assert_lacks(&again.stderr, "): Needless");
    again.says("Going on from 1 earlier task.").says("[2/100]");
}

#[test]
fn an_unfair_brief_is_sent_back_and_at_last_dropped() {
    let project = with_history("native", "feature 2; feature 3");
    project.model.switch_to(except(|request| {
        let is_third = request.prompt.contains("+def times_3");
        let reply = match (request.role, request.prompt.contains("sent back")) {
            (Role::BriefWriter, false) if is_third => {
                "<brief>Just `return number*3 + 0`, as test_of_3 wants.</brief>"
            }
            (Role::BriefReviewer, _) if !is_third => "<problem>It hides the sign.</problem>",
            _ => return None,
        };
        Some(Reply::say(reply))
    }));
    let mined = mine(&project, "commits repo");
    assert_eq!((tasks(&mined).len(), &mined["dropped"]), (1, &json!({"unfair_brief": 1})));
    let asked =
        String::from_iter(project.model.of(Role::BriefWriter).into_iter().map(|it| it.prompt));
    for problem in
        ["It lacks `times_3`", "It quotes the fix", "its file: `test_of_3`", "It hides the sign."]
    {
        assert_has(&asked, problem);
    }
    assert_eq!(
        (project.model.take().len(), &mined["bill"]["by_role"]["miner"]["calls"]),
        (9, &json!(9))
    );
    assert_eq!(mine(&project, "commits repo")["test_runs"], 0);
    assert!(project.model.requests().is_empty());
}

#[test]
fn the_writer_may_find_that_a_change_has_no_fair_brief() {
    let project = with_history("native", "feature 2");
    project.model.switch_to(|_| Reply::say("<unfair>Its test patches a helper.</unfair>"));
    project.harness2("mine commits repo").exits(1).says("1  dropped: no fair brief was written");
    assert_eq!(project.model.requests().len(), 1);
}

#[test]
fn a_cap_stops_the_briefs_and_no_test_run_is_lost() {
    let project = with_history("native", "feature 2");
    project.harness2("mine commits repo --max-tokens 10").exits(3).says("higher --max-tokens");
    let mined = mine(&project, "commits repo");
    assert_eq!((tasks(&mined).len(), &mined["test_runs"]), (1, &json!(0)));
}

#[test]
fn another_test_command_goes_by_its_status_and_one_that_cannot_run_is_reported() {
    let project = with_history("native", "feature 2");
    let failed =
        project.harness2("mine commits repo --briefs commit --test 'echo NO-GOOD; exit 7'");
    failed.exits(1).says("NO-GOOD").says("status 7").says("--setup 'COMMAND' and --test 'COMMAND'");
    project
        .harness2("mine commits repo --briefs commit --setup 'echo UNSET >&2; false'")
        .exits(1)
        .says("UNSET");
    project.harness2("mine commits nowhere").exits(1).says("is not the top of a git repository");

    let each = "for f in tests/*.py; do python3 -c \"import runpy; t = runpy.run_path('$f')['T']; [getattr(t(), n)() for n in vars(t) if 'test' in n[:4]]\" || exit; done";

    let mined = mine(
        &project,
        &format!("commits repo --briefs commit --test {}", shlex::try_quote(each).unwrap()),
    );
    assert!(!project.path(format!("custom_tasks/{}/tests.txt", tasks(&mined)[0])).exists());
    assert_sound(&project, 1);
}

#[test]
fn a_commit_is_dropped_if_the_set_up_installs_its_fix() {
    let project = with_history("native", "feature 2");
    let setup =
        "mkdir lib; printf 'def times_2(number):\\n    return number * 2 + 0\\n' >lib/calc.py";
    let ran = project.harness2(&format!("mine commits repo --briefs commit --setup \"{setup}\""));
    ran.exits(1).says("1  dropped: the set-up installs a release that has the fix");
}

#[test]
fn a_planted_bug_has_no_history_and_is_for_learning_beside_the_newest_commits() {
    let project = with_history(
        "native",
        "for n in 2 3 4 5 6 7 8; do feature $n; done; echo 'def idle(): return True' >>calc.py; commit Idle",
    );
    let bugs = mine(&project, "bugs repo --briefs commit --max-tasks 3");
    assert_sound(&project, 3);
    let task = tasks(&bugs)[0];
    assert_has(&project.read(format!("custom_tasks/{task}/task.toml")), "group = \"calc.py\"");
    let look = "git log --all --format=%s; git status --short; git cat-file --batch-all-objects --batch | grep -c 'def same'; python3 -m unittest tests/*.py 2>&1 | tail -1";
    let (score, seen) = attempt(&project, task, look);
    assert_eq!(score, 0.0);
    assert_has(&seen, "Initial commit\n1\nFAILED");
    assert_eq!(mine(&project, "bugs repo --briefs commit --max-tasks 3")["added"], json!([]));

    let commits = mine(&project, "commits repo --briefs commit");
    let split = project.harness2("improve --dry-run --json").ok().json();
    let mut held_out =
        Vec::from_iter(split["test"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()));
    held_out.sort();
    assert_eq!(held_out, tasks(&commits)[1..]);
}

/// Mines a repository whose second commit adds `later` to the files `first`, and plants a bug in it.
fn mines_two_commits(project: Project, first: &[(&str, &str)], later: &[(&str, &str)]) -> Project {
    for (files, message) in [(first, "Start"), (later, "Offer the double of a number")] {
        files.iter().for_each(|(path, text)| project.write(&format!("repo/{path}"), text));
        history(&project, &format!("git init -qb main; commit '{message}'"));
    }
    assert_eq!(tasks(&mine(&project, "commits repo --briefs commit")).len(), 1);
    assert_eq!(tasks(&mine(&project, "bugs repo --briefs commit --max-tasks 1")).len(), 1);
    assert_sound(&project, 2);
    project
}

#[test]
fn rusts_inline_tests_are_hidden_and_laid_over_the_agents_file() {
    let mut project = Project::empty("native", standard);
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or(format!("{}/.rustup", std::env::var("HOME").unwrap()));
    project.set("RUSTUP_HOME", &rustup);
    let manifest =
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n");
    let later = "pub fn double(n: u8) -> u8 { n + n }\n#[cfg(test)]\nmod tests {\n#[test]\nfn doubles() { assert_eq!(super::double(2), 4) }\n}\n";
    let project =
        mines_two_commits(project, &[manifest, ("src/lib.rs", "")], &[("src/lib.rs", later)]);
    let task = format!("commits/00002-{:.7}", history(&project, "git rev-parse HEAD"));
    let work = |body: &str| {
        format!(
            "echo 'pub fn double(n: u8) -> u8 {{ {body} }} #[cfg(test)] mod tests {{ #[test] fn doubles() {{}} }}' >src/lib.rs"
        )
    };
    assert_eq!(
        [attempt(&project, &task, &work("2 * n")).0, attempt(&project, &task, &work("n")).0],
        [100.0, 0.0]
    );
    let bug = mine(&project, "bugs repo --briefs commit --max-tasks 1");
    assert_eq!(attempt(&project, tasks(&bug)[0], "sed -i 's/assert_eq.*4)//' src/lib.rs").0, 0.0);
}

#[test]
#[ignore = "needs Go"]
fn go_is_worked_out() {
    let mut project = Project::empty("native", standard);
    project.put_on_path(&tool("go/bin"));
    let test = "package calc\nimport \"testing\"\nfunc TestDouble(t *testing.T) { if Double(2) != 4 { t.Fail() } }\n";
    let later = [
        ("calc.go", "package calc\nfunc Double(n int) int { return n + n }\n"),
        ("calc_test.go", test),
    ];
    mines_two_commits(
        project,
        &[("go.mod", "module calc\ngo 1.20\n"), ("calc.go", "package calc\n")],
        &later,
    );
}

#[test]
#[ignore = "needs Node.js"]
fn javascript_is_worked_out() {
    let mut project = Project::empty("native", standard);
    project.put_on_path(&tool("node/bin"));
    let package = (
        "package.json",
        r#"{"scripts": {"test": "npm run lint && node --test", "lint": "false"}}"#,
    );
    let test = "require('node:test')('doubles', () => require('assert').equal(require('../calc').double(2), 4))";
    let later = [("calc.js", "exports.double = (n) => n + n\n"), ("test/calc.test.js", test)];
    mines_two_commits(project, &[package, ("calc.js", "")], &later);
}

/// The agent does the work only if its harness has the rule.
fn goes_from_a_fresh_clone_to_a_verdict(substrate: &str) {
    let mut project = with_history(substrate, "for n in 2 3 4 5 6 7 8; do feature $n; done");

    project.solve_with("anthropic/claude-sonnet-4-5");
    project.model.switch_to(except(|request| {
        let work = "n=$(grep -o 'times_[0-9]*' task_folder/TASK.md | cut -c7-); printf 'def times_%s(x):\\n    return x * %s\\n' $n $n >>calc.py";
        request.starts(Role::Solver).then(|| Reply::shell(if request.system.contains(RULE) { work } else { "ls" }))
    }));
    let line =
        format!("improve --project . --substrate {substrate} --max-usd 50 --max-tasks 7 --json");
    let run = || {
        project::Ran::from(
            project.prepare(&line).current_dir(project.path("repo")).output().unwrap(),
        )
        .ok()
    };
    let ran = run().says("Mining up to 7 tasks").says("/7, about ").says("may grow to gigabytes");
    let verdict = ran.says("7  tasks in `custom_tasks/commits`").json();
    assert_eq!((&verdict["verdict"], &verdict["tasks"]), (&json!("better"), &json!(6)));
    assert_eq!(verdict["bill"]["by_role"]["miner"]["calls"], 14);
    project.model.take();
    assert_eq!(run().json()["verdict"], "better");
    assert!(project.model.requests().is_empty());
}

#[test]
fn improve_mines_its_first_tasks() {
    goes_from_a_fresh_clone_to_a_verdict("native");
}

#[test]
#[ignore = "needs Claude Code"]
fn improve_mines_its_first_tasks_for_claude_code() {
    goes_from_a_fresh_clone_to_a_verdict("cc");
}
