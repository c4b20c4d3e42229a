//! Controls, ablations, variants, and what `report` makes of them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::script::{RULE, except, picks, standard};
use crate::support::*;

fn with_tasks(ids: &[&str], script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Project {
    let project = Project::empty("native", script);
    ids.iter().for_each(|id| project.add_task(id));
    project
}

fn judged(project: &Project, flags: &str) -> Value {
    project.harness2(&format!("judge {flags}")).ok();
    project.harness2(&format!("judge --bases {flags}")).ok();
    project.harness2(&format!("report --json {flags}")).ok().json()["lines"][0].clone()
}

fn verdict(comparison: &Value) -> Value {
    json!(["verdict", "tasks", "wins", "ties", "losses"].map(|key| &comparison[key]))
}

const SIX: [&str; 6] = ["=a/1", "=a/2", "=a/3", "b/1", "b/2", "b/3"];

#[test]
fn a_real_gain_beats_the_base_and_the_control() {
    let mut project = with_tasks(&SIX, except(|request| picks("12", request)));
    project.protocol = "guarded";
    project.run("--control").ok();
    let line = judged(&project, "");
    for against in ["against_base", "against_control"] {
        assert_eq!(verdict(&line[against]), json!(["better", 6, 6, 0, 0]));
        assert_eq!(
            json!([line[against]["difference"], line[against]["p"]]),
            json!([100.0, 0.03125])
        );
    }
    assert_eq!(verdict(&line["domains"]["b"]["against_base"]), json!(["unclear", 3, 3, 0, 0]));
    let tokens = |against: &str, arm: &str| line[against][arm]["tokens"].as_u64().unwrap();
    assert!(tokens("against_base", "refined_cost") > 4 * tokens("against_base", "base_cost"));
    assert!(tokens("against_control", "base_cost") > 4 * tokens("against_base", "base_cost"));
    project
        .harness2("report")
        .ok()
        .says("better: 0.00 -> 100.00 on 6 shared tasks; 6 wins, 0 ties, 0 losses");

    let sheet = project.harness2("report --csv").ok().stdout;
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(sheet.as_bytes()).deserialize().map(Result::unwrap).collect();
    let cells =
        rows.iter().map(|row| ["domain", "against", "verdict"].map(|key| &*row[key]).join(" "));
    assert_eq!(
        cells.collect::<Vec<_>>(),
        [
            " base better",
            " control better",
            "'=a base unclear",
            "'=a control unclear",
            "b base unclear",
            "b control unclear"
        ]
    );
}

#[test]
fn the_control_shows_that_a_gain_was_only_luck() {
    // Whatever its harness says, the agent fails its first try at a task and passes the later ones.
    let tries = Mutex::new(BTreeMap::<String, usize>::new());
    let mut project = with_tasks(
        &SIX,
        except(move |request| match (request.role, request.is_first()) {
            (Role::Solver, true) => Some(Reply::shell("cat task_folder/TASK.md")),
            (Role::Solver, false) if request.last_result().contains("Add up") => {
                let mut tries = tries.lock().unwrap();
                let count = tries.entry(request.last_result().to_owned()).or_default();
                *count += 1;
                Some(Reply::shell(format!(
                    "echo {} > output/total.txt",
                    if *count > 1 { 12 } else { 15 }
                )))
            }
            _ => picks("12", request),
        }),
    );
    project.protocol = "guarded";
    project.run("").ok();
    assert_eq!(verdict(&judged(&project, "")["against_base"]), json!(["better", 6, 6, 0, 0]));
    project.harness2("report").says("`run --control` adds a rival");

    project.model.take();
    let left = &project.run("--control --dry-run --json").json()["forecast"]["left"];
    assert_eq!(*left, json!({"rollouts": 18, "improver_calls": 6}));
    project.run("--control").ok().says(" of 4)");
    let begun = [Role::Solver, Role::Selector, Role::General].map(|role| project.model.begun(role));
    assert_eq!(begun, [18, 6, 0]);
    project.harness2("report").says("the control has no score");
    assert_eq!(verdict(&judged(&project, "")["against_control"]), json!(["unclear", 6, 0, 6, 0]));
}

#[test]
fn a_second_variant_pays_for_no_base_rollout_and_no_base_verdict() {
    let mut project = Project::new("native", standard);
    std::fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
    let base_rollouts = |project: &Project| {
        let solvers = project.model.of(Role::Solver);
        solvers
            .iter()
            .filter(|request| request.is_first() && !request.system.contains(RULE))
            .count()
    };
    let at_once = ["--variant One", "--variant two --ablate library"]
        .map(|flags| project.start(&format!("--k 2 {flags}")));
    at_once.into_iter().for_each(|run| drop(Ran::of(run).ok()));
    assert_eq!(base_rollouts(&project), 2);
    project.run("--k 2").ok();
    assert_eq!(base_rollouts(&project), 2);

    judged(&project, "--variant one");
    assert_eq!(project.model.of(Role::Judge).len(), 3);
    assert_eq!(judged(&project, "--variant two")["against_base"]["base"], 80.0);
    assert_eq!(project.model.of(Role::Judge).len(), 4);
    project
        .harness2("report --variant two --against one")
        .ok()
        .says("against one      unclear: 80.00 -> 80.00");
    project
        .harness2("report --variant two --against three")
        .exits(1)
        .says("no run to compare with");
    project.run("--variant ../x").exits(2);
}

#[test]
fn each_ablation_makes_the_jobs_that_its_dry_run_counts() {
    for (flags, rollouts, calls, labels) in [
        ("--ablate library --k 2", 8, 7, "inv2 agg2"),
        ("--ablate split --k 2", 8, 8, "pro4 agg2"),
        ("--ablate split --k 2 --mode sequential", 8, 8, "pro4 c2"),
        ("--ablate compose", 3, 4, "inv1 dom1 select.agg1"),
    ] {
        let project = with_tasks(&["books/a", "books/b"], standard);
        let plan = project.run(&format!("{flags} --dry-run --json")).ok().json();
        assert_eq!(
            json!([plan["rollouts"], plan["improver_calls"]]),
            json!([2 * rollouts, 2 * calls])
        );
        project.run(flags).ok();
        assert_eq!(
            (project.model.begun(Role::Solver), project.jobs().len()),
            (2 * rollouts, 2 * (rollouts + calls))
        );
        let jobs = project.jobs();
        for label in labels.split(' ') {
            assert!(jobs.iter().any(|job| job.file_stem().unwrap() == label), "{flags}: {label}");
        }
        let saw = |words: &str| {
            project.model.requests().iter().any(|request| request.body.to_string().contains(words))
        };
        assert_eq!(saw("Library of 1 earlier task"), !flags.contains("library"));
        assert_eq!(saw("# Role: domain"), !flags.contains("split"));
        assert_eq!(saw("# Role: composer"), !flags.contains("compose"));
    }
    Project::new("native", standard)
        .run("--ablate compose --mode both")
        .exits(2)
        .says("needs --mode parallel");
}

#[test]
fn the_users_templates_replace_ours() {
    let project = Project::new("native", standard);
    project.run("--prompts prompts").exits(1).says("init --prompts");
    project.harness2("init --prompts").ok();
    let edited = format!("\u{feff}{}Draft {{{{ number }}}}.\n", project.read("prompts/compose.md"));
    project.write("prompts/compose.md", edited.replace('\n', "\r\n"));
    project.harness2("init --prompts").ok().says("Wrote 0 templates");
    project.write("prompts/composer.md", "A slip.");
    project.run("--prompts prompts").exits(1).says("composer.md` is none of the templates");
    std::fs::remove_file(project.path("prompts/composer.md")).unwrap();
    project.write("prompts/reflect.md", "# Role: reflector {{ nothing }}");
    project.run("--prompts prompts").exits(1).says("reflect.md");
    assert!(project.model.requests().is_empty());
    std::fs::remove_file(project.path("prompts/reflect.md")).unwrap();

    project.run("--prompts prompts").ok().says("lesson kept");
    let mission = project.read(project.job("agg1.a1").join("MISSION.md"));
    assert!(
        mission.starts_with("# Role: composer\n") && mission.ends_with("</notes>\nDraft 1.\n"),
        "{mission}"
    );
}

#[test]
fn seeds_are_pooled_by_task_and_several_k_give_a_scaling_table() {
    let project = with_tasks(&["a/1", "a/2", "a/3"], standard);
    for flags in ["--seed 1", "--seed 2", "--seed 2 --k 2"] {
        project.run(flags).ok();
        judged(&project, flags);
    }
    project.harness2("report --k 1").ok().says("--seed=1,2 pools");
    // Six pairs that all win would be significant. They are three tasks.
    let report = project.harness2("report --k 1 --seed 1,2 --json").ok().json();
    assert_eq!(verdict(&report["lines"][0]["against_base"]), json!(["unclear", 3, 3, 0, 0]));
    assert_eq!(report["seeds"], json!([1, 2]));
    let table = project
        .harness2("report --k 1,2 --seed 1,2")
        .ok()
        .says("no run with k=2 and seed 1")
        .stdout;
    let rows = table.split_once("Scaling").unwrap().1.lines().skip(2).take(2);
    let starts = rows.map(|row| row.split_whitespace().take(6).collect::<Vec<_>>().join(" "));
    assert_eq!(
        starts.collect::<Vec<_>>(),
        ["parallel k=1 3 0.00 100.00 +100.00", "parallel k=2 3 0.00 100.00 +100.00"]
    );
    project.harness2("judge --seed 1,2").exits(2).says("one run");
}
