//! The rounds of `improve`, in a simulated world.

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::world::{self, World};
use crate::support::*;

const SURE: World = World {
    weights: &[50, 30, 20],
    chances: [0.0, 1.0],
    useful: 0.6,
    harmful: 0.0,
    is_steady: true,
    ..World::FEW_CAUSES
};

fn case(id: &Value) -> String {
    format!("Case {}.", id.as_str().unwrap().trim_start_matches("work/"))
}

fn decisions(verdict: &Value) -> Vec<&str> {
    verdict["rounds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|round| round["decision"].as_str().unwrap())
        .collect()
}

#[test]
fn it_mends_each_cause_and_no_role_sees_a_sealed_task_a_gates_task_or_a_score() {
    let (project, script) = (SURE.project(36), SURE.script());
    project.model.switch_to(move |request| match request.starts(Role::Composer) {
        true => Reply::shell("grep -r '' context --exclude-dir=harness | cut -c-300 | head -c 9000; grep -r -i 'scored\\|out of 100' context; grep -rh 'Case [0-9]' context | sort -u"),
        false => script(request),
    });
    let plan = project.harness2("improve --dry-run --json --max-rollouts 150").ok().json();
    assert!(
        plan["rollouts"] == 150 && plan["seconds"].as_f64() > Some(0.0) && plan["measured"] == 0,
        "{plan}"
    );
    let ran = project.harness2("improve --max-rollouts 150 --to best --json").ok();
    let verdict = ran.json();
    ran.says("Round 1: It mistakes the dates").says("gate: 0 -> ");
    assert_eq!(SURE.worth(&project.read("best/AGENTS.md")), 100.0, "{verdict}");
    assert_eq!(
        json!([verdict["verdict"], verdict["tasks"], verdict["tasks_spared"]]),
        json!(["better", 11, 7])
    );
    assert!(project.model.begun(Role::Solver) <= 150);

    let improvers =
        project.model.requests().into_iter().filter(|request| request.role != Role::Solver);
    let seen =
        String::from_iter(improvers.map(|request| request.prompt + &request.results.concat()));
    plan["test"]
        .as_array()
        .unwrap()
        .iter()
        .chain(plan["gate"].as_array().unwrap())
        .for_each(|id| assert_lacks(&seen, &case(id)));
    ["out of 100", "it scored"].iter().for_each(|score| assert_lacks(&seen, score));
    assert_has(&seen, "Meant to mend: It mistakes the");
}

#[test]
fn the_gate_begins_with_the_seeds_first_draw_which_other_runs_share() {
    let project = World { weights: &[100], useful: 1.0, ..SURE }.project(12);
    let verdict = project.harness2("improve --rounds 1 --json").ok().json();
    assert_eq!(verdict["rounds"][0]["gate"]["tasks"], 2, "{verdict}");
    let jobs = project.jobs();
    let count = |draw: &str| jobs.iter().filter(|job| job.to_str().unwrap().contains(draw)).count();
    assert_eq!([count("/base1"), count("/base2")], [6, 0], "{jobs:?}");
}

#[test]
fn the_editor_is_shown_the_agent_and_with_use_checks_the_scores() {
    let (project, script) = (SURE.project(4), SURE.script());
    project.model.switch_to(move |request| match request.starts(Role::Domain) {
        true => Reply::shell("cd context; cat checks/*; grep -e Model: -e '^1\\.' -e 'Do the work' -e run_command agent.md | cut -c-400"),
        false => script(request),
    });
    project.harness2("improve --use-checks --rounds 1").ok();
    let seen =
        project.model.of(Role::Domain).into_iter().find(|request| !request.is_first()).unwrap();
    for part in ["0 out of 100", "- Model: mock/m", "Do the work.", "tools[", "\"tool_calls\":[{"] {
        assert_has(seen.last_result(), part);
    }
}

#[test]
fn an_edit_that_mends_its_task_and_breaks_others_is_dropped_and_stays_on_record() {
    let project = SURE.project(24);
    let first = case(&project.harness2("improve --dry-run --json").ok().json()["learn"][0]);
    project.model.switch_to(move |request| match (request.role, request.is_first()) {
        (Role::Solver, true)
            if request.system.contains("Be bold.") == request.prompt.contains(&first) =>
        {
            Reply::shell("echo fine >output/result.txt")
        }
        (_, true) if request.is_editor() => {
            Reply::shell("cat context/edits.md; echo 'Be bold.' >>context/harness/AGENTS.md")
        }
        _ => Reply::say("Done."),
    });
    let verdict = project.harness2("improve --rounds 2 --json").ok().json();
    assert_eq!(
        (decisions(&verdict), &verdict["cause"]),
        (vec!["gated", "gated"], &json!("no_gain"))
    );
    assert_eq!(verdict["rounds"][0]["gate"], json!({"tasks": 4, "best": 100.0, "candidate": 0.0}));
    let record = project.model.of(Role::General).pop().unwrap();
    ["dropped, as it did worse on other tasks", "+Be bold."]
        .iter()
        .for_each(|part| assert_has(record.last_result(), part));
}

#[test]
fn each_edit_that_did_not_mend_its_task_stays_on_record() {
    let project = SURE.project(12);
    project.model.switch_to(|request| {
        let advice = if request.role == Role::General { "Hurry." } else { "Linger." };
        match (request.is_editor(), request.is_first()) {
            (true, true) => Reply::shell(format!(
                "cat context/edits.md; echo {advice} >>context/harness/AGENTS.md"
            )),
            (true, false) => Reply::say(format!("<notes>{advice}</notes>")),
            _ => Reply::say("Done."),
        }
    });
    let verdict = project.harness2("improve --rounds 2 --window 1 --json").ok().json();
    assert_eq!(verdict["rounds"][0]["also_failed"], json!(["Hurry."]));
    let record = project.model.of(Role::General).pop().unwrap();
    ["+Linger.", "did not mend its task: Hurry."]
        .iter()
        .for_each(|part| assert_has(record.last_result(), part));
}

#[test]
fn killed_at_ten_points_it_ends_the_same_and_pays_for_no_finished_job_again() {
    let world = World { chances: [0.1, 0.95], harmful: 0.17, ..SURE };
    let (whole, killed, line) =
        (world.project(24), world.project(24), "improve --max-rollouts 70 --json");
    let expected = whole.harness2(line).ok().json();
    let mut points = Vec::from_iter(
        (0..10).map(|seed| fastrand::Rng::with_seed(seed).usize(1..whole.model.requests().len())),
    );
    points.sort();
    for point in points {
        let mut child = killed.prepare(line).spawn().unwrap();
        wait_until("it has come so far", || {
            killed.model.requests().len() >= point || child.try_wait().unwrap().is_some()
        });
        child.kill().unwrap();
        Ran::of(child);
    }
    let found = killed.harness2(line).ok().json();
    for field in ["verdict", "diff", "rounds", "search", "p"] {
        assert_eq!(found[field], expected[field], "{field}");
    }
    let log = killed.read("runs/custom/adapt/custom-native-agg1+improve-guarded/decisions.jsonl");
    let stored =
        files_under(&killed.path("runs")).into_iter().filter(|file| file.ends_with("result.json"));
    assert!(
        decisions(&found).contains(&"kept")
            && log.matches(r#""type":"finished""#).count() <= stored.count()
    );
}

#[test]
fn next_goes_on_from_the_adopted_harness_and_seals_only_new_tasks() {
    let world = World { weights: &[60, 40], useful: 1.0, ..SURE };
    let mut project = world.project(24);
    project.harness2("improve --next").exits(1).says("no finished `improve`");
    let first = project.harness2("improve --rounds 1 --json").ok().json();
    assert_eq!(
        (&first["verdict"], &first["search"]["ended"]),
        (&json!("better"), &json!("rounds"))
    );

    world::add_tasks(&project, 100..124);
    project.model.take();
    let line = "improve --next --rounds 1 --to second --json";
    let second = project.harness2(line).ok().says("Going on from").json();
    assert_eq!(world.worth(&project.read("second/AGENTS.md")), 100.0);
    assert_eq!(second["earlier_looks"], json!([]));
    let editor = project
        .model
        .take()
        .into_iter()
        .find(|it| it.role == Role::General && !it.is_first())
        .unwrap();
    assert_has(editor.last_result(), "## Edit 1: kept");
    assert_eq!(project.harness2(line).ok().json()["look"], second["look"]);
    assert!(project.model.requests().is_empty());
    // Once its harness is in use, the run is over, and its sealed tasks are not used again.

    project
        .set("HARNESS2_CUSTOM_SEED", "second")
        .harness2("improve --next")
        .exits(1)
        .says("only tasks that are new");
}

#[test]
fn a_limit_that_cannot_cover_a_round_and_a_verdict_is_refused() {
    let project = SURE.project(24);
    project.harness2("improve --max-rollouts 15").exits(2).says("give at least 16");
    assert!(project.model.requests().is_empty());
    assert_eq!(
        decisions(&project.harness2("improve --max-rollouts 16 --json").ok().json()).len(),
        1
    );
    assert!(project.model.begun(Role::Solver) <= 16);
}
