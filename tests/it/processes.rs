//! Child processes, and what they may leave behind.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::project::{Ran, TASK};
use crate::support::script::{base_runs, except};
use crate::support::*;

on_each_substrate!(
    no_child_inherits_our_open_stdin,
    any_brief_arrives_intact,
    no_descendant_outlives_a_deadline,
    no_descendant_outlives_ctrl_c,
    no_descendant_outlives_kill_9,
    hostile_deliverables_are_refused_by_name,
);

fn no_child_inherits_our_open_stdin(substrate: &str) {
    let project = Project::new(substrate, base_runs("cat; SOLVE"));
    let mut child =
        project.prepare(&project.run_line("--deadline 60")).stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    Ran::of(child).ok();
    assert_eq!(project.result("base1")["outcome"], "finished");
}

fn any_brief_arrives_intact(substrate: &str) {
    for brief in
        ["--help me".to_owned(), "@/etc/passwd".to_owned(), "- naïve $(line)\n".repeat(13_000)]
    {
        let project = Project::new(substrate, base_runs("cp task_folder/TASK.md output/"));
        project.write("custom_tasks/books/a/TASK.md", &brief);
        project.run("").ok();
        assert!(project.read(project.job("base1").join("output/TASK.md")) == brief);
        let prompt = project.model.of(Role::Solver).remove(0).prompt;
        assert_eq!(prompt.ends_with(&brief), brief.len() < 200_000);
    }
}

#[test]
fn a_child_that_holds_the_agents_output_is_ended_and_the_result_stands() {
    let sleeper = Sleeper::new();
    let command = format!("{} > /proc/$PPID/fd/1 && SOLVE", sleeper.command());
    let project = Project::new("native", base_runs(&command));
    project.run("--deadline 60").ok();
    let result = project.result("base1");
    assert_eq!(
        json!([result["outcome"], result["deliverables"]]),
        json!(["finished", ["total.txt"]])
    );
    assert!(!sleeper.is_alive());
}

#[test]
#[ignore = "needs Pi"]
fn an_agent_that_lingers_after_its_last_event_is_ended_and_the_result_stands() {
    let mut project = Project::new("pi", standard);
    let timer = "export default function (pi) { setInterval(() => {}, 1000); }";
    project.seed(&[("AGENTS.md", "Work.\n"), (".pi/extensions/timer.ts", timer)]);
    project.run("--deadline 60").ok();
    assert_eq!(project.result("base1")["outcome"], "finished");
    assert_eq!(project.scores(), [1.0]);
}

/// Starts a run and waits until its first rollout has left a process behind and hangs.
fn hanging(substrate: &str, flags: &str) -> (Project, std::process::Child, Sleeper) {
    let sleeper = Sleeper::new();
    let project = Project::new(substrate, base_runs(&format!("{}; sleep 600", sleeper.command())));
    let child = project.start(flags);
    wait_until("the sleeper starts", || sleeper.is_alive());
    (project, child, sleeper)
}

fn no_descendant_outlives_a_deadline(substrate: &str) {
    let deadline = if substrate == "native" { 4 } else { 12 };
    let (project, child, sleeper) = hanging(substrate, &format!("--deadline {deadline}"));
    Ran::of(child).ok();
    assert!(!sleeper.is_alive());
    assert_eq!(project.result("base1")["outcome"], "timed-out");
}

fn no_descendant_outlives_ctrl_c(substrate: &str) {
    let (project, child, sleeper) = hanging(substrate, "--jobs 2");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Ran::of(child)
        .exits(130)
        .says(&format!("To resume, run:\n  harness2 {}", project.run_line("--jobs 2")));
    assert!(!sleeper.is_alive());
    assert_eq!((project.jobs().len(), project.model.requests().len()), (0, 1));
    assert!(files_under(&project.path("../scratch")).is_empty());
}

fn no_descendant_outlives_kill_9(substrate: &str) {
    let (project, mut child, sleeper) = hanging(substrate, "");
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the sleeper is gone", || !sleeper.is_alive());
    assert_eq!((project.jobs().len(), project.model.requests().len()), (0, 1));
}

#[test]
fn a_flood_of_output_is_cut_short_and_recorded_as_killed() {
    let project =
        Project::new("native", base_runs("SOLVE; head -c 500M /dev/zero > /proc/$PPID/fd/1"));
    project.run("").ok();
    let result = project.result("base1");
    assert_eq!(
        json!([result["outcome"], result["detail"]]),
        json!(["killed", "was killed for printing more than 64 MB"])
    );
    let sizes =
        files_under(&project.path("runs")).into_iter().map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 70 << 20);
}

#[test]
fn death_by_signal_in_mid_line_is_tried_again_and_then_recorded_as_killed() {
    let dying = "SOLVE; printf '{\"type\":\"st' > /proc/$PPID/fd/1; kill -9 $PPID";
    let project = Project::new("native", base_runs(dying));
    project.run("").ok().says("trying again");
    let result = project.result("base1");
    assert_eq!(
        json!([result["outcome"], result["detail"]]),
        json!(["killed", "was killed by signal 9"])
    );
    assert_eq!(result["tool_calls"], 1);

    let once = Project::new(
        "native",
        except(|request| (request.number == 1).then(|| Reply::shell("kill -9 $PPID"))),
    );
    once.run("").ok();
    assert_eq!(once.result("base1")["outcome"], "finished");
}

fn hostile_deliverables_are_refused_by_name(substrate: &str) {
    let project = Project::new(substrate, standard);
    project.write("secret.txt", "TOP-SECRET");
    project.model.switch_to(base_runs(&format!(
        "SOLVE; cd output; ln -s {} link; ln -s / root; mkfifo pipe; truncate -s 10G sparse",
        project.path("secret.txt").display()
    )));
    project.run("").ok();
    let result = project.result("base1");
    assert_eq!(result["deliverables"], json!(["total.txt"]));
    assert_eq!(
        result["refused"],
        json!([
            "link: a link that does not lead to a file in the workspace",
            "pipe: not an ordinary file",
            "root: a link that does not lead to a file in the workspace",
            "sparse: larger than 100 MB",
        ])
    );
    assert_has(
        &project.read(project.task_dir(TASK).join("context/inv1/deliverables/base1/INDEX.md")),
        "`pipe: not an",
    );
    for file in files_under(&project.path("runs")) {
        assert_lacks(&project.read(file), "TOP-SECRET");
    }
}
