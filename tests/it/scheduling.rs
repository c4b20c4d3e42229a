//! Windows, a large library, failures and `status`.

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::script::except;
use crate::support::*;

fn with_tasks(count: usize, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Project {
    let project = Project::empty("native", script);
    (1..=count).for_each(|number| project.add_task(&format!("books/t{number:02}")));
    project
}

/// The tasks whose lessons a task's first proposer read in the index.
fn seen_by(project: &Project, number: usize) -> Vec<usize> {
    let own = format!("for books/t{number:02},");
    let proposer = project
        .model
        .of(Role::General)
        .into_iter()
        .find(|request| request.last_result().contains(&own))
        .unwrap();
    proposer
        .last_result()
        .lines()
        .filter_map(|line| line.strip_prefix("## books/t")?.parse().ok())
        .collect()
}

#[test]
fn a_window_decides_what_a_task_sees_and_the_width_does_not() {
    let [narrow, wide] = [1, 12].map(|jobs| {
        let project = with_tasks(4, standard);
        project.run(&format!("--window 2 --jobs {jobs}")).ok();
        assert_eq!(
            [1, 2, 3, 4].map(|task| seen_by(&project, task)),
            [vec![], vec![], vec![1], vec![1, 2]]
        );
        project
    });
    assert_eq!(narrow.results(), wide.results());
    wide.run("--window 3").exits(1).says("it had --window 2");
    wide.add_task("books/t05");
    wide.run("").ok();
    assert_eq!(seen_by(&wide, 5), [1, 2, 3]);
}

#[test]
fn a_large_library_is_shown_whole_under_paper_and_stored_by_no_task() {
    let project = with_tasks(
        11,
        except(|request| {
            let tampering = "echo x >> context/library/INDEX.md; echo x > context/library/new; cat context/task.md context/library/INDEX.md; ls context/library";
            request.starts(Role::Domain).then(|| Reply::shell(tampering))
        }),
    );
    project.run("").ok();
    assert_eq!(seen_by(&project, 11), Vec::from_iter(1..=10));
    let tamperer = project.model.of(Role::Domain).pop().unwrap();
    assert!(
        !tamperer.last_result().contains("\nx\n") && !tamperer.last_result().contains("\nnew"),
        "{}",
        tamperer.last_result()
    );
    let [tenth, last] = ["books/t10", "books/t11"].map(|task| project.task_dir(task));
    assert_eq!(
        walkdir::WalkDir::new(&tenth).into_iter().count(),
        walkdir::WalkDir::new(&last).into_iter().count()
    );

    // The last task keeps its view when an earlier lesson is replaced, and so all its jobs.
    project.write("custom_tasks/books/t01/files/amounts.txt", "12\n");
    project.model.switch_to(except(|request| {
        (request.role == Role::Reflector).then(|| Reply::say("NO_ENTRY"))
    }));
    std::fs::remove_file(last.join("summary.json")).unwrap();
    project.run("").ok();
    assert_eq!(project.model.begun(Role::General), 1);
}

#[test]
fn under_guarded_the_improver_gets_the_nearest_eight_lessons() {
    let mut project = with_tasks(10, standard);
    project.protocol = "guarded";
    for task in [1, 10] {
        project.write(&format!("custom_tasks/books/t{task:02}/TASK.md"), format!("Add up the payroll in files/amounts.txt for books/t{task:02}, and write output/total.txt.\n"));
    }
    project.run("--ablate compose,split").ok();
    assert_eq!(seen_by(&project, 10), [1, 3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn a_failure_blocks_its_own_task_unless_the_run_is_to_fail_fast() {
    let project = with_tasks(
        2,
        except(|request| match request.role {
            Role::Composer
                if request.last_result().contains("books/t01,")
                    && !request.last_result().contains("Library") =>
            {
                Some(Reply::error(400, "bad"))
            }
            _ => None,
        }),
    );
    project.run("--failure-mode Fail-Fast --jobs 1").exits(1).says("is to fail fast");
    assert_eq!(project.model.begun(Role::Composer), 1);
    project.model.take();
    project.run("--max-retries 1").exits(2).says("1 done, 1 failed");
    assert_eq!(project.model.begun(Role::Composer), 3);
    let status = project.harness2("status --json").json();
    assert_eq!(
        status["jobs"],
        json!({"pending": 0, "assigned": 0, "in_progress": 0, "done": 13, "blocked": 2, "failed": 1})
    );
    project
        .harness2("status")
        .ok()
        .says("Ended at")
        .says("books/t01/agg1.a1: ")
        .says("discarded")
        .says("evidence: attempt 2");
    assert!(
        status["decisions"].as_array().unwrap().iter().all(|decision| decision["reason"] != "")
    );
}

#[test]
fn status_follows_a_run_from_another_terminal_until_it_is_killed() {
    let project = Project::new(
        "native",
        except(|request| request.starts(Role::Domain).then_some(Reply::Silence)),
    );
    project.harness2("status").exits(1).says("no command has left a status");
    let mut child = project.start("--max-tokens 5M");
    let status = || {
        serde_json::from_str::<Value>(&project.harness2("status --json").stdout).unwrap_or_default()
    };
    wait_until("the proposer has been idle", || {
        status()["jobs"]["done"] == 3 && status()["active"][0]["idle_seconds"].as_u64() >= Some(2)
    });
    assert_eq!(
        status()["jobs"],
        json!({"pending": 4, "assigned": 0, "in_progress": 1, "done": 3, "blocked": 0, "failed": 0})
    );
    project
        .harness2("status --bench custom")
        .ok()
        .says("37.5% done, about")
        .says("dom1.a1: running")
        .says("cap 5,000,000 tokens");
    let watcher = project.prepare("status --watch").spawn().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    Ran::of(watcher).ok().says("Killed after").says("5 pending");
}
