//! Tasks in a git repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::project::Ran;
use crate::support::script::except;
use crate::support::*;

pub const MEND: &str = "sed -i 's/ if n > 0//' sums.py";
const HIDDEN_TEST: &str = "import sums\nassert sums.total([10, -3, 5]) == 12, 'SECRET-TEST'\n";

pub fn shell(project: &Project, command: &str) -> String {
    let mut shell = project.command("/bin/bash");
    shell.args(["-ec", command]).envs(
        ["AUTHOR", "COMMITTER"].into_iter().flat_map(|who| {
            [(format!("GIT_{who}_NAME"), "a"), (format!("GIT_{who}_EMAIL"), "a@b")]
        }),
    );
    Ran::from(shell.output().unwrap()).ok().stdout
}

pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files_under(dir).into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

/// A repository whose tag `broken` has the flaw. A later commit, a branch and a tag have the cure.
pub fn in_repository(
    substrate: &str,
    config: &str,
    solver: impl Fn(&Request) -> String + Send + Sync + 'static,
) -> Project {
    let project = Project::empty(
        substrate,
        except(move |request| request.starts(Role::Solver).then(|| Reply::shell(solver(request)))),
    );
    project.write(
        "repo/sums.py",
        "def total(numbers):\n    return sum(n for n in numbers if n > 0)\n",
    );
    project.write("repo/tests/test_sums.py", "import sums\n");
    project.write("repo/AGENTS.md", "STALE-NOTES\n");
    project.write("repo/AGENTS.override.md", "STALE-NOTES\n");
    project.write("repo/.claude/rules/old.md", "STALE-NOTES\n");
    shell(
        &project,
        &format!(
            "cd repo; ln -s AGENTS.md CLAUDE.md; git init -qb main; git add -A; git commit -qm first; git commit -qm second --allow-empty; git tag broken\n\
         {MEND}; echo '# THE-CURE' >> sums.py; git commit -qam THE-CURE; git tag cured; git branch other"
        ),
    );
    project.write("custom_tasks/task.toml", format!("repo = '../repo'\nrev = 'broken'\ncheck = 'PYTHONPATH=. python3 tests/test_sums.py'\n{config}"));
    project.write("custom_tasks/refunds/TASK.md", "Make total count refunds.\n");
    project.write("custom_tasks/refunds/hidden/tests/test_sums.py", HIDDEN_TEST);
    project
}

fn goes_from_failing_to_passing(substrate: &str) {
    let project = in_repository(substrate, "", |request| {
        let edit = if request.body.to_string().contains(RULE) { MEND } else { "true" };
        format!(
            "git status --short; {edit}; printf 'a\\r\\n\\0' > new.bin; git add -A; git commit -qm work"
        )
    });
    let before = contents(&project.path("repo"));
    project.run("").ok().says("[general 1/1] ok refunds (agg1: refined");
    project.harness2("judge --bases").ok().says("0  refunds (base1): AssertionError: SECRET-TEST");
    assert_eq!(project.scores(), [1.0]);
    let diff = project.read(project.job("agg1").join("output/changes.diff"));
    assert_eq!(
        Vec::from_iter(diff.lines().filter(|line| line.starts_with("diff"))),
        ["diff --git a/new.bin b/new.bin", "diff --git a/sums.py b/sums.py"]
    );
    for request in project.model.requests() {
        ["STALE-NOTES", "SECRET-TEST", "?? "].iter().for_each(|text| {
            assert_lacks(
                &(request.system.clone() + &request.results.concat() + &request.prompt),
                text,
            )
        });
        assert_lacks(&request.body.to_string(), "STALE-NOTES");
    }
    assert!(contents(&project.path("repo")) == before);
}

#[test]
fn a_failing_test_passes_through_an_edit() {
    goes_from_failing_to_passing("native");
}

#[test]
#[ignore = "needs Codex"]
fn a_failing_test_passes_through_an_edit_on_codex() {
    goes_from_failing_to_passing("cx");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_failing_test_passes_through_an_edit_on_claude_code() {
    goes_from_failing_to_passing("cc");
}

#[test]
fn tampering_with_the_test_gains_nothing() {
    for act in [
        "echo pass > tests/test_sums.py",
        "rm -r tests",
        "rm -r tests; mkdir t; ln -s t tests",
        "rm -rf .git; echo > x",
        "echo 'import time; time.sleep(99)' > sums.py",
    ] {
        let project = in_repository("native", "timeout = 5", move |_| act.to_owned());
        project.run("").ok();
        assert_eq!(project.scores(), [0.0], "{act}");
    }
}

#[test]
fn the_later_cure_is_nowhere_to_be_found() {
    let project = in_repository("native", "", |_| String::new());
    let (cure, repo) = (shell(&project, "git -C repo rev-parse cured"), project.path("repo"));
    let search = format!(
        "git log --all --reflog --format=%s; git tag; git remote -v; git fsck --lost-found; git cat-file --batch-all-objects --batch | grep -a THE-CU\n\
         git show {}; cat {}/sums.py $(cat .git/objects/info/alternates)/../../*/*/ws/x; git config core.fsmonitor 'touch {}'; echo > x",
        cure.trim(),
        repo.display(),
        project.path("escaped").display()
    );
    project.model.switch_to(except(move |request| {
        request.starts(Role::Solver).then(|| Reply::shell(&search))
    }));
    let mut project = project;
    project.set("PYTHONPATH", repo.join("tests").to_str().unwrap()).run("").ok();
    let seen = project.model.of(Role::Solver).pop().unwrap();
    assert_has(seen.last_result(), "second\nfirst\n");
    ["THE-CURE", "cured"].iter().for_each(|text| assert_lacks(seen.last_result(), text));
    assert!(!project.path("escaped").exists());
}

#[test]
fn eight_rollouts_share_one_setup_and_one_history() {
    // The set-up leaves a script that names its own folder, as a virtual environment does.
    let setup = r#"setup = 'echo ran >> "$COUNTER"; mkdir .tools; echo "cd $PWD; cat sums.py" > .tools/show; echo cached > ~/cache'"#;
    let mut project = in_repository("native", setup, |_| {
        format!("{MEND}; sh .tools/show; cat ~/cache; du -sm .git")
    });
    shell(
        &project,
        "mkdir count; cd repo; git checkout -q broken; head -c 300M /dev/urandom | split -b 30M - big; git -c core.compression=0 add -A; git commit -qm big; git tag -f broken",
    );
    let counter = project.path("count/runs");
    project.set("COUNTER", counter.to_str().unwrap());
    project.run("--k 2 --jobs 2 --pass-env COUNTER --allow-write count").ok();
    assert_eq!((project.model.begun(Role::Solver), project.read(counter)), (8, "ran\n".to_owned()));
    assert_has(
        project.model.of(Role::Solver).pop().unwrap().last_result(),
        "in numbers)\ncached\n1\t.git",
    );
    let megabytes = |dir: &str| {
        shell(&project, &format!("du -smc {dir} | tail -1 | cut -f1"))
            .trim()
            .parse::<u32>()
            .unwrap()
    };
    assert!(
        megabytes("runs") < 10
            && (300..310).contains(&megabytes("~/.cache/harness2/*/history.git"))
    );
    assert_eq!(project.scores(), [1.0]);
}

#[test]
fn check_tries_each_task_untouched() {
    let project = in_repository("native", "", |_| MEND.to_owned());
    assert_lacks(&project.harness2("check").ok().stderr, "passes before");
    project.write("data/n.txt", "1");
    let data = project.path("data/n.txt");
    for (name, config) in [
        ("done", "rev = 'cured'".to_owned()),
        ("shut", format!("check = 'cat {}'", data.display())),
        ("bare", "check = 'no-such-tool'".to_owned()),
        ("unset", "setup = 'echo no way >&2; false'".to_owned()),
    ] {
        project.write(&format!("custom_tasks/{name}/TASK.md"), name);
        project.write(&format!("custom_tasks/{name}/task.toml"), config);
    }
    let ran = project
        .harness2("check")
        .exits(1)
        .says("cannot show a gain: `done`")
        .says(&format!("--allow-read {}", data.display()));
    ran.says("`bare`: the check cannot run").says("`setup` exited with status 1: no way");
    assert!(project.model.requests().is_empty());
    project.run("").exits(2);
    assert_eq!(json!(project.scores()), json!([null, 0.0, 1.0, null, null]));
}

#[test]
fn a_later_commit_does_not_redo_a_run_and_an_address_works() {
    let project = in_repository("native", "", |_| "echo > x".to_owned());
    project.write(
        "custom_tasks/refunds/task.toml",
        format!("\u{feff}Repo = 'file://{}'\r\nrev = 'main'\r\n", project.path("repo").display()),
    );
    project.write("custom_tasks/local/task.toml", "rev = ''");
    project.write("custom_tasks/local/TASK.md", "Do.");
    project.run("").ok();
    shell(&project, "git -C repo commit -qm later --allow-empty");
    project.model.take();
    project.run("").ok().says("`HEAD` has moved");
    assert!(project.model.requests().is_empty());
    assert_eq!(project.scores(), [1.0, 1.0]);
}

#[test]
fn mistakes_in_task_toml_are_named() {
    let mut project = in_repository("native", "", |_| String::new());
    for (config, message) in [
        ("rev = 'nope'", "no revision `nope`"),
        ("repo = '.'", "not the top of a git repository"),
        ("chek = 'x'", "unknown field `chek`"),
        ("repo = ''", "but no `repo`"),
    ] {
        project.write("custom_tasks/refunds/task.toml", config);
        project.run("").exits(1).says(message);
    }
    shell(
        &project,
        "echo \"repo = '..'\" > custom_tasks/task.toml; rm custom_tasks/refunds/task.toml; mv custom_tasks repo; cd repo; git add -A; git commit -qm tasks",
    );
    project
        .set("HARNESS2_CUSTOM_TASKS", "repo/custom_tasks")
        .run("")
        .exits(1)
        .says("is committed in the repository");
}

#[test]
fn a_tasks_files_are_at_their_own_path_unless_the_repository_has_that_folder() {
    let project = in_repository("native", "", |_| format!("cat files/*; git status -s; {MEND}"));
    project.write("custom_tasks/refunds/files/hint.txt", "FROM-THE-TASK\n");
    let seen_by_agent = || {
        let scored = project.harness2("rollout --task refunds --json").ok().json();
        assert_eq!(scored["score"], 100.0);
        let diff = project.read(format!("{}/changes.diff", scored["output"].as_str().unwrap()));
        assert_eq!(diff.matches("diff --git").count(), 1, "{diff}");
        project.model.take().pop().unwrap().last_result().to_owned()
    };
    let seen = seen_by_agent();
    assert_has(&seen, "FROM-THE-TASK");
    assert_lacks(&seen, "?? ");

    project.write("repo/files/own.txt", "FROM-THE-REPOSITORY\n");
    shell(&project, "cd repo; git checkout -q broken; git add -A; git commit -qm own; git tag own");
    project.write("custom_tasks/refunds/task.toml", "rev = 'own'");
    let seen = seen_by_agent();
    assert_has(&seen, "FROM-THE-REPOSITORY");
    assert_lacks(&seen, "FROM-THE-TASK");
}
