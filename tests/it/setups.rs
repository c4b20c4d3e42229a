//! Repositories as they really are: many revisions, submodules, other repositories within, and large files.

use crate::repositories::shell;
use crate::support::script::base_runs;
use crate::support::*;

const GIT: &str = "git -c user.name=a -c user.email=a@a.test -c protocol.file.allow=always";

/// A task at each of `count` revisions, which all change `src/value`. Each check passes only on its own code.
fn with_revisions(count: usize, setup: &str, check: &str) -> Project {
    let mut project = Project::empty("native", standard);
    project.write("count/runs", "");
    project.set("COUNTER", &project.path("count/runs").display().to_string());
    project.write("repo/deps.lock", "1\n");
    project.write("repo/stamp", "none\n");
    for number in 0..count {
        project.write("repo/src/value", format!("{number}\n"));
        project.write(&format!("repo/added{number}"), "");
        project.commit_all("repo");
        let commit = shell(&project, "git -C repo rev-parse HEAD");
        let config = toml::toml! { repo = "../../repo" rev = (commit.trim()) setup = (format!("echo ran >> $COUNTER; {setup}")) check = (check.replace('N', &number.to_string())) };
        project.write(&format!("custom_tasks/t{number}/task.toml"), config.to_string());
        project.write(
            &format!("custom_tasks/t{number}/TASK.md"),
            format!("Look at revision {number}."),
        );
    }
    project
}

/// Runs every check untouched. Gives the number of set-ups so far.
fn setups_after_all_pass(project: &Project, count: usize) -> usize {
    let ran = project
        .harness2("check --pass-env COUNTER --allow-write count")
        .ok()
        .says("passes before any work");
    let named =
        if count > 6 { format!("and {} more", count - 6) } else { format!("`t{}`", count - 1) };
    ran.says(&named);
    project.read("count/runs").lines().count()
}

#[test]
fn twenty_revisions_with_one_lock_file_share_one_setup_and_each_runs_its_own_code() {
    let setup = "ls src > /dev/null; mkdir .venv; cat deps.lock > ~/cache; echo \"cat $PWD/src/value\" > .venv/run; echo $PWD > stamp";
    let check = "test $(sh .venv/run) = N -a -e ~/cache -a $(cat stamp) = $PWD -a $(ls added* | wc -l) = $((N + 1)) && ! git status --short | grep venv";
    let project = with_revisions(20, setup, &check.replace("$PWD", "$(pwd)"));
    assert_eq!(setups_after_all_pass(&project, 20), 1);
    assert_eq!(shell(&project, "find ../home/.cache -name .venv | wc -l").trim(), "1");

    project.write("repo/deps.lock", "2\n");
    project.commit_all("repo");
    let latest = project
        .read("custom_tasks/t19/task.toml")
        .lines()
        .filter(|it| !it.starts_with("rev"))
        .collect::<Vec<_>>()
        .join("\n");
    project.write("custom_tasks/t19/task.toml", latest);
    assert_eq!(setups_after_all_pass(&project, 20), 2);
}

#[test]
fn a_setup_that_copies_or_builds_the_code_runs_for_each_revision() {
    for (setup, check) in [
        ("cp -r src built", "test $(cat built/value) = N"),
        ("ls > ../tmp/all; mv ../tmp/all built", "test $(grep -c added built) = $((N + 1))"),
        (
            "n=0; test -f added1 && n=1; test -f ./added2 && n=2; echo $n > built",
            "test $(cat built) = N",
        ),
        ("ln src/value built", "test $(cat built) = N"),
        ("git show HEAD:src/value > built", "test $(cat built) = N"),
        ("cat added* > /dev/null; ls added* > built", "test $(wc -l < built) = $((N + 1))"),
    ] {
        assert_eq!(setups_after_all_pass(&with_revisions(3, setup, check), 3), 3, "{setup}");
    }
}

fn score_of(project: &Project, work: &str, check: &str) -> serde_json::Value {
    project.write("custom_tasks/a/TASK.md", "Work.");
    project.write("custom_tasks/a/task.toml", format!("repo = '../../repo'\ncheck = '{check}'\n"));
    project.model.switch_to(base_runs(work));
    project.harness2("rollout --task a --json").ok().json()["score"].clone()
}

#[test]
fn submodules_are_checked_out_at_the_tasks_revision_and_work_in_them_counts() {
    let project = Project::empty("native", standard);
    for dir in ["inner", "lib", "repo"] {
        project.write(&format!("{dir}/{dir}.txt"), "old\n");
        project.commit_all(dir);
    }
    shell(
        &project,
        &format!(
            "cd lib; {GIT} submodule -q add ../inner; {GIT} commit -qm inner; cd ../repo; {GIT} submodule -q add ../lib vendor/lib; \
         {GIT} submodule -q update --init --recursive; {GIT} commit -qm lib; cd vendor/lib; echo LATER > lib.txt; {GIT} commit -qam later"
        ),
    );
    let work = "git status --short; git -C vendor/lib log --all -p; cat vendor/lib/inner/inner.txt; echo new > vendor/lib/lib.txt; touch vendor/lib/inner/b";
    assert_eq!(
        score_of(
            &project,
            work,
            "grep new vendor/lib/lib.txt && ls vendor/lib/inner/b vendor/lib/inner/inner.txt"
        ),
        100.0
    );
    let seen = project.model.take().pop().unwrap();
    assert!(
        seen.last_result().starts_with("commit ") && seen.last_result().ends_with("\nold\n"),
        "{}",
        seen.last_result()
    );
    assert_lacks(seen.last_result(), "LATER");

    shell(&project, "rm -rf repo/vendor/lib/.git repo/.git/modules ../home/.cache");
    project.harness2("check").ok().says("the submodule `vendor/lib` stays empty");
}

#[test]
fn work_in_a_new_repository_counts_and_an_oversized_file_beside_it_is_named() {
    let project = Project::empty("native", standard);
    project.write("repo/a", "");
    project.commit_all("repo");
    let work = format!(
        "mkdir -p web/app; cd web; git init -q; cd app; git init -q; echo x > index.js; git add .; {GIT} commit -qm a; cd ../..; echo y > a; truncate -s 200M core.dump"
    );
    assert_eq!(
        score_of(&project, &work, "grep x web/app/index.js && grep y a && test ! -e core.dump"),
        100.0
    );
    assert_has(
        &shell(&project, "cat $(find runs -name result.json)"),
        "core.dump: with it, the changes would have more than 70 MB",
    );
}
