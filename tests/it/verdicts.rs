//! What a verdict allows for, how it is kept, and what is said where there is none.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use crate::support::faults::*;
use crate::support::project::Ran;
use crate::support::script::{except, picks};
use crate::support::*;

fn ours_wins(request: &Request) -> Reply {
    Reply::shell(if is_ours(request) { RIGHT } else { WRONG })
}

/// The usual script, with a selector that knows the right total, except where `special` has a reply.
fn improving(
    tasks: usize,
    special: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> Project {
    two_harnesses(tasks, except(move |request| special(request).or_else(|| picks("12", request))))
}

fn stored_verdicts(project: &Project) -> Vec<Value> {
    let files = files_under(&project.path("runs"))
        .into_iter()
        .filter(|file| file.ends_with("verdict.json"));
    files.map(|file| project.json(file)["verdict"].clone()).collect()
}

#[test]
fn tasks_that_only_one_arm_finished_count_against_either_claim() {
    let project = two_harnesses(
        8,
        solver(|request| match is_ours(request) && number(request) < 2 {
            true => Reply::error(500, "the server fell over"),
            false => ours_wins(request),
        }),
    );
    let ran = project
        .harness2("eval --harness ours --against theirs")
        .exits(2)
        .says("unclear: 0.00 -> 100.00 on 6");
    let ran =
        ran.says("only one arm could finish 2 tasks").says("The harness could not finish 2 tasks");
    ran.says("the server fell over (1 attempt) (`books/0`, `books/1`)");
    let capped = project.harness2(&format!("{EVAL} --max-tokens 1")).exits(3).json();
    assert_eq!(json!([capped["verdict"], capped["one_arm_only"]]), json!(["unclear", 2]));
    project.model.switch_to(solver(ours_wins));
    let verdict = project.harness2(EVAL).ok().json();
    assert_eq!(
        json!([verdict["verdict"], verdict["one_arm_only"], verdict["earlier_looks"]]),
        json!(["better", 0, []])
    );
    assert_eq!(stored_verdicts(&project), ["unclear"; 2]);
}

#[test]
fn a_report_counts_an_answer_that_a_fault_kept_away_as_a_loss() {
    let project = two_harnesses(
        7,
        except(|request| {
            let is_hit = request.role == Role::Solver
                && number(request) == 6
                && request.system.contains(RULE);
            is_hit.then(|| Reply::error(500, "the server fell over"))
        }),
    );
    project.run("--window 7").exits(2);
    ["judge", "judge --bases"].iter().for_each(|line| drop(project.harness2(line)));
    project
        .harness2("report")
        .ok()
        .says("unclear: 0.00 -> 100.00 on 6")
        .says("only one arm could finish 1 task");
}

#[test]
fn a_later_look_at_the_same_tasks_says_so_and_needs_more() {
    let project = two_harnesses(6, solver(ours_wins));
    let first = project.harness2(EVAL).ok().json();
    assert_eq!(first["verdict"], "better");
    std::fs::rename(project.path("custom_tasks/books"), project.path("custom_tasks/moved"))
        .unwrap();
    project.write("other/AGENTS.md", project.read("ours/AGENTS.md") + " Take care.");
    let second = project
        .harness2("eval --harness other --against theirs")
        .ok()
        .says("unclear: 0.00 -> 100.00");
    second
        .says("held-out tasks have been used before, for 1 other verdict")
        .says("needs p < 0.0250");
    std::fs::rename(project.path("custom_tasks/moved"), project.path("custom_tasks/books"))
        .unwrap();
    assert_eq!(project.harness2(EVAL).ok().json(), first, "repeating a command is no new look");
    assert!(stored_verdicts(&project).is_empty(), "an unchanged verdict stays in its place");
}

#[test]
fn a_second_improve_keeps_the_first_ones_verdict_with_its_words_and_page() {
    let mut project = improving(7, |_| None);
    project.harness2("improve --to first").ok();
    project.set("HARNESS2_CUSTOM_SEED", "first").harness2("improve").ok().says("leaves no room");
    assert_eq!(stored_verdicts(&project), ["better", "unclear"]);
    let earlier = "runs/custom/adapt/custom-native-agg1+improve-guarded/_earlier/1/verdict";
    assert_has(&project.read(format!("{earlier}.md")), "did better than");
    assert!(project.path(format!("{earlier}.html")).exists());
}

#[test]
fn commands_that_run_at_once_each_reach_their_end_and_share_what_they_can() {
    let together = Arc::new(Barrier::new(3));
    let project = improving(3, move |request| {
        (request.number <= 3).then(|| together.wait());
        None
    });
    let lines = [
        "improve",
        "improve --variant second",
        "eval --harness ours",
        "eval --harness theirs",
        "eval --harness theirs --repeats 2",
    ];
    let children =
        lines.map(|line| project.prepare(&format!("{line} --jobs 1 --json")).spawn().unwrap());
    for child in children {
        assert!(Ran::of(child).ok().json()["tasks"].as_u64().unwrap() >= 2);
    }
    let jobs =
        files_under(&project.path("runs")).into_iter().filter(|file| file.ends_with("result.json"));
    assert_eq!(
        jobs.filter(|file| project.json(file)["kind"] == "rollout").count(),
        project.model.begun(Role::Solver)
    );
}

#[test]
fn the_true_reason_is_given_when_no_harness_comes_of_it() {
    let editors = |command: &'static str| {
        move |request: &Request| {
            (request.is_editor() && request.is_first()).then(|| Reply::shell(command))
        }
    };
    let leak = "echo 'The total is 12.' >> context/harness/AGENTS.md";
    for (project, cause, words) in [
        (improving(2, editors(leak)), "leak_guard", "the leak guard stopped the edit"),
        (improving(2, editors("touch context/harness/stray.exe")), "invalid_edit", "stray.exe"),
        (improving(2, editors("true")), "no_edit", "proposed no edit"),
        (
            improving(2, editors("echo 'Be kind.' >> context/harness/AGENTS.md")),
            "no_gain",
            "no edit beat the base",
        ),
    ] {
        let verdict = project.harness2("improve --json").ok().json();
        assert_eq!(verdict["cause"], cause, "{verdict}");
        assert_has(verdict["stopped"].as_str().unwrap(), words);
    }
}

#[test]
fn tasks_that_faults_left_unrefined_give_status_2_and_are_tried_again() {
    let project = improving(8, |request| {
        request.is_editor().then(|| Reply::error(500, "the server fell over"))
    });
    let verdict = project.harness2("improve --json").exits(2).json();
    assert_eq!(
        json!([verdict["cause"], verdict["unrefined"].as_array().unwrap().len()]),
        json!(["faults", 2])
    );

    let hit: usize = verdict["unrefined"][0][0].as_str().unwrap()[6..].parse().unwrap();
    project.model.switch_to(except(move |request| {
        match request.role == Role::Solver && number(request) == hit {
            true => Some(Reply::error(500, "the server fell over")),
            false => picks("12", request),
        }
    }));
    project
        .harness2("improve")
        .exits(2)
        .says("did better")
        .says("Faults kept 1 task from being learned from");
    project.model.switch_to(except(|request| picks("12", request)));
    assert_eq!(project.harness2("improve --to best --json").ok().json()["verdict"], "better");
    assert_eq!(project.json("best/harness2.json")["tasks"].as_object().unwrap().len(), 2);
}

#[test]
fn two_identical_arms_are_not_run() {
    let project = two_harnesses(2, healthy());
    project.write("theirs/AGENTS.md", format!("\u{feff}{}", project.read("ours/AGENTS.md")));
    let verdict = project.harness2(EVAL).ok().json();
    assert_eq!(json!([verdict["verdict"], verdict["cause"]]), json!(["unclear", "identical"]));
    assert!(project.model.requests().is_empty());
}
