//! A check that cannot do its job leaves its task ungraded, and a solution shows whether it can.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::repositories::{MEND, in_repository, shell};
use crate::support::faults::*;
use crate::support::*;

const CHECK: &str = "custom_tasks/books/0/check.py";

fn score(project: &Project, task: &str) -> Value {
    project.harness2(&format!("rollout --task {task} --json")).json()["score"].clone()
}

#[test]
fn a_check_that_lacks_a_part_of_its_own_gives_no_zero() {
    let project = two_harnesses(1, healthy());
    for (check, expected) in [
        ("import os; open(os.path.dirname(__file__) + '/answers.csv')", json!(null)),
        (
            "import subprocess, sys; sys.exit(subprocess.call([sys.executable, 'test_total.py']))",
            json!(null),
        ),
        ("import subprocess; subprocess.run(['no_such_linter'])", json!(null)),
        ("bytearray(1 << 60)", json!(null)),
        ("open('north.csv')", json!(0.0)),
    ] {
        project.write(CHECK, check);
        assert_eq!(score(&project, "books/0"), expected, "{check}");
    }
}

#[test]
fn a_check_whose_service_is_down_is_run_again_for_free() {
    let project = two_harnesses(1, healthy());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    project.write(
        CHECK,
        format!("import socket; socket.create_connection(('127.0.0.1', {}))", address.port()),
    );
    let eval = format!("{EVAL} --allow-host {address}");
    project.harness2(&eval).exits(1).says("could not reach a service");
    let _service = TcpListener::bind(address).unwrap();
    project.model.take();
    assert_eq!(scores(&project.harness2(&eval).ok().json()), [1.0; 2]);
    assert!(project.model.take().is_empty());
}

#[test]
fn a_server_that_the_agent_was_to_write_is_no_service_of_the_check() {
    let project = two_harnesses(1, healthy());
    project.write("custom_tasks/books/0/TASK.md", "Write a server, as output/app.py.");
    project.write(CHECK, "import socket, subprocess\nsocket.create_connection(('127.0.0.1', 1))");
    assert_eq!(score(&project, "books/0"), 0.0);
}

#[test]
fn a_test_file_that_the_agent_deleted_fails_it_and_a_misspelt_one_does_not() {
    let project = in_repository("native", "", |_| "rm tests/test_sums.py".to_owned());
    std::fs::remove_dir_all(project.path("custom_tasks/refunds/hidden")).unwrap();
    assert_eq!(score(&project, "refunds"), 0.0);
    project.write(
        "custom_tasks/refunds/task.toml",
        "check = 'python3 -m unittest tests/test_smus.py'",
    );
    assert_eq!(score(&project, "refunds"), Value::Null);
    project.harness2("check").exits(1).says("names a file that is not there");
}

#[test]
fn a_solution_proves_a_check_and_no_agent_sees_it() {
    let project = two_harnesses(
        1,
        solver(|_| Reply::shell(format!("grep -rs SECRET-NOTE . ../../../../work; {WRONG}"))),
    );
    project.write("custom_tasks/books/0/Solution/total.txt", "12\n");
    project.write("custom_tasks/books/0/Solution/note.txt", "SECRET-NOTE was here");
    assert_eq!(project.harness2("check --json").ok().json()["proved"], 1);
    project.run("").ok();
    assert!(
        project
            .model
            .requests()
            .iter()
            .all(|request| !request.body.to_string().contains("was here"))
    );
    assert_eq!(score(&project, "books/0"), 0.0);

    project.write(CHECK, "import sys; sys.exit(open('total.txt').read() != '21')");
    project.harness2("check").exits(1).says("fails with its solution");
    assert_eq!(score(&project, "books/0"), Value::Null);
    project.write(CHECK, "pass");
    project.harness2("check").exits(1).says("passes without its solution too");
}

#[test]
fn a_repositorys_solution_is_a_diff_however_it_was_saved_or_a_folder() {
    let project = in_repository("native", "", |_| MEND.to_owned());
    let diff = shell(&project, "git -C repo diff broken cured");
    for saved in [
        diff.clone(),
        format!("\u{feff}{}\r\n", diff.replace('\n', "\r\n")),
        diff.trim_end().to_owned(),
    ] {
        project.write("custom_tasks/refunds/solution.diff", saved);
        project
            .harness2("check")
            .ok()
            .says("passes with the solution, and fails without, in 1 task");
    }
    project.write("custom_tasks/refunds/solution.diff", diff.replace("def total", "def other"));
    project.harness2("check").exits(1).says("patch does not apply");
    project.write("custom_tasks/refunds/solution/sums.py", "total = sum\n");
    project.harness2("check").exits(1).says("has both");
    std::fs::remove_file(project.path("custom_tasks/refunds/solution.diff")).unwrap();
    assert_eq!(project.harness2("check --json").ok().json()["proved"], 1);
}
