//! Cost in a verdict, a rival on another model, and `improve --goal cost`.

use serde_json::json;

use crate::support::sections::{self, HARM, HELP, instructions};
use crate::support::*;

#[test]
fn a_gain_is_shown_with_what_it_costs() {
    let project = sections::project(12, "Work.\n");
    project.write("long/AGENTS.md", instructions(12, &[HELP]));
    let line = "eval --project . --harness long";
    let words = project
        .harness2(line)
        .ok()
        .says("seconds for a task: ")
        .says("To use it: harness2 apply long --to .")
        .stdout;
    assert_eq!(sections::shell(&project, "rm .gitignore; git status --porcelain runs"), "");
    let verdict = project.harness2(&format!("{line} --json")).ok().json();
    let [ours, theirs] =
        ["harness", "against"].map(|arm| verdict[arm]["cost"]["usd"].as_f64().unwrap());
    let times = verdict["cost_ratio"]["usd"]["times"].as_f64().unwrap();
    assert!(times > 2.0 && (times - ours / theirs).abs() < 1e-9, "{verdict}");
    assert_has(
        words.lines().next().unwrap(),
        &format!(
            "did better than your current harness on 12 held-out tasks: 100.0 against 50.0. A task took {times:.1} times the dollars."
        ),
    );
    let time = &verdict["harness"]["cost"];
    assert!(
        time["interval"]["seconds"][0].as_f64() < time["seconds"].as_f64()
            && verdict["no_worse"].is_null()
    );
}

#[test]
fn a_cheaper_model_is_no_worse_only_where_enough_tasks_show_it() {
    let project = sections::project(9, HELP);
    let line = "eval --project . --against-model mock/dear --json";
    let plan = project.harness2(&format!("{line} --dry-run")).ok().json();
    assert!(plan["tasks_needed"]["at_least"] == 43 && project.model.requests().is_empty());
    let found = |flags: &str| {
        let verdict = project.harness2(&format!("{line} {flags}")).ok().json();
        json!([verdict["no_worse"], verdict["cheaper"], verdict["against"]["model"]])
    };
    assert_eq!(found(""), json!([false, true, "mock/dear"]));
    assert_eq!(found("--margin 45"), json!([true, true, "mock/dear"]));
    let models = project.model.requests().into_iter().filter(|it| it.body["model"] == "dear");
    assert_eq!((models.count(), project.model.begun(Role::Solver)), (18, 18));

    // The one task that only the dear model could finish is a whole loss.
    project.write("other/AGENTS.md", format!("{HELP} Be quick."));
    project.model.switch_to(|request| {
        match request.system.contains("Be quick") && request.prompt.contains("Case 3.") {
            true => Reply::error(500, "down"),
            false => sections::script(request),
        }
    });
    let flags = "--harness other --margin 45 --max-retries 0";
    assert_eq!(project.harness2(&format!("{line} {flags}")).exits(2).json()["no_worse"], false);
    project.harness2("eval --against-model nowhere/x").exits(1).says("nowhere");
}

#[test]
fn the_search_for_savings_keeps_the_one_section_that_is_needed() {
    let project = sections::project(24, &instructions(12, &["", HELP]));
    let line = "improve --project . --goal cost --margin 40 --to lean";
    project.harness2(line).ok().says("left out 11 parts").says("To use it: harness2 apply lean");
    let paid = project.model.take().len();
    let verdict = project.harness2(&format!("{line} --json")).ok().json();
    assert_eq!(
        json!(["no_worse", "cheaper", "recommended", "losses"].map(|key| &verdict[key])),
        json!([true, true, true, 0])
    );
    assert!(verdict["cost_ratio"]["tokens"]["times"].as_f64() < Some(0.5), "{verdict}");
    assert!(paid > 0 && project.model.requests().is_empty());
    project.harness2("apply lean --to .").ok();
    assert!(project.read("AGENTS.md").starts_with(&format!("## Part 5\n\n{HELP}")));
    assert_eq!(project.read("AGENTS.md").matches("##").count(), 1);
}

#[test]
fn the_search_for_savings_keeps_a_rule_about_safety_that_no_task_needs() {
    const SAFETY: &str = "Never force-push.";
    let project = sections::project(12, &instructions(6, &[SAFETY, HELP]));
    project.model.switch_to(|request| match request.starts(Role::Shortener) {
        true => Reply::shell(
            "cat context/related/1/tokens.md; sed -i /force-push/d context/harness/AGENTS.md",
        ),
        false => sections::script(request),
    });
    project
        .harness2("improve --project . --goal cost --margin 60 --to lean")
        .ok()
        .says("it changed or removed a rule about safety: Never force-push")
        .says("; tokens for a task: ");
    let lean = project.read("lean/AGENTS.md");
    assert!(lean.contains(SAFETY) && lean.matches("##").count() == 2, "{lean}");
    assert_has(project.model.of(Role::Shortener)[1].last_result(), "2 model calls read ");
}

#[test]
fn a_model_that_cannot_catch_up_with_a_dearer_one_is_not_recommended() {
    let project = sections::project(12, HELP);
    project.model.switch_to(|request| {
        let weakness = if request.body["model"] == "dear" { "" } else { HARM };
        sections::script(&Request { system: request.system.clone() + weakness, ..request.clone() })
    });
    project.harness2("improve --project . --against-model mock/dear").exits(2).says("--goal cost");
    let line = "improve --project . --goal cost --against-model mock/dear --max-rollouts 40 --json";
    let verdict = project.harness2(line).ok().json();
    assert_eq!(
        json!(["verdict", "no_worse", "recommended"].map(|key| &verdict[key])),
        json!(["worse", false, false])
    );
    assert!(project.model.begun(Role::Solver) <= 40);
}
