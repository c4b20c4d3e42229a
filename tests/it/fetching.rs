//! `setup` for JobBench and LAB, against a local server and a local git repository.

use std::fs;

use serde_json::json;

use crate::support::hub::Hub;
use crate::support::project::Ran;
use crate::support::public::criterion;
use crate::support::*;

const BOOK: &str = "tools/jb/dataset/main/clerks/task1/task_folder/big #1.xlsx";

/// One whose Python environment is installed already.
fn project(bench: &str) -> Project {
    let mut project = Project::on(bench, "native", standard);
    project.set(&format!("HARNESS2_{}_DIR", bench.to_uppercase()), "");
    project.set("HARNESS2_DEPENDENCIES_DIR", "tools");
    fs::create_dir(project.path("tools")).unwrap();
    std::os::unix::fs::symlink(tool("task-python"), project.path("tools/task-python")).unwrap();
    project
}

fn jobbench() -> Hub {
    let tasks = ["clerks/task1", "nurses/task1", "nurses/task2"].into_iter().flat_map(|id| {
        [
            ("RUBRICS.json", r#"{"rubrics": [{"rubric": "Good?", "weight": 1}]}"#),
            ("task_card.md", "The answer."),
            ("task_folder/TASK_INSTRUCTIONS.txt", "Do it."),
        ]
        .map(|(name, text)| (format!("dataset/{id}/{name}"), text.into()))
    });
    let book = (
        "dataset/clerks/task1/task_folder/big #1.xlsx".to_owned(),
        (0..50_000).map(|at| at as u8).collect(),
    );
    Hub::serve(tasks.chain([book]).collect())
}

#[test]
#[ignore = "needs the tasks' Python environment"]
fn jobbench_is_fetched_by_domain_resumed_and_verified() {
    let (project, hub) = (project("jb"), jobbench());
    let setup = |flags: &str| {
        project.harness2(&format!("setup jb --substrate native --mirror {} {flags}", hub.url))
    };
    setup("--dry-run").ok().says("Fetching JobBench/job-bench at d43a66575635");
    assert!(!project.path("tools/jb").exists());
    setup("--only-domains cooks").exits(1).says("the domains are clerks, nurses");
    hub.state.lock().unwrap().is_busy = true;
    setup("--only-domains Nurses").ok().says("asks for a pause of 1 s").says("Ready, with 2 tasks");
    assert_eq!(hub.downloads().len(), 4);

    hub.state.lock().unwrap().breaks_at = Some(20_000);
    setup("").exits(1).says("it goes on where it stopped");
    project
        .run("--dry-run")
        .ok()
        .says("`clerks` is skipped, as its download did not finish")
        .says("2 tasks");
    hub.state.lock().unwrap().breaks_at = None;
    hub.downloads();
    setup("").ok().says("Ready, with 3 tasks");
    assert_eq!(hub.downloads(), [("big #1.xlsx".to_owned(), 20_000)]);
    let whole = fs::read(project.path(BOOK)).unwrap();
    assert_eq!(whole.len(), 50_000);

    project.write(BOOK, [0; 50_000]);
    hub.state.lock().unwrap().garbles = true;
    setup("").exits(1).says("does not match its checksum");
    hub.state.lock().unwrap().garbles = false;
    setup("").ok();
    assert_eq!(fs::read(project.path(BOOK)).unwrap(), whole);
    setup(&format!("--revision {}", "a".repeat(40))).exits(1).says("holds revision d43a");
    project.harness2("check --bench jb --substrate native").ok().says("3 tasks");
}

#[test]
fn a_listed_path_cannot_lead_out_of_the_data_folder() {
    let hub = Hub::serve(
        [("dataset/a/task1/task_folder/../../../../x".to_owned(), b"x".to_vec())].into(),
    );
    let project = Project::empty("native", standard);
    project.harness2(&format!("setup jb --mirror {}", hub.url)).exits(1).says("no safe path");
    assert!(hub.downloads().is_empty());
}

#[test]
#[ignore = "needs git and the tasks' Python environment"]
fn lab_is_fetched_by_area_with_nothing_else_of_the_repository() {
    let project = project("lab");
    let task =
        json!({"title": "t", "instructions": "i", "criteria": [criterion(1, true)]}).to_string();
    for id in ["tax/a", "tax/b [1]", "trusts/c", "tax/deep/scenario-01"] {
        project.write(&format!("host/harveyai/harvey-labs/tasks/{id}/task.json"), &task);
        project.write(
            &format!("host/harveyai/harvey-labs/tasks/{id}/documents/Q & A.txt"),
            format!("of {id}\n"),
        );
    }
    let git = |dir: &str, line: &str| {
        Ran::from(
            project.command("sh").args(["-c", &format!("cd {dir} && {line}")]).output().unwrap(),
        )
        .ok()
        .stdout
    };
    let commit = "git add . && git -c user.name=a -c user.email=a@example.org commit -qm tasks";
    let revision = git(
        "host/harveyai/harvey-labs",
        &format!(
            "git init -q && git config uploadpack.allowFilter true && git config uploadpack.allowAnySHA1InWant true && \
             {commit} && git rev-parse HEAD && git rm -qr tasks/trusts && {commit}"
        ),
    );
    let setup = |flags: &str| {
        project.harness2(&format!(
            "setup lab --substrate native --mirror file://{} {flags}",
            project.path("host").display()
        ))
    };
    setup("").exits(1).says("`git fetch` failed");
    let setup = |flags: &str| setup(&format!("--revision {revision} {flags}"));
    let documents_held =
        || git("tools/lab", "git cat-file --batch-all-objects --batch | grep -a '^of ' | sort");

    setup("--only-domains tax").ok().says("[1/1] tax: 2 tasks").says("Ready, with 2 tasks");
    assert_eq!(documents_held(), "of tax/a\nof tax/b [1]\n");
    project.write("tools/lab/tasks/tax/a/documents/Q & A.txt", "changed");
    project.write("tools/lab/.git/index.lock", "");
    setup("").ok().says("Ready, with 3 tasks");
    assert_eq!(documents_held(), "of tax/a\nof tax/b [1]\nof trusts/c\n");
    assert_eq!(project.read("tools/lab/tasks/tax/a/documents/Q & A.txt"), "of tax/a\n");
}

#[test]
fn the_users_own_tasks_get_the_python_environment_only_if_they_ask() {
    let project = Project::new("native", standard);
    project.harness2("setup custom").ok().says("add --python");
    project
        .harness2("setup custom --python --dry-run")
        .ok()
        .says("-m pip install")
        .says("python-docx");
    project.harness2("setup custom --only-domains a").exits(2).says("no tasks to fetch");
}
