//! The loop from end to end: what each role is shown, and what becomes of its work.

use std::process::Command;

use serde_json::json;

use crate::support::project::{KEY, Ran, TASK};
use crate::support::script::{LESSON, base_runs, except};
use crate::support::*;

on_each_substrate!(
    an_edit_reaches_the_next_rollout_and_mends_the_answer,
    a_lesson_reaches_the_next_task_of_its_domain_only,
    an_exported_harness_seeds_a_new_run,
    the_improver_can_be_the_same_program,
    odd_names_work,
);

fn an_edit_reaches_the_next_rollout_and_mends_the_answer(substrate: &str) {
    let project = Project::new(substrate, standard);
    project.run("").ok().says("books/a (agg1: refined, lesson kept)");
    let solver = project.model.of(Role::Solver);
    let starts = solver.iter().filter(|request| request.is_first());
    assert_eq!(
        starts.map(|start| start.system.contains(RULE)).collect::<Vec<_>>(),
        [false, true, true, true]
    );

    project.harness2("judge --bases").ok().says("0  books/a (base1): total 15");
    project.harness2("judge").ok().says("100  books/a (agg1): total 12");
    project.harness2("report").ok().says("0.00 -> 100.00 on 1 shared task; 1 win");

    project.model.take();
    project.run("").ok().says("skipped books/a");
    assert!(project.model.requests().is_empty());
    for file in files_under(&project.path("runs")) {
        assert_lacks(&project.read(file), KEY);
    }
}

fn a_lesson_reaches_the_next_task_of_its_domain_only(substrate: &str) {
    let project = Project::new(substrate, standard);
    ["books/b", "tax/c"].iter().for_each(|id| project.add_task(id));
    project.run("").ok();
    let editors: Vec<_> = project.model.take().into_iter().filter(Request::is_editor).collect();
    for (task, has_lesson) in [("books/a", false), ("books/b", true), ("tax/c", false)] {
        let seen: Vec<_> = editors
            .iter()
            .filter(|request| request.last_result().contains(&format!("for {task},")))
            .map(|request| {
                (request.last_result().contains(LESSON), request.prompt.contains("`library/`"))
            })
            .collect();
        assert_eq!(seen, [(has_lesson, has_lesson); 3], "{task}");
    }
}

fn an_exported_harness_seeds_a_new_run(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    project.run("").ok();
    project.harness2("export --task books/a --to 'my harness'").ok().says("HARNESS2_CUSTOM_SEED='");
    assert_eq!(project.json("my harness/harness2.json")["substrate"], substrate);

    project.set("HARNESS2_CUSTOM_SEED", "my harness").set("HARNESS2_RUNS_DIR", "second");
    project.run("").ok().says("no edit proposed");
    project.harness2("judge --bases").ok().says("100  books/a (base1)");
}

fn the_improver_can_be_the_same_program(substrate: &str) {
    let mut project = Project::new(substrate, standard);
    project.set("HARNESS2_IMPROVER_CHANNEL", substrate).set("HARNESS2_IMPROVER_MODEL", "mock/wise");
    project.run("").ok().says("refined, lesson kept");
    assert_eq!(project.result("inv1.a1")["runner"], substrate);
    for request in project.model.requests() {
        assert_eq!(request.body["model"], if request.role == Role::Solver { "m" } else { "wise" });
    }
}

fn odd_names_work(substrate: &str) {
    let project = Project::empty(substrate, standard);
    let long = format!("{}/{}", "área ".repeat(41), "é".repeat(127));
    for id in ["Büro & Co/-rf $(it's) \"q\"", &long] {
        project.add_task(id);
        project.write(&format!("custom_tasks/{id}/files/{}", "ü ".repeat(85)), "x");
    }
    project.run("").ok().says("2 done, 0 failed");
    assert_eq!(project.scores(), [1.0, 1.0]);
    project.harness2(&format!("export --task '{long}' --to out")).ok();
    assert_has(&project.read("out/AGENTS.md"), RULE);
}

#[test]
#[ignore = "needs Pi and Harbor"]
fn harbor_accepts_the_trajectories_of_both_substrates() {
    let script = |request: &Request| match (request.role, request.results.len()) {
        (Role::Solver, 0) if request.tools.contains(&"invoke_subagent".into()) => {
            Reply::call("invoke_subagent", json!({"task": "Say hello."}))
        }
        (Role::Solver, 0) => Reply::shell("false"),
        (Role::Solver, 1) => Reply::Call("no_such_tool", "{broken".into()),
        (Role::Solver, 2) if request.system.contains(RULE) => Reply::shell(script::solve(request)),
        (Role::Solver, 2) => Reply::shell("sleep 600"),
        _ => standard(request),
    };
    for substrate in ["native", "pi"] {
        let mut project = Project::new(substrate, script);
        project.set("HARNESS2_IMPROVER_CHANNEL", substrate).run("--deadline 12").ok();
        assert_eq!(project.result("base1")["outcome"], "timed-out");
        for label in ["base1", "agg1", "agg1.a1"] {
            let mut validator = Command::new(tool("python/bin/python"));
            validator.args(["-m", "harbor.utils.trajectory_validator"]);
            Ran::from(validator.arg(project.job(label).join("trajectory.json")).output().unwrap())
                .ok();
        }
    }
}

#[test]
fn a_sequential_round_starts_from_the_last_composition_and_sees_the_history() {
    let project = Project::new(
        "native",
        except(|request| {
            let command = "cd context; echo $(tail -n +2 harness/AGENTS.md) / $(ls pool 2> /dev/null); \
                           echo edit >> harness/AGENTS.md";
            (request.is_editor() && request.is_first()).then(|| Reply::shell(command))
        }),
    );
    project.run("--k 2 --mode sequential").ok();
    let seen = |role| {
        let closing = project.model.of(role).into_iter().filter(|request| !request.is_first());
        closing.map(|request| request.last_result().trim().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(seen(Role::General), ["/", "edit / c1 dom1 inv1"]);
    assert_eq!(seen(Role::Composer), ["/ dom1 inv1", "edit / c1 dom1 dom2 inv1 inv2"]);
}

#[test]
fn the_selector_is_blind_and_its_choice_is_the_answer() {
    let project = Project::new(
        "native",
        except(|request| match (request.role, request.is_first()) {
            (Role::Selector, true) => Some(Reply::shell("find -L context -type f | xargs tail -v")),
            (Role::Selector, false) => Some(Reply::say("<why>Best.</why>\n```choice\nC\n```")),
            _ => None,
        }),
    );
    project.run("--k 3").ok();
    let asked = project.model.of(Role::Selector).pop().unwrap();
    assert_has(asked.last_result(), "context/candidates/C.md");
    for hint in ["agg", "inv1", RULE, "sys.exit"] {
        assert_lacks(&(asked.prompt.clone() + asked.last_result()), hint);
    }
    let summary = project.json("runs/custom/adapt/custom-native-agg3/books__a/summary.json");
    let selection = &summary["selections"]["agg"];
    assert_eq!(selection["chosen_label"], selection["id_map"]["C"]);
    assert_eq!(selection["why"], "Best.");
}

#[test]
fn no_check_and_no_score_reaches_the_improver() {
    let project = Project::new(
        "native",
        except(|request| {
            (request.is_first() && request.role != Role::Solver)
                .then(|| Reply::shell("find -L . -type f | xargs tail -v -n 100"))
        }),
    );
    project.run("").ok();
    let shown = project.model.of(Role::Reflector).pop().unwrap();
    for part in ["rollouts/base1.md", "pool/inv1/produced.md", "source/amounts.txt"] {
        assert_has(shown.last_result(), part);
    }
    for request in project.model.requests() {
        assert_lacks(&request.body.to_string(), "sys.exit");
    }
}

#[test]
fn a_verdict_in_the_evidence_stops_the_stage_before_a_call() {
    let project = Project::new("native", base_runs(r#"SOLVE; echo '{"pass_rate": 1}'"#));
    project.run("").exits(2).says("marks a judge's verdict");
    assert!(project.model.requests().iter().all(|request| request.role == Role::Solver));

    project.write("custom_tasks/books/a/files/schools.json", r#"{"pass_rate": 0.8}"#);
    project.run("").ok().says("refined");
    assert_eq!(project.summary(TASK)["modes"]["agg"]["fell_back"], json!([]));
}

#[test]
fn the_width_does_not_change_the_result() {
    let results = [1, 8].map(|jobs| {
        let project = Project::new("native", standard);
        project.add_task("books/b");
        project.run(&format!("--k 2 --mode both --jobs {jobs}")).ok();
        let summary = project.json("runs/custom/adapt/custom-native-agg2/books__b/summary.json");
        summary["selections"].clone()
    });
    assert_eq!(results[0], results[1]);
}
