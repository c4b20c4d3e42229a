//! Stored work is reused only under the conditions that made it.

use crate::support::faults::*;
use crate::support::*;

fn paid(project: &Project, line: &str) -> usize {
    project.model.take();
    project.harness2(line).ok();
    project.model.begun(Role::Solver)
}

#[test]
fn each_condition_makes_other_rollouts_and_the_old_ones_stay() {
    let mut project = two_harnesses(1, healthy());
    project.write("data/a", "");
    project.set("LEVEL", "1").set("SERVICE_TOKEN", "first");
    let line = format!("{EVAL} --pass-env LEVEL,SERVICE_TOKEN");
    assert_eq!(paid(&project, &line), 2);
    for flags in [
        "--deadline 99",
        "--allow-read data",
        "--allow-write data",
        "--network model",
        "--no-sandbox",
    ] {
        assert_eq!(paid(&project, &format!("{line} {flags}")), 2, "{flags}");
    }
    for (name, value, usual) in [
        ("HARNESS2_MAX_CALLS", "9", ""),
        ("MOCK_OUTPUT_TOKENS", "999", ""),
        ("HARNESS2_SOLVER_EFFORT", "low", ""),
        ("LEVEL", "2", "1"),
    ] {
        assert_eq!(paid(project.set(name, value), &line), 2, "{name}");
        project.set(name, usual);
    }
    project.set("SERVICE_TOKEN", "second");
    assert_eq!(paid(&project, &format!("{line} --jobs 1 --max-tokens 9M --max-retries 0")), 0);
}

#[test]
fn a_new_version_of_the_users_agent_is_run_anew_wherever_it_lies() {
    let mut project = Project::new("cmd", standard);
    project.write("../agent.py", project.read("agent.py"));
    project.set("HARNESS2_CMD", "python3 ../agent.py").set("HARNESS2_IMPROVER_CHANNEL", "native");
    project.run("").ok();
    project.write("../agent.py", project.read("agent.py") + "\n# Changed.\n");
    project.run("").ok().says("runs again: the agent");
}

#[test]
fn a_finished_task_runs_again_and_the_dry_run_says_so() {
    let project = Project::new("native", standard);
    project.run("--deadline 99").ok();
    let left = |flags| project.run(&format!("--dry-run --json {flags}")).ok().stdout;
    assert_ne!(left("--deadline 99"), left(""));
    project.run("").ok().says("runs again: the deadline has changed");
    assert_eq!(project.model.begun(Role::Solver), 8);
    assert_eq!(paid(&project, &project.run_line("--deadline 99")), 0);
}

#[test]
fn a_survey_is_made_anew_after_a_change_of_the_conditions_or_a_check() {
    let project = two_harnesses(
        2,
        solver(|_| Reply::shell(format!("cat ../../../../work/data/a && {RIGHT}"))),
    );
    project.write("data/a", "");
    assert_ne!(project.harness2("improve --json").ok().json()["cause"], "no_room");
    assert_eq!(
        project.harness2("improve --json --allow-read data").ok().json()["cause"],
        "no_room"
    );

    assert_ne!(project.harness2("improve --json").ok().json()["cause"], "no_room");
    project.model.switch_to(solver(|_| Reply::shell(WRONG)));
    assert_ne!(project.harness2("improve --json --deadline 99").ok().json()["cause"], "no_room");
    (0..2)
        .for_each(|number| project.write(&format!("custom_tasks/books/{number}/check.py"), "pass"));
    assert_eq!(project.harness2("improve --json --deadline 99").ok().json()["cause"], "no_room");
}

#[test]
fn a_checks_time_limit_is_part_of_it() {
    let project = two_harnesses(1, healthy());
    std::fs::remove_file(project.path("custom_tasks/books/0/check.py")).unwrap();
    for (timeout, score) in [(1, 0.0), (60, 1.0)] {
        project.write(
            "custom_tasks/task.toml",
            format!("check = 'test -f total.txt && sleep 2'\ntimeout = {timeout}"),
        );
        assert_eq!(scores(&project.harness2(EVAL).ok().json()), [score; 2]);
    }
}

#[test]
fn a_plans_step_is_not_held_to_what_it_did_under_a_shorter_deadline() {
    let project = Project::empty("native", |request| match request.is_first() {
        true => Reply::shell("sleep 5; touch made"),
        false => Reply::say("Done."),
    });
    project.write("plan.yaml", "steps:\n  - id: a\n    task: Make it.\n");
    project.harness2("work plan.yaml --deadline 3 --max-retries 0").exits(2);
    project.harness2("work plan.yaml --max-retries 0").ok();
    assert!(project.path("made").exists());
}
