//! Running again: what is kept, what is redone, and what is refused.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::project::{Ran, TASK};
use crate::support::script::except;
use crate::support::*;

fn two_tasks() -> Project {
    let project = Project::new("native", standard);
    project.add_task("books/b");
    project
}

/// Runs again, and gives the task of each job that was paid for now.
#[track_caller]
fn redone(project: &Project, flags: &str) -> Vec<String> {
    let before = project.jobs();
    project.model.take();
    project.run(flags).ok();
    let new: Vec<_> = project.jobs().into_iter().filter(|job| !before.contains(job)).collect();
    assert_eq!(project.model.take().len(), 2 * new.len());
    new.iter().map(|job| job.parent().unwrap().file_name().unwrap().display().to_string()).collect()
}

#[test]
fn kill_9_at_any_moment_loses_no_finished_job_and_changes_no_result() {
    let flags = "--k 2 --mode both";
    let result = |project: &Project| -> Vec<Value> {
        let summary = |task| {
            project.json(format!("runs/custom/adapt/custom-native-agg2/{task}/summary.json"))
        };
        ["books__a", "books__b"].map(|task| summary(task)["selections"].clone()).to_vec()
    };
    let clean = two_tasks();
    clean.run(flags).ok();

    let (project, mut random, mut kills) = (two_tasks(), fastrand::Rng::with_seed(7), 0);
    let mut finished = BTreeSet::new();
    loop {
        let (mut child, calls) = (project.start(flags), random.usize(1..30));
        project.model.take();
        wait_until("it is time", || {
            project.model.requests().len() >= calls || child.try_wait().unwrap().is_some()
        });
        std::thread::sleep(Duration::from_millis(random.u64(..30)));
        child.kill().unwrap();
        let ended = Ran::of(child);
        let now: BTreeSet<_> =
            project.jobs().iter().map(|job| project.read(job.join("result.json"))).collect();
        assert!(now.is_superset(&finished), "a finished job was replaced");
        finished = now;
        if ended.code.is_some() {
            ended.ok();
            break;
        }
        kills += 1;
    }
    assert!(kills >= 5);
    assert_eq!(finished.len(), clean.jobs().len(), "a job was paid for twice");
    assert_eq!(result(&project), result(&clean));
    assert!(files_under(&project.path("../scratch")).is_empty());
}

#[test]
fn a_changed_byte_redoes_what_depends_on_it_and_nothing_else() {
    let mut project = two_tasks();
    project.seed(&[("AGENTS.md", "Work.\n")]);
    project.run("").ok();
    assert_eq!(project.scores(), [1.0, 1.0]);

    project.write("custom_tasks/books/a/TASK.md", "Add up the amounts!\n");
    assert_eq!(redone(&project, ""), ["books__a"; 8]);
    project.write("custom_tasks/books/b/files/amounts.txt", "10\n-3\n6\n");
    assert_eq!(redone(&project, ""), ["books__b"; 8]);
    assert_eq!(project.scores(), [1.0, 0.0]);

    project.write(
        "custom_tasks/books/b/check.py",
        project.read("custom_tasks/books/b/check.py").replace("12", "13"),
    );
    assert!(redone(&project, "").is_empty());
    assert_eq!(project.scores(), [1.0, 1.0]);

    project.write("seed/AGENTS.md", "Work!\n");
    assert_eq!(redone(&project, "").len(), 16);
    project.write("seed/AGENTS.md", "\u{feff}Work!\r\n");
    assert!(redone(&project, "").is_empty());
}

#[test]
fn a_run_carries_on_when_it_grows_gains_a_judge_or_moves() {
    let mut project = two_tasks();
    assert_eq!(redone(&project, "--max-tasks 1"), ["books__a"; 8]);
    assert_eq!(redone(&project, "--max-tasks 2"), ["books__b"; 8]);
    project.add_task("books/0");
    fs::remove_file(project.path("custom_tasks/books/0/check.py")).unwrap();
    assert_eq!(redone(&project, ""), ["books__0"; 8]);
    assert_eq!(redone(&project, "--mode both").len(), 21, "the modes share their base rollouts");

    project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
    assert!(redone(&project, "").is_empty());
    fs::rename(project.path("runs"), project.path("moved")).unwrap();
    project.set("HARNESS2_RUNS_DIR", "moved").run("").ok().says("3 done");
    assert!(project.model.requests().is_empty());
    assert_eq!(project.scores(), [0.8, 0.8, 1.0, 1.0, 1.0, 1.0]);
    let evidence = "moved/custom/adapt/custom-native-agg1/books__b/context/inv1";
    assert_has(
        &project.read(format!("{evidence}/library/harnesses/books__a/EXPERIENCE.md")),
        script::LESSON,
    );
    assert_eq!(project.read(format!("{evidence}/source/amounts.txt")), "10\n-3\n5\n");
}

#[test]
fn a_damaged_answer_is_done_again() {
    let project = Project::new("native", standard);
    project.run("").ok();
    fs::write(project.job("agg1").join("output/total.txt"), "forged").unwrap();
    project.harness2("judge").exits(2).says("have changed");
    project.model.take();
    project.run("").ok();
    assert_eq!(project.model.begun(Role::Solver), 1);
    assert_eq!(project.scores(), [1.0]);
}

#[test]
fn another_model_is_refused_and_nothing_is_overwritten() {
    let mut project = Project::new("native", standard);
    project.run("").ok();
    let contents = |project: &Project| {
        let mut files = files_under(&project.path("runs"));
        let of_commands = ["decisions.jsonl", "run.lock", "run.status.json"];
        files.retain(|file| !of_commands.iter().any(|name| file.ends_with(name)));
        files.into_iter().map(|file| (project.read(&file), file)).collect::<Vec<_>>()
    };
    let before = contents(&project);
    project
        .set("HARNESS2_SOLVER_MODEL", "mock/other")
        .run("")
        .exits(1)
        .says("the solver model was `mock/m` and is now `mock/other`");
    assert!(contents(&project) == before);
}

#[test]
fn a_second_copy_of_a_command_is_refused_and_names_the_first() {
    let project = Project::new("native", |_| Reply::Silence);
    let mut first = project.start("--jobs 3");
    wait_until("the first is at work", || !project.model.requests().is_empty());
    let second = project.run("--jobs 3");
    first.kill().unwrap();
    first.wait().unwrap();
    second.exits(1).says(&format!("in use by process {} (`harness2 --bench custom", first.id()));
    assert_eq!(project.model.requests().len(), 1);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_stops_the_run_clearly_and_it_resumes() {
    for folder in ["runs", "../scratch"] {
        let project = Project::new(
            "native",
            except(|request| {
                let is_edited = request.starts(Role::Solver) && request.system.contains(RULE);
                is_edited.then(|| {
                    Reply::shell(format!(
                        "seq 400000 > output/log; seq 400000 > output/log2; {}",
                        script::solve(request)
                    ))
                })
            }),
        );
        let run = format!("\"$0\" {}", project.run_line("--jobs 1"));
        let steps = format!(
            "mkdir -p {folder} && mount -t tmpfs -o size=4m tmpfs {folder} || exit; {run}; echo first: $?; \
             mount -o remount,size=200m {folder} && {run} && \"$0\" judge"
        );
        let mut command = project.command("unshare");
        command.args([
            "--mount",
            "--map-root-user",
            "sh",
            "-c",
            &steps,
            env!("CARGO_BIN_EXE_harness2"),
        ]);
        Ran::from(command.output().unwrap())
            .ok()
            .says("is full\nhint: free some space")
            .says("first: 1")
            .says("100  books/a");
        assert_eq!(
            project.model.begun(Role::Solver),
            5,
            "only the rollout that did not fit is paid again"
        );
    }
}

#[test]
fn a_forced_export_replaces_only_harness_files() {
    let mut project = Project::new("native", standard);
    project.write("old/AGENTS.md", "Old.\n");
    project.write("old/scripts/stale.py", "pass\n");
    project.harness2("export --from old --to repo").ok();
    let others = [".git/HEAD", "src/main.c", "scripts/deploy.py", "README.md"];
    others.iter().for_each(|path| project.write(&format!("repo/{path}"), "mine"));

    project.set("HARNESS2_JOBS", "2").run("").ok();
    project.harness2("export --task books/a --to repo").exits(1).says("add --force");
    assert_eq!(project.read("repo/AGENTS.md"), "Old.\n");
    project.harness2("export --task books/a --to repo --force").ok();
    assert_has(&project.read("repo/AGENTS.md"), RULE);
    assert!(!project.path("repo/scripts/stale.py").exists());
    others.iter().for_each(|path| assert_eq!(project.read(format!("repo/{path}")), "mine"));
}

#[test]
fn a_dry_run_counts_what_the_real_one_does() {
    for k in 1..=3 {
        for mode in ["parallel", "sequential", "parallel,sequential"] {
            let (project, flags) =
                (Project::new("native", standard), format!("--k {k} --mode {mode}"));
            let plan = project.run(&format!("{flags} --dry-run --json")).ok().json();
            assert!(project.model.requests().is_empty() && !project.path("runs").exists());
            project.run(&flags).ok();
            let (rollouts, all) =
                (project.model.begun(Role::Solver), project.model.requests().len() / 2);
            assert_eq!(
                json!([plan["rollouts"], plan["improver_calls"]]),
                json!([rollouts, all - rollouts]),
                "{flags}"
            );
        }
    }
}

#[test]
fn the_decision_log_only_grows() {
    let project = Project::new("native", standard);
    project.run("").ok();
    let first = project.read(project.run_dir().join("decisions.jsonl"));
    project.add_task("books/b");
    project.run("").ok();
    let second = project.read(project.run_dir().join("decisions.jsonl"));
    assert!(second.starts_with(&first));
    let count = |kind: &str| {
        second
            .lines()
            .filter(|line| serde_json::from_str::<Value>(line).unwrap()["type"] == kind)
            .count()
    };
    assert_eq!(
        ["opened", "started", "finished", "selected", "learned"].map(count),
        [2, 16, 16, 2, 2]
    );
}

#[test]
fn a_record_from_a_newer_version_is_refused() {
    let project = Project::new("native", standard);
    project.run("").ok();
    let (config, summary) = (project.run_dir().join("config.json"), project.summary(TASK));
    fs::write(
        &config,
        project.read(&config).replace("\"format_version\": 1", "\"format_version\": 99"),
    )
    .unwrap();
    project.run("").exits(1).says("needs a newer harness2");
    assert_eq!(project.summary(TASK), summary);
}
